package driver

import (
	"context"
	"encoding/json"
	"fmt"
	"io"
	"mime"
	"net/http"
	"os"
	"path"

	"github.com/minio/minio-go/v7"
	"github.com/minio/minio-go/v7/pkg/encrypt"

	"oarlock.dev/oarlock/controller/api/storage"
)

// requestTries lets one part of an upload fail without the whole being sent again.
const requestTries = 2

var lookups = map[storage.AddressingStyle]minio.BucketLookupType{
	"": minio.BucketLookupAuto, storage.InPath: minio.BucketLookupPath, storage.InHost: minio.BucketLookupDNS,
}

type s3 struct {
	env    *Env
	client *minio.Client
	bucket string
	// create is nil unless a missing bucket is to be made.
	create *minio.MakeBucketOptions
	// customerKey must come with every request, and sealing only with an upload.
	customerKey string
	sealing     encrypt.ServerSide
	// unsigned sends a body as it is, for a store that cannot read one in signed chunks.
	unsigned bool
}

func (e *Env) openS3(b *storage.S3Bucket) (*s3, error) {
	read := secrets{env: e}
	s := &s3{env: e, bucket: b.Bucket}
	creds := e.s3Credentials(b, &read)
	config, err := Trusting(read.exact(b.CASecret))
	if o := b.EncryptionOptions; o != nil && o.EnableEncryption && err == nil {
		s.customerKey = read.exact(o.ServerSideCustomerKeySecret)
		s.sealing, err = sealing(o)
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
	if o := b.CreateBucketIfNotPresent; o != nil {
		s.create = &minio.MakeBucketOptions{Region: b.Region, ObjectLocking: o.ObjectLocking}
	}
	s.client, err = minio.New(b.Endpoint, &minio.Options{
		Creds: creds, Secure: b.Insecure == nil || !*b.Insecure, Region: b.Region, BucketLookup: lookup,
		Transport: e.transfers(config), MaxRetries: requestTries,
	})
	return s, err
}

func sealing(o *storage.S3Encryption) (encrypt.ServerSide, error) {
	switch {
	case o.KMSKeyID == "":
		return encrypt.NewSSE(), nil
	case o.KMSEncryptionContext == "":
		return encrypt.NewSSEKMS(o.KMSKeyID, nil)
	}
	return encrypt.NewSSEKMS(o.KMSKeyID, json.RawMessage(o.KMSEncryptionContext))
}

// unsealing derives an object's key as Argo does, so that Argo Server can read it.
func (s *s3) unsealing(key string) encrypt.ServerSide {
	if s.customerKey == "" {
		return nil
	}
	return encrypt.DefaultPBKDF([]byte(s.customerKey), []byte(s.bucket+key))
}

func (s *s3) Get(ctx context.Context, key string, into *os.File) error {
	secret := s.unsealing(key)
	info, err := s.client.StatObject(ctx, s.bucket, key, minio.StatObjectOptions{ServerSideEncryption: secret})
	if minio.ToErrorResponse(err).Code == minio.NoSuchKey {
		return ErrNotFound
	} else if err != nil {
		return err
	}
	return s.env.getParts(ctx, info.Size, into, func(ctx context.Context, start, length int64) (io.ReadCloser, error) {
		options := minio.GetObjectOptions{ServerSideEncryption: secret}
		if length < info.Size {
			options.Set("Range", fmt.Sprintf("bytes=%d-%d", start, start+length-1))
		}
		part, got, _, err := minio.Core{Client: s.client}.GetObject(ctx, s.bucket, key, options)
		if err == nil && (got.ETag != info.ETag || got.Size >= 0 && got.Size != length) {
			part.Close()
			return nil, &statusError{http.StatusPreconditionFailed, "the object changed while it was being read"}
		}
		return part, err
	})
}

func (s *s3) Put(ctx context.Context, key string, content *io.SectionReader) error {
	options := minio.PutObjectOptions{
		ContentType: mime.TypeByExtension(path.Ext(key)), NumThreads: partsAtATime,
		// An empty body in signed chunks has no length, which some servers refuse.
		ServerSideEncryption: s.sealing, DisableContentSha256: s.unsigned || content.Size() == 0,
	}
	if s.customerKey != "" {
		options.ServerSideEncryption = s.unsealing(key)
	}
	_, err := s.client.PutObject(ctx, s.bucket, key, rewound(content), content.Size(), options)
	if s.create == nil || minio.ToErrorResponse(err).Code != minio.NoSuchBucket {
		return err
	}
	if err := s.client.MakeBucket(ctx, s.bucket, *s.create); err != nil && statusOf(err) != http.StatusConflict {
		return fmt.Errorf("creating bucket %s: %w", s.bucket, err)
	}
	_, err = s.client.PutObject(ctx, s.bucket, key, rewound(content), content.Size(), options)
	return err
}

func (s *s3) List(ctx context.Context, prefix string) (keys []string, err error) {
	for object := range s.client.ListObjectsIter(ctx, s.bucket, minio.ListObjectsOptions{Prefix: prefix, Recursive: true}) {
		if object.Err != nil {
			return nil, object.Err
		}
		keys = append(keys, object.Key)
	}
	// The listing ends without an error when the context does.
	return keys, ctx.Err()
}

func (s *s3) Delete(ctx context.Context, key string) error {
	return s.client.RemoveObject(ctx, s.bucket, key, minio.RemoveObjectOptions{})
}
