package driver

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"os"
	"sync"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/config"
	"github.com/aws/aws-sdk-go-v2/credentials/ec2rolecreds"
	"github.com/aws/aws-sdk-go-v2/credentials/stscreds"
	"github.com/aws/aws-sdk-go-v2/service/sts"
	"github.com/aws/smithy-go/logging"
	"github.com/minio/minio-go/v7/pkg/credentials"

	"oarlock.dev/oarlock/controller/api/storage"
)

const (
	// loginTimeout bounds one attempt to get credentials.
	loginTimeout = 30 * time.Second
	// renewEarly keeps credentials from expiring while a request is on its way.
	renewEarly = time.Minute
)

// awsIdentity gives the S3 client the credentials that the AWS SDK finds in the pod.
type awsIdentity struct {
	provider aws.CredentialsProvider
	// optional says that neither the location nor the pod names an identity.
	// If none is found, requests are then anonymous, which a public bucket accepts.
	optional bool

	mu sync.Mutex
	// missing is why requests are anonymous, or nil if they are signed.
	missing error
	// lookAgain is set once the store has refused an anonymous request.
	lookAgain bool
}

// newAWSIdentity reads the pod's variables and files. It makes no request.
func (e *Env) newAWSIdentity(ctx context.Context, b *storage.S3Bucket) (*awsIdentity, error) {
	if !e.Ambient {
		return &awsIdentity{optional: true, provider: aws.CredentialsProviderFunc(func(context.Context) (aws.Credentials, error) {
			return aws.Credentials{}, errors.New("steps on the embedded cluster have no cloud identity")
		})}, nil
	}
	named := b.UseSDKCreds || b.RoleARN != ""
	// As in Argo, the bucket's region chooses the STS endpoint only if the location asks for the SDK.
	region := cmp.Or(os.Getenv("AWS_REGION"), b.Region)
	if named {
		region = b.Region
	}
	early := func(o *aws.CredentialsCacheOptions) { o.ExpiryWindow = renewEarly }
	settings, err := config.LoadDefaultConfig(ctx,
		config.WithRegion(region), config.WithDefaultRegion("us-east-1"), config.WithCredentialsCacheOptions(early),
		config.WithLogger(logging.Nop{}),
		config.WithRetryer(func() aws.Retryer { return aws.NopRetryer{} })) // Env.Retry does the repeating.
	if err != nil {
		return nil, fmt.Errorf("reading the AWS settings: %w", err)
	}
	if b.RoleARN != "" {
		role := stscreds.NewAssumeRoleProvider(sts.NewFromConfig(settings), b.RoleARN)
		return &awsIdentity{provider: aws.NewCredentialsCache(role, early)}, nil
	}
	// The instance's role is the SDK's last resort, which it tries when nothing else is set up.
	lastResort := aws.IsCredentialsProvider(settings.Credentials, (*ec2rolecreds.Provider)(nil))
	return &awsIdentity{provider: settings.Credentials, optional: lastResort && !named}, nil
}

// Retrieve implements credentials.Provider.
func (a *awsIdentity) Retrieve() (credentials.Value, error) {
	ctx, cancel := context.WithTimeout(context.Background(), loginTimeout)
	defer cancel()
	found, err := a.provider.Retrieve(ctx)
	if err != nil {
		err = fmt.Errorf("logging in to AWS: %w", loginError{err})
	}
	// A metadata service that answers with a transient fault does have an identity to give.
	if err != nil && (!a.optional || transientStatus(statusOf(err))) {
		return credentials.Value{}, err
	}
	a.mu.Lock()
	defer a.mu.Unlock()
	a.missing, a.lookAgain = err, false
	if err != nil {
		return credentials.Value{SignerType: credentials.SignatureAnonymous}, nil
	}
	return signingKeys(found.AccessKeyID, found.SecretAccessKey, found.SessionToken), nil
}

func signingKeys(id, secret, token string) credentials.Value {
	return credentials.Value{AccessKeyID: id, SecretAccessKey: secret, SessionToken: token, SignerType: credentials.SignatureV4}
}

// RetrieveWithCredContext implements credentials.Provider.
func (a *awsIdentity) RetrieveWithCredContext(*credentials.CredContext) (credentials.Value, error) {
	return a.Retrieve()
}

// IsExpired implements credentials.Provider. The SDK caches what it found, so only the lack of an identity is remembered here.
func (a *awsIdentity) IsExpired() bool {
	a.mu.Lock()
	defer a.mu.Unlock()
	return a.missing == nil || a.lookAgain
}

// explain adds to the refusal of an anonymous request why it was anonymous. That cause then decides whether
// the request is tried again. The identity may be nil.
func (a *awsIdentity) explain(err error) error {
	if a == nil || statusOf(err) != http.StatusForbidden {
		return err
	}
	a.mu.Lock()
	defer a.mu.Unlock()
	if a.missing == nil {
		return err
	}
	a.lookAgain = true
	return fmt.Errorf("%s (the request was anonymous: %w)", err.Error(), a.missing)
}

// loginError is a failure to get credentials. A login that timed out is worth another try.
type loginError struct{ error }

func (e loginError) Unwrap() error { return e.error }
