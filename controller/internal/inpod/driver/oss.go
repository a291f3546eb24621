package driver

import (
	"context"
	"crypto/sha256"
	"fmt"
	"net/http"
	"net/netip"
	"net/url"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/aliyun/credentials-go/credentials/providers"
	"github.com/minio/minio-go/v7"
	"github.com/minio/minio-go/v7/pkg/credentials"
	"github.com/minio/minio-go/v7/pkg/lifecycle"

	"oarlock.dev/oarlock/controller/api/storage"
)

// maxRules is how many lifecycle rules a bucket may have.
const maxRules = 1000

// oss speaks to the store's S3-compatible interface.
type oss struct {
	*s3
	lifecycle *storage.OSSLifecycle
	// rules orders changes to the bucket's rules, which are written as a whole.
	rules sync.Mutex
}

func (e *Env) openOSS(b *storage.OSSBucket) (Store, error) {
	// As in Argo, an endpoint with no scheme is plain HTTP.
	address := b.Endpoint
	if !strings.Contains(address, "://") {
		address = "http://" + address
	}
	endpoint, err := url.Parse(address)
	if err != nil {
		return nil, err
	}
	read := secrets{env: e}
	options := &minio.Options{
		Creds:  credentials.NewStaticV4(read.word(b.AccessKeySecret), read.word(b.SecretKeySecret), b.SecurityToken),
		Secure: endpoint.Scheme == "https", BucketLookup: minio.BucketLookupDNS, Transport: e.transfers(nil), MaxRetries: requestTries,
	}
	if _, err := netip.ParseAddr(endpoint.Hostname()); err == nil {
		options.BucketLookup = minio.BucketLookupPath
	}
	if first, _, _ := strings.Cut(endpoint.Hostname(), "."); strings.HasPrefix(first, "oss-") {
		options.Region = strings.TrimSuffix(first, "-internal")
	}
	if b.UseSDKCreds && e.Ambient {
		options.Creds = credentials.New(&alibabaIdentity{chain: providers.NewDefaultCredentialsProvider()})
	}
	if read.err != nil {
		return nil, read.err
	}
	s := &s3{env: e, bucket: b.Bucket, unsigned: true}
	if b.CreateBucketIfNotPresent {
		s.create = &minio.MakeBucketOptions{}
	}
	s.client, err = minio.New(endpoint.Host, options)
	return &oss{s3: s, lifecycle: b.LifecycleRule}, err
}

// alibabaIdentity asks the chain anew each minute. The chain keeps what has not expired.
type alibabaIdentity struct {
	credentials.Expiry
	chain providers.CredentialsProvider
}

func (a *alibabaIdentity) RetrieveWithCredContext(*credentials.CredContext) (credentials.Value, error) {
	return a.Retrieve()
}

func (a *alibabaIdentity) Retrieve() (credentials.Value, error) {
	c, err := a.chain.GetCredentials()
	if err != nil {
		return credentials.Value{}, err
	}
	a.SetExpiration(time.Now().Add(time.Minute), 0)
	return signingKeys(c.AccessKeyId, c.AccessKeySecret, c.SecurityToken), nil
}

// Finish sets the lifecycle rule of an artifact that has been stored, and keeps the bucket's other rules.
func (o *oss) Finish(ctx context.Context, key string) error {
	if o.lifecycle == nil || *o.lifecycle == (storage.OSSLifecycle{}) {
		return nil
	}
	rule := lifecycle.Rule{ID: ruleID(key), Prefix: key, Status: "Enabled"}
	rule.Expiration.Days = lifecycle.ExpirationDays(o.lifecycle.MarkDeletionAfterDays)
	if days := o.lifecycle.MarkInfrequentAccessAfterDays; days > 0 {
		rule.Transition = lifecycle.Transition{Days: lifecycle.ExpirationDays(days), StorageClass: "STANDARD_IA"}
	}
	o.rules.Lock()
	defer o.rules.Unlock()
	config, err := o.client.GetBucketLifecycle(ctx, o.bucket)
	if statusOf(err) == http.StatusNotFound {
		config, err = lifecycle.NewConfiguration(), nil
	}
	if err == nil {
		config.Rules = withRule(config.Rules, rule)
		err = o.client.SetBucketLifecycle(ctx, o.bucket, config)
	}
	if err != nil {
		return fmt.Errorf("setting the lifecycle rule: %w", err)
	}
	return nil
}

// ruleID names the rule of an artifact as Argo does.
func ruleID(key string) string { return fmt.Sprintf("%x", sha256.Sum256([]byte(key))) }

// withRule adds or replaces an artifact's rule. In a full bucket it takes the place of the first rule that was made
// for another artifact, and never of one that the bucket's owner wrote.
func withRule(rules []lifecycle.Rule, rule lifecycle.Rule) []lifecycle.Rule {
	rules = slices.DeleteFunc(rules, func(r lifecycle.Rule) bool { return r.ID == rule.ID })
	if len(rules) >= maxRules {
		if i := slices.IndexFunc(rules, func(r lifecycle.Rule) bool { return r.ID == ruleID(r.Prefix+r.RuleFilter.Prefix) }); i >= 0 {
			rules = slices.Delete(rules, i, i+1)
		}
	}
	return append(rules, rule)
}
