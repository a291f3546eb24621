package driver

import (
	"context"
	"encoding/json"
	"fmt"
	"io"
	"mime"
	"net/http"
	"net/url"
	"os"
	"path"
	"strings"

	"golang.org/x/oauth2"
	"golang.org/x/oauth2/google"

	"oarlock.dev/oarlock/controller/api/storage"
)

const gcsScope = "https://www.googleapis.com/auth/devstorage.read_write"

// gcs speaks the JSON API. Google's own client would more than double the helper's size.
type gcs struct {
	client           *http.Client
	objects, uploads string
}

func (e *Env) openGCS(ctx context.Context, b *storage.GCSBucket) (Store, error) {
	key, err := e.Secret(b.ServiceAccountKeySecret)
	if err != nil {
		return nil, err
	}
	g := &gcs{client: &http.Client{Transport: e.transfers(nil)}}
	// The tokens outlive this call.
	ctx = context.WithValue(context.WithoutCancel(ctx), oauth2.HTTPClient, g.client)
	host, emulator := "https://storage.googleapis.com", os.Getenv("STORAGE_EMULATOR_HOST")
	if emulator != "" {
		if host = emulator; !strings.Contains(host, "://") {
			host = "http://" + host
		}
	}
	var identity *google.Credentials
	switch {
	case key != "":
		identity, err = googleIdentity(ctx, []byte(key))
	case e.Ambient && emulator == "":
		identity, err = google.FindDefaultCredentials(ctx, gcsScope)
	}
	if err != nil {
		return nil, fmt.Errorf("reading Google's credentials: %w", err)
	}
	if identity != nil {
		g.client = oauth2.NewClient(ctx, identity.TokenSource)
	}
	objects := "/storage/v1/b/" + url.PathEscape(b.Bucket) + "/o"
	g.objects, g.uploads = host+objects, host+"/upload"+objects
	return g, nil
}

// googleIdentity takes a file of any type, since it is the workflow's own and is used in the workflow's pod.
func googleIdentity(ctx context.Context, key []byte) (*google.Credentials, error) {
	var file struct{ Type google.CredentialsType }
	if err := json.Unmarshal(key, &file); err != nil {
		return nil, err
	}
	return google.CredentialsFromJSONWithType(ctx, key, file.Type, gcsScope)
}

func (g *gcs) call(ctx context.Context, method, address string, read func(io.Reader) error) error {
	request, err := http.NewRequestWithContext(ctx, method, address, nil)
	if err != nil {
		return err
	}
	return exchange(g.client, request, read)
}

func (g *gcs) Get(ctx context.Context, key string, into *os.File) error {
	return g.call(ctx, http.MethodGet, g.objects+"/"+url.PathEscape(key)+"?alt=media", copyInto(into))
}

func (g *gcs) Put(ctx context.Context, key string, content *io.SectionReader) error {
	request, err := upload(ctx, http.MethodPost, g.uploads+"?"+url.Values{"uploadType": {"media"}, "name": {key}}.Encode(), content)
	if err != nil {
		return err
	}
	request.Header.Set("Content-Type", "application/octet-stream")
	if kind := mime.TypeByExtension(path.Ext(key)); kind != "" {
		request.Header.Set("Content-Type", kind)
	}
	return exchange(g.client, request, nil)
}

func (g *gcs) List(ctx context.Context, prefix string) (keys []string, err error) {
	for query := (url.Values{"prefix": {prefix}, "fields": {"items/name,nextPageToken"}}); ; {
		var page struct {
			Items         []struct{ Name string }
			NextPageToken string
		}
		if err := g.call(ctx, http.MethodGet, g.objects+"?"+query.Encode(), func(r io.Reader) error { return json.NewDecoder(r).Decode(&page) }); err != nil {
			return nil, err
		}
		for _, item := range page.Items {
			keys = append(keys, item.Name)
		}
		if query.Set("pageToken", page.NextPageToken); page.NextPageToken == "" {
			return keys, nil
		}
	}
}

func (g *gcs) Delete(ctx context.Context, key string) error {
	return g.call(ctx, http.MethodDelete, g.objects+"/"+url.PathEscape(key), nil)
}
