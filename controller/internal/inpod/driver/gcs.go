package driver

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"hash/crc32"
	"io"
	"net/http"
	"os"
	"strings"

	"golang.org/x/oauth2"
	"golang.org/x/oauth2/google"
	"golang.org/x/sync/semaphore"
	"google.golang.org/api/googleapi"
	"google.golang.org/api/option"
	gcsapi "google.golang.org/api/storage/v1"

	"oarlock.dev/oarlock/controller/api/storage"
)

const (
	// gcsChunk is how much of a large upload is sent at once, and so how much a broken connection costs.
	gcsChunk = 8 << 20
	// gcsChunksAtATime bounds the large uploads under way, since the client holds a chunk of each in memory.
	gcsChunksAtATime = 2
)

// errCorrupt is a download that does not match its checksum. Another try may.
var errCorrupt = errors.New("what arrived does not have the object's CRC32C checksum")

// gcs uses Google's client for the JSON API. Its other client, cloud.google.com/go/storage, would also link
// gRPC's service mesh support and a monitoring exporter into a program that every pod with artifacts starts.
type gcs struct {
	env     *Env
	objects *gcsapi.ObjectsService
	bucket  string
	chunks  *semaphore.Weighted
}

func (e *Env) openGCS(ctx context.Context, b *storage.GCSBucket) (Store, error) {
	key, err := e.Secret(b.ServiceAccountKeySecret)
	if err != nil {
		return nil, err
	}
	client := &http.Client{Transport: e.decodingTransfers(nil)}
	// The tokens outlive this call.
	ctx = context.WithValue(context.WithoutCancel(ctx), oauth2.HTTPClient, client)
	host, emulator := "https://storage.googleapis.com", os.Getenv("STORAGE_EMULATOR_HOST")
	if emulator != "" {
		host = emulator
		if !strings.Contains(host, "://") {
			host = "http://" + host
		}
	}
	var identity *google.Credentials
	switch {
	case key != "":
		identity, err = googleIdentity(ctx, []byte(key))
	case e.Ambient && emulator == "":
		identity, err = google.FindDefaultCredentials(ctx, gcsapi.DevstorageReadWriteScope)
	}
	if err != nil {
		return nil, fmt.Errorf("reading Google's credentials: %w", err)
	}
	if identity != nil {
		client = oauth2.NewClient(ctx, identity.TokenSource)
	}
	service, err := gcsapi.NewService(ctx, option.WithHTTPClient(client), option.WithEndpoint(host+"/storage/v1/"))
	if err != nil {
		return nil, err
	}
	return &gcs{env: e, objects: service.Objects, bucket: b.Bucket, chunks: semaphore.NewWeighted(gcsChunksAtATime)}, nil
}

// googleIdentity takes a file of any type, since it is the workflow's own and is used in the workflow's pod.
func googleIdentity(ctx context.Context, key []byte) (*google.Credentials, error) {
	var file struct{ Type google.CredentialsType }
	if err := json.Unmarshal(key, &file); err != nil {
		return nil, err
	}
	return google.CredentialsFromJSONWithType(ctx, key, file.Type, gcsapi.DevstorageReadWriteScope)
}

// gcsNotFound reports whether the store, and not a token server, answered 404.
func gcsNotFound(err error) bool {
	refusal, ok := errors.AsType[*googleapi.Error](err)
	return ok && refusal.Code == http.StatusNotFound
}

func crc32c(content *io.SectionReader) (string, error) {
	return checksum(crc32.New(crc32.MakeTable(crc32.Castagnoli)), content)
}

func (g *gcs) Get(ctx context.Context, key string, into *os.File) error {
	object, err := g.objects.Get(g.bucket, key).Context(ctx).Do()
	if gcsNotFound(err) {
		return ErrNotFound
	} else if err != nil {
		return err
	}
	// An object with this encoding arrives unpacked, so neither its size nor its checksum applies.
	if object.ContentEncoding == "gzip" {
		whole, err := g.download(ctx, object, "")
		if err != nil {
			return err
		}
		defer whole.Close()
		_, err = io.Copy(into, whole)
		return err
	}
	size := int64(object.Size)
	err = g.env.getParts(ctx, size, into, func(ctx context.Context, start, length int64) (io.ReadCloser, error) {
		return g.download(ctx, object, byteRange(start, length))
	})
	if err != nil || object.Crc32c == "" {
		return err
	}
	sum, err := crc32c(io.NewSectionReader(into, 0, size))
	if err == nil && sum != object.Crc32c {
		return errCorrupt
	}
	return err
}

// download opens a range of one generation of an object, or all of it.
func (g *gcs) download(ctx context.Context, object *gcsapi.Object, byteRange string) (io.ReadCloser, error) {
	call := g.objects.Get(g.bucket, object.Name).Generation(object.Generation).Context(ctx)
	if byteRange != "" {
		call.Header().Set("Range", byteRange)
	}
	response, err := call.Download()
	if gcsNotFound(err) {
		return nil, errChanged
	} else if err != nil {
		return nil, err
	}
	return response.Body, nil
}

// Put sends the checksum first, so that the store keeps nothing that differs from it.
func (g *gcs) Put(ctx context.Context, key string, content *io.SectionReader) error {
	sum, err := crc32c(content)
	if err != nil {
		return err
	}
	chunk := 0 // One request, with no buffer.
	if content.Size() > gcsChunk {
		if err := g.chunks.Acquire(ctx, 1); err != nil {
			return err
		}
		defer g.chunks.Release(1)
		chunk = gcsChunk
	}
	object := &gcsapi.Object{Name: key, ContentType: contentType(key), Crc32c: sum}
	_, err = g.objects.Insert(g.bucket, object).Media(rewound(content), googleapi.ChunkSize(chunk)).Context(ctx).Do()
	return err
}

func (g *gcs) List(ctx context.Context, prefix string) (keys []string, err error) {
	err = g.objects.List(g.bucket).Prefix(prefix).Fields("items/name", "nextPageToken").Pages(ctx, func(page *gcsapi.Objects) error {
		for _, object := range page.Items {
			keys = append(keys, object.Name)
		}
		return nil
	})
	return keys, err
}

func (g *gcs) Delete(ctx context.Context, key string) error {
	err := g.objects.Delete(g.bucket, key).Context(ctx).Do()
	if gcsNotFound(err) {
		return ErrNotFound
	}
	return err
}
