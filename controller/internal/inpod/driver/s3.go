package driver

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"os"
	"strings"

	"github.com/minio/minio-go/v7"
	"github.com/minio/minio-go/v7/pkg/credentials"
	"github.com/minio/minio-go/v7/pkg/encrypt"
	"github.com/minio/minio-go/v7/pkg/sse"

	"oarlock.dev/oarlock/controller/api/storage"
)

// requestTries is how often a vendor's client sends a request before Env.Retry hears of a failure.
const requestTries = 2

var lookups = map[storage.AddressingStyle]minio.BucketLookupType{
	"": minio.BucketLookupAuto, storage.InPath: minio.BucketLookupPath, storage.InHost: minio.BucketLookupDNS,
}

type s3 struct {
	env    *Env
	client *minio.Client
	// identity is nil if the credentials come from Secrets.
	identity *awsIdentity
	bucket   string
	// create is nil unless a missing bucket is to be made. It then gets bucketSSE as its default encryption, if that is set.
	create    *minio.MakeBucketOptions
	bucketSSE *sse.Configuration
	// customerKey must come with every request, and uploadSSE only with an upload.
	customerKey string
	uploadSSE   encrypt.ServerSide
	// unsigned sends a body as it is, for a store that cannot read one in signed chunks.
	unsigned bool
}

func (e *Env) openS3(ctx context.Context, b *storage.S3Bucket) (*s3, error) {
	read := secrets{env: e}
	s := &s3{env: e, bucket: b.Bucket}
	id, secret := strings.TrimSpace(read.exact(b.AccessKeySecret)), strings.TrimSpace(read.exact(b.SecretKeySecret))
	creds := credentials.NewStaticV4(id, secret, read.word(b.SessionTokenSecret))
	config, err := Trusting(read.exact(b.CASecret))
	if o := b.EncryptionOptions; o != nil && o.EnableEncryption && err == nil {
		s.customerKey = read.exact(o.ServerSideCustomerKeySecret)
		s.uploadSSE, s.bucketSSE, err = encryptionOf(o)
	}
	lookup, known := lookups[b.AddressingStyle]
	switch {
	case read.err != nil:
		return nil, read.err
	case err != nil:
		return nil, err
	case !known:
		return nil, fmt.Errorf("s3.addressingStyle is %q, and must be %s or %s", b.AddressingStyle, storage.InPath, storage.InHost)
	}
	if id == "" || secret == "" {
		if s.identity, err = e.newAWSIdentity(ctx, b); err != nil {
			return nil, err
		}
		creds = credentials.New(s.identity)
	}
	if o := b.CreateBucketIfNotPresent; o != nil {
		s.create = &minio.MakeBucketOptions{Region: b.Region, ObjectLocking: o.ObjectLocking}
	}
	s.client, err = minio.New(b.Endpoint, &minio.Options{
		Creds: creds, Secure: b.Insecure == nil || !*b.Insecure, Region: b.Region, BucketLookup: lookup,
		Transport: e.transfers(config), MaxRetries: requestTries,
	})
	return s, err
}

// encryptionOf returns the encryption of an object, and the default encryption of a new bucket.
func encryptionOf(o *storage.S3Encryption) (object encrypt.ServerSide, bucket *sse.Configuration, err error) {
	if o.KMSKeyID == "" {
		return encrypt.NewSSE(), sse.NewConfigurationSSES3(), nil
	}
	var kmsContext any
	if o.KMSEncryptionContext != "" {
		kmsContext = json.RawMessage(o.KMSEncryptionContext)
	}
	object, err = encrypt.NewSSEKMS(o.KMSKeyID, kmsContext)
	return object, sse.NewConfigurationSSEKMS(o.KMSKeyID), err
}

// customerSSE returns the encryption with the customer's key, or nil if there is none. It derives an object's key as Argo
// does, so that Argo Server can read the object.
func (s *s3) customerSSE(key string) encrypt.ServerSide {
	if s.customerKey == "" {
		return nil
	}
	return encrypt.DefaultPBKDF([]byte(s.customerKey), []byte(s.bucket+key))
}

// s3Code returns the code of an S3 store's refusal, or "".
func s3Code(err error) string {
	refusal, _ := errors.AsType[minio.ErrorResponse](err)
	return refusal.Code
}

func (s *s3) Get(ctx context.Context, key string, into *os.File) error {
	secret := s.customerSSE(key)
	info, err := s.client.StatObject(ctx, s.bucket, key, minio.StatObjectOptions{ServerSideEncryption: secret})
	if s3Code(err) == minio.NoSuchKey {
		return ErrNotFound
	} else if err != nil {
		return s.identity.explain(err)
	}
	return s.env.getParts(ctx, info.Size, into, func(ctx context.Context, start, length int64) (io.ReadCloser, error) {
		options := minio.GetObjectOptions{ServerSideEncryption: secret}
		if length < info.Size {
			options.Set("Range", byteRange(start, length))
		}
		part, got, _, err := minio.Core{Client: s.client}.GetObject(ctx, s.bucket, key, options)
		if err == nil && (got.ETag != info.ETag || got.Size >= 0 && got.Size != length) {
			part.Close()
			return nil, errChanged
		}
		return part, err
	})
}

func (s *s3) Put(ctx context.Context, key string, content *io.SectionReader) error {
	err := s.upload(ctx, key, content)
	if s.create != nil && s3Code(err) == minio.NoSuchBucket {
		if err = s.createBucket(ctx); err == nil {
			err = s.upload(ctx, key, content)
		}
	}
	return s.identity.explain(err)
}

func (s *s3) createBucket(ctx context.Context) error {
	err := s.client.MakeBucket(ctx, s.bucket, *s.create)
	if err == nil && s.bucketSSE != nil {
		// This is tried again here, since a second Put would find the bucket and not come back.
		err = s.env.Retry(ctx, func() error { return s.client.SetBucketEncryption(ctx, s.bucket, s.bucketSSE) })
	}
	// A conflict means that another step has just made it.
	if err != nil && statusOf(err) != http.StatusConflict {
		return fmt.Errorf("creating bucket %s: %w", s.bucket, err)
	}
	return nil
}

func (s *s3) List(ctx context.Context, prefix string) (keys []string, err error) {
	for object := range s.client.ListObjectsIter(ctx, s.bucket, minio.ListObjectsOptions{Prefix: prefix, Recursive: true}) {
		if object.Err != nil {
			return nil, s.identity.explain(object.Err)
		}
		keys = append(keys, object.Key)
	}
	// The listing ends without an error when the context does.
	return keys, ctx.Err()
}

func (s *s3) Delete(ctx context.Context, key string) error {
	return s.identity.explain(s.client.RemoveObject(ctx, s.bucket, key, minio.RemoveObjectOptions{}))
}
