package bucket

import (
	"bufio"
	"bytes"
	"io"
	"net/http/httptest"
	"slices"
	"strings"
	"testing"

	"github.com/minio/minio-go/v7"
	"github.com/minio/minio-go/v7/pkg/credentials"
)

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func TestAnS3ClientFindsWhatItStored(t *testing.T) {
	b, err := Open(t.TempDir())
	check(t, err)
	defer b.Close()
	server := httptest.NewServer(b.Handler("sesame"))
	defer server.Close()
	connect := func(key string) *minio.Client {
		client, err := minio.New(server.Listener.Addr().String(), &minio.Options{Creds: credentials.NewStaticV4(key, key, "")})
		check(t, err)
		return client
	}
	client, ctx := connect("sesame"), t.Context()
	for key, content := range map[string]string{"a": "", "a/b c": "small", "a/d/large": strings.Repeat("0123456789", 600_000)} {
		_, err := client.PutObject(ctx, Name, key, strings.NewReader(content), int64(len(content)), minio.PutObjectOptions{PartSize: 5 << 20})
		check(t, err)
		object, err := client.GetObject(ctx, Name, key, minio.GetObjectOptions{})
		check(t, err)
		if got, err := io.ReadAll(object); err != nil || string(got) != content {
			t.Errorf("%s comes back as %d bytes, with error %v", key, len(got), err)
		}
	}
	check(t, client.RemoveObject(ctx, Name, "a", minio.RemoveObjectOptions{}))
	var keys []string
	for object := range client.ListObjectsIter(ctx, Name, minio.ListObjectsOptions{Prefix: "a/"}) {
		check(t, object.Err)
		keys = append(keys, object.Key)
	}
	if !slices.Equal(keys, []string{"a/b c", "a/d/"}) {
		t.Errorf("the list is %q", keys)
	}
	if _, err := client.StatObject(ctx, Name, "a", minio.StatObjectOptions{}); minio.ToErrorResponse(err).Code != minio.NoSuchKey {
		t.Errorf("a deleted object gives %v", err)
	}
	if _, err := connect("barley").StatObject(ctx, Name, "a/b c", minio.StatObjectOptions{}); err == nil {
		t.Error("a wrong key was let in")
	}
}

func FuzzCopyChunks(f *testing.F) {
	f.Add([]byte("3;chunk-signature=a\r\nabc\r\n0\r\n"))
	f.Fuzz(func(t *testing.T, body []byte) {
		var out bytes.Buffer
		_ = copyChunks(&out, bufio.NewReader(bytes.NewReader(body)))
		if out.Len() > len(body) {
			t.Errorf("%d bytes became %d", len(body), out.Len())
		}
	})
}
