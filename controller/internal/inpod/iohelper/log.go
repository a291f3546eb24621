//go:build linux

package iohelper

import (
	"context"
	"fmt"
	"io"
	"os"
	"regexp"
	"strings"
	"sync/atomic"
	"time"

	"github.com/dustin/go-humanize"

	"oarlock.dev/oarlock/controller/api/storage"
	"oarlock.dev/oarlock/controller/internal/inpod/driver"
)

// urlSecrets matches the parts of a URL that may let someone in: its user and password, and its query.
var urlSecrets = regexp.MustCompile(`(?s)(://)[^/]*@|[?#].*`)

func withoutSecrets(address string) string { return urlSecrets.ReplaceAllString(address, "$1") }

// describe says where an artifact is, for the log. It names no credential.
func describe(l *storage.Location) string {
	bucket := func(kind, endpoint, name string) string {
		return fmt.Sprintf("%s %q, key %q", kind, strings.TrimSuffix(withoutSecrets(endpoint), "/")+"/"+name, l.Key())
	}
	switch {
	case l.S3 != nil:
		return bucket("s3", l.S3.Endpoint, l.S3.Bucket)
	case l.OSS != nil:
		return bucket("oss", l.OSS.Endpoint, l.OSS.Bucket)
	case l.Azure != nil:
		return bucket("azure", l.Azure.Endpoint, l.Azure.Container)
	case l.GCS != nil:
		return fmt.Sprintf("gcs %q, key %q", l.GCS.Bucket, l.Key())
	case l.HDFS != nil:
		return fmt.Sprintf("hdfs %q, path %q", strings.Join(l.HDFS.Addresses, ","), l.Key())
	case l.Artifactory != nil:
		return fmt.Sprintf("artifactory %q", withoutSecrets(l.Artifactory.URL))
	case l.HTTP != nil:
		return fmt.Sprintf("http %q", withoutSecrets(l.HTTP.URL))
	case l.Git != nil:
		return fmt.Sprintf("git %q", withoutSecrets(l.Git.Repo))
	case l.Raw != nil:
		return "raw data"
	case l.Plugin != nil:
		return fmt.Sprintf("plugin %q, key %q", l.Plugin.Name, l.Key())
	}
	return fmt.Sprintf("key %q", l.Key())
}

// meter counts what one artifact moves, for the log.
type meter struct {
	began          time.Time
	objects, bytes atomic.Int64
}

func newMeter() *meter { return &meter{began: time.Now()} }

func (m *meter) add(size int64) {
	m.objects.Add(1)
	m.bytes.Add(size)
}

func (m *meter) String() string {
	took, size := time.Since(m.began).Round(time.Millisecond), humanize.IBytes(uint64(m.bytes.Load()))
	switch n := m.objects.Load(); n {
	case 0:
		return "in " + took.String()
	case 1:
		return fmt.Sprintf("%s in %s", size, took)
	default:
		return fmt.Sprintf("%d objects, %s in %s", n, size, took)
	}
}

// metered is a store whose transfers a meter counts.
type metered struct {
	driver.Store
	meter *meter
}

func (m metered) Get(ctx context.Context, key string, into *os.File) error {
	if err := m.Store.Get(ctx, key, into); err != nil {
		return err
	}
	info, err := into.Stat()
	if err == nil && (info.Size() > 0 || !isMarker(key)) {
		m.meter.add(info.Size())
	}
	return err
}

func (m metered) Put(ctx context.Context, key string, content *io.SectionReader) error {
	err := m.Store.Put(ctx, key, content)
	if err == nil {
		m.meter.add(content.Size())
	}
	return err
}
