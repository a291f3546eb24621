package driver

import (
	"cmp"
	"context"
	"crypto/md5"
	"io"

	"github.com/minio/minio-go/v7"
	"github.com/minio/minio-go/v7/pkg/s3utils"
)

// S3's limits on an upload in parts.
const (
	s3MaxParts       = 10_000
	s3MinPartSizeMiB = 5
	s3MaxPartSizeMiB = 5 << 10
)

// upload sends an MD5 digest with each request, which the store checks, and which a bucket with Object Lock insists on.
func (s *s3) upload(ctx context.Context, key string, content *io.SectionReader) error {
	options := minio.PutObjectOptions{
		ContentType: contentType(key), ServerSideEncryption: s.uploadSSE, SendContentMd5: true,
		// An empty body in signed chunks has no length, which some servers refuse.
		DisableContentSha256: s.unsigned || content.Size() == 0,
	}
	if s.customerKey != "" {
		options.ServerSideEncryption = s.customerSSE(key)
	}
	parts := split(content, cmp.Or(s.env.s3PartSize, partSize), s3MaxParts)
	// The client never sends parts to Google's imitation of S3.
	if len(parts) > 1 && !s3utils.IsGoogleEndpoint(*s.client.EndpointURL()) {
		return s.uploadParts(ctx, key, parts, options)
	}
	options.DisableMultipart = true
	_, err := s.client.PutObject(ctx, s.bucket, key, rewound(content), content.Size(), options)
	return err
}

// uploadParts reads each part twice, for its digest and to send it. The client's own way holds whole parts in memory.
func (s *s3) uploadParts(ctx context.Context, key string, parts []*io.SectionReader, options minio.PutObjectOptions) error {
	core := minio.Core{Client: s.client}
	id, err := core.NewMultipartUpload(ctx, s.bucket, key, options)
	if err != nil {
		return err
	}
	sent := make([]minio.CompletePart, len(parts))
	atATime := cmp.Or(s.env.s3PartsAtATime, partsAtATime)
	err = s.env.putParts(ctx, parts, atATime, func(ctx context.Context, i int, part *io.SectionReader) error {
		digest, err := checksum(md5.New(), part)
		if err != nil {
			return err
		}
		stored, err := core.PutObjectPart(ctx, s.bucket, key, id, i+1, part, part.Size(), minio.PutObjectPartOptions{
			Md5Base64: digest, SSE: options.ServerSideEncryption, DisableContentSha256: options.DisableContentSha256,
		})
		sent[i] = minio.CompletePart{PartNumber: i + 1, ETag: stored.ETag}
		return err
	})
	if err == nil {
		_, err = core.CompleteMultipartUpload(ctx, s.bucket, key, id, sent,
			minio.PutObjectOptions{ServerSideEncryption: s.customerSSE(key)})
	}
	if err != nil {
		_ = core.AbortMultipartUpload(ctx, s.bucket, key, id) // The first error says more.
	}
	return err
}
