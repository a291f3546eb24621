package driver

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"

	"golang.org/x/sync/errgroup"

	"oarlock.dev/oarlock/controller/api/storage"
	"oarlock.dev/oarlock/controller/internal/job"
)

// ErrNotFound says that a store has no object under a key.
var ErrNotFound = errors.New("not found")

// Store is one bucket, or its like. Its methods may be called concurrently.
type Store interface {
	// Get writes an object into an empty file.
	Get(ctx context.Context, key string, into *os.File) error
	// Put stores an object, whole or not at all.
	Put(ctx context.Context, key string, content *io.SectionReader) error
	// List returns every key that starts with prefix, which is empty or ends in a slash. It may be errors.ErrUnsupported.
	List(ctx context.Context, prefix string) ([]string, error)
	// Delete may or may not report ErrNotFound.
	Delete(ctx context.Context, key string) error
}

// Open returns the store of a complete location. It may make a request, to log in.
func (e *Env) Open(ctx context.Context, l *storage.Location) (Store, error) {
	switch {
	case l.S3 != nil:
		return e.openS3(&l.S3.S3Bucket)
	case l.OSS != nil:
		return e.openOSS(&l.OSS.OSSBucket)
	case l.GCS != nil:
		return e.openGCS(ctx, &l.GCS.GCSBucket)
	case l.Azure != nil:
		return e.openAzure(&l.Azure.AzureContainer)
	case l.HDFS != nil:
		return e.openHDFS(l.HDFS)
	case l.Artifactory != nil:
		return e.openHTTP(ctx, &storage.HTTP{URL: l.Artifactory.URL, Auth: &storage.HTTPAuth{BasicAuth: l.Artifactory.Login}})
	case l.HTTP != nil:
		return e.openHTTP(ctx, l.HTTP)
	}
	return nil, errors.New("git and raw artifacts can only be inputs")
}

// Secret returns the content of a Secret's key, which is empty if s names none, or is optional and missing.
func (e *Env) Secret(s *storage.Selector) (string, error) {
	if !s.Set() {
		return "", nil
	}
	return e.mounted("Secret", s, job.SecretPath(s))
}

func (e *Env) mounted(kind string, s *storage.Selector, file string) (string, error) {
	content, err := os.ReadFile(filepath.Join(e.SecretsDir, file))
	if !errors.Is(err, os.ErrNotExist) {
		return string(content), err
	}
	if s.Optional != nil && *s.Optional {
		return "", nil
	}
	return "", fmt.Errorf("%s %q does not exist, or has no key %q", kind, s.Name, s.Key)
}

// secrets reads several, and keeps the first error.
type secrets struct {
	env *Env
	err error
}

func (r *secrets) exact(s *storage.Selector) string {
	value, err := r.env.Secret(s)
	if r.err == nil {
		r.err = err
	}
	return value
}

// word drops the line break that `echo` and editors leave after a key or password.
func (r *secrets) word(s *storage.Selector) string { return strings.TrimRight(r.exact(s), "\r\n") }

const (
	// A large object is moved in parts, several at once, and none is held in memory.
	partSize     = 32 << 20
	partsAtATime = 4
)

// getParts fills a file from ranges of an object. A part that fails is tried again by itself.
func (e *Env) getParts(ctx context.Context, size int64, into *os.File, open func(ctx context.Context, start, length int64) (io.ReadCloser, error)) error {
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(partsAtATime)
	for start := int64(0); start < size; start += partSize {
		length := min(partSize, size-start)
		group.Go(func() error {
			return e.Retry(ctx, func() error {
				part, err := open(ctx, start, length)
				if err != nil {
					return err
				}
				defer part.Close()
				_, err = io.CopyN(io.NewOffsetWriter(into, start), part, length)
				return err
			})
		})
	}
	return group.Wait()
}

// rewound returns a reader of its own, from the start.
func rewound(content *io.SectionReader) *io.SectionReader {
	return io.NewSectionReader(content, 0, content.Size())
}

// Finisher is a Store that has something to do once all the objects of an artifact are in it.
type Finisher interface {
	Finish(ctx context.Context, key string) error
}
