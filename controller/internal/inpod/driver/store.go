package driver

import (
	"context"
	"errors"
	"io"
	"os"

	"oarlock.dev/oarlock/controller/api/storage"
)

// ErrNotFound says that a store has no object under a key.
var ErrNotFound = errors.New("not found")

// Store is one bucket, or its like. Its methods may be called concurrently.
type Store interface {
	// Get writes an object into an empty file, which is open for reading too.
	Get(ctx context.Context, key string, into *os.File) error
	// Put stores an object, whole or not at all. An empty one whose key ends in a slash marks a folder.
	Put(ctx context.Context, key string, content *io.SectionReader) error
	// List returns every key that starts with prefix. It may be errors.ErrUnsupported, and is never ErrNotFound.
	List(ctx context.Context, prefix string) ([]string, error)
	// Delete may or may not report ErrNotFound.
	Delete(ctx context.Context, key string) error
}

// Open returns the store of a complete location. It may make a request, to log in.
func (e *Env) Open(ctx context.Context, l *storage.Location) (Store, error) {
	switch {
	case l.S3 != nil:
		return e.openS3(ctx, &l.S3.S3Bucket)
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

// Finisher is a Store that has something to do once all the objects of an artifact are in it.
type Finisher interface {
	Finish(ctx context.Context, key string) error
}
