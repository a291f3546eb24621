package driver

import (
	"context"
	"encoding/base64"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/netip"
	"net/url"
	"os"
	"strings"
	"time"

	"github.com/Azure/azure-sdk-for-go/sdk/azcore"
	"github.com/Azure/azure-sdk-for-go/sdk/azcore/policy"
	"github.com/Azure/azure-sdk-for-go/sdk/azcore/streaming"
	"github.com/Azure/azure-sdk-for-go/sdk/azidentity"
	"github.com/Azure/azure-sdk-for-go/sdk/storage/azblob/blob"
	"github.com/Azure/azure-sdk-for-go/sdk/storage/azblob/bloberror"
	"github.com/Azure/azure-sdk-for-go/sdk/storage/azblob/container"

	"oarlock.dev/oarlock/controller/api/storage"
)

// maxBlocks is how many parts a blob may have.
const maxBlocks = 50_000

type azure struct {
	env    *Env
	client *container.Client
}

func (e *Env) openAzure(c *storage.AzureContainer) (Store, error) {
	address, err := url.Parse(c.Endpoint)
	if err != nil {
		return nil, err
	}
	address = address.JoinPath(c.Container)
	options := &container.ClientOptions{ClientOptions: azcore.ClientOptions{
		Transport: &http.Client{Transport: e.transfers(nil)},
		Retry:     policy.RetryOptions{MaxRetries: requestTries - 1, RetryDelay: 200 * time.Millisecond},
	}}
	a, read := &azure{env: e}, secrets{env: e}
	switch key := read.word(c.AccountKeySecret); {
	case c.UseSDKCreds && e.Ambient:
		var identity azcore.TokenCredential
		if identity, err = azidentity.NewDefaultAzureCredential(nil); err == nil {
			a.client, err = container.NewClient(address.String(), identity, options)
		}
	case read.err != nil:
		err = read.err
	case key == "":
		err = errors.New("azure.accountKeySecret is required, unless useSDKCreds finds an identity")
	case strings.Contains(key, "sig="):
		address.RawQuery = strings.TrimPrefix(key, "?")
		a.client, err = container.NewClientWithNoCredential(address.String(), options)
	default:
		var shared *container.SharedKeyCredential
		if shared, err = container.NewSharedKeyCredential(accountOf(address), key); err == nil {
			a.client, err = container.NewClientWithSharedKeyCredential(address.String(), shared, options)
		}
	}
	return a, err
}

// accountOf finds the account's name in the host's or, for an emulator, in the path.
func accountOf(address *url.URL) string {
	name, _, dotted := strings.Cut(address.Hostname(), ".")
	if _, err := netip.ParseAddr(address.Hostname()); err == nil || !dotted {
		name, _, _ = strings.Cut(strings.TrimPrefix(address.Path, "/"), "/")
	}
	return name
}

// concise replaces the SDK's page of text by the status and its code.
func concise(err error) error {
	e, ok := errors.AsType[*azcore.ResponseError](err)
	switch {
	case !ok:
		return err
	case bloberror.HasCode(err, bloberror.BlobNotFound):
		return ErrNotFound
	case e.StatusCode == http.StatusNotFound:
		return errors.New(e.ErrorCode)
	}
	return &statusError{e.StatusCode, fmt.Sprintf("%d %s", e.StatusCode, e.ErrorCode)}
}

func (a *azure) Get(ctx context.Context, key string, into *os.File) error {
	object := a.client.NewBlobClient(key)
	info, err := object.GetProperties(ctx, nil)
	if err != nil {
		return concise(err)
	}
	if isAzureFolder(info.Metadata) {
		return ErrNotFound
	}
	unchanged := &blob.AccessConditions{ModifiedAccessConditions: &blob.ModifiedAccessConditions{IfMatch: info.ETag}}
	return a.env.getParts(ctx, *info.ContentLength, into, func(ctx context.Context, start, length int64) (io.ReadCloser, error) {
		options := &blob.DownloadStreamOptions{Range: blob.HTTPRange{Offset: start, Count: length}, AccessConditions: unchanged}
		part, err := object.DownloadStream(ctx, options)
		return part.Body, concise(err)
	})
}

// isAzureFolder reports whether a blob is the empty one that stands for a folder, in an account with a hierarchical
// namespace.
func isAzureFolder(metadata map[string]*string) bool {
	for name, value := range metadata {
		if strings.EqualFold(name, "hdi_isfolder") && value != nil && *value == "true" {
			return true
		}
	}
	return false
}

func (a *azure) Put(ctx context.Context, key string, content *io.SectionReader) error {
	object, parts := a.client.NewBlockBlobClient(key), split(content, partSize, maxBlocks)
	if len(parts) <= 1 {
		_, err := object.Upload(ctx, streaming.NopCloser(rewound(content)), nil)
		return concise(err)
	}
	blocks := make([]string, len(parts))
	err := a.env.putParts(ctx, parts, partsAtATime, func(ctx context.Context, i int, part *io.SectionReader) error {
		blocks[i] = base64.StdEncoding.EncodeToString(fmt.Appendf(nil, "%06d", i))
		_, err := object.StageBlock(ctx, blocks[i], streaming.NopCloser(part), nil)
		return concise(err)
	})
	if err != nil {
		return err
	}
	_, err = object.CommitBlockList(ctx, blocks, nil)
	return concise(err)
}

func (a *azure) List(ctx context.Context, prefix string) (keys []string, err error) {
	options := &container.ListBlobsFlatOptions{Prefix: &prefix, Include: container.ListBlobsInclude{Metadata: true}}
	pages := a.client.NewListBlobsFlatPager(options)
	for pages.More() {
		page, err := pages.NextPage(ctx)
		if err != nil {
			return nil, concise(err)
		}
		for _, item := range page.Segment.BlobItems {
			if !isAzureFolder(item.Metadata) {
				keys = append(keys, *item.Name)
			}
		}
	}
	return keys, nil
}

func (a *azure) Delete(ctx context.Context, key string) error {
	_, err := a.client.NewBlobClient(key).Delete(ctx, nil)
	return concise(err)
}
