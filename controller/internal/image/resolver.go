package image

import (
	"context"
	"fmt"
	"net/http"
	"runtime"
	"slices"
	"time"

	"github.com/google/go-containerregistry/pkg/authn"
	"github.com/google/go-containerregistry/pkg/name"
	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/remote"
	"golang.org/x/sync/singleflight"
	"k8s.io/apimachinery/pkg/util/cache"

	"oarlock.dev/oarlock/controller/internal/config"
	"oarlock.dev/oarlock/controller/internal/pod"
	"oarlock.dev/oarlock/internal/kube"
)

const (
	// cacheSize and maxCommand together bound the cache at 64 MiB; it usually holds a thousandth of that.
	cacheSize  = 1024
	maxCommand = 64 << 10
	// keepImage is how long a tag is trusted not to move, which spares a registry's rate limit.
	keepImage = 10 * time.Minute
	// keepFailure stops a fan-out from repeating a failed look-up for each of its steps.
	keepFailure   = 2 * time.Second
	lookupTimeout = 20 * time.Second
)

// Resolver looks images up, and remembers them. It is safe for concurrent use.
type Resolver struct {
	// credentials returns the logins that the key's pod could pull with.
	credentials func(context.Context, pod.ImageKey) ([]login, error)
	transport   http.RoundTripper
	// answers is keyed by the whole ImageKey, so one namespace never learns of another's private image.
	answers *cache.LRUExpireCache
	flights singleflight.Group
}

type answer struct {
	image config.Image
	err   error
}

// NewResolver returns a Resolver that reads pull secrets through the client, where it has the right to.
func NewResolver(core *kube.Client) *Resolver {
	return &Resolver{credentials: secretReader{core}.logins, transport: newTransport(), answers: cache.NewLRUExpireCache(cacheSize)}
}

// Lookup returns the image's entrypoint and command, which the caller must not
// change. It may take 20 seconds. Permanent tells the errors that waiting would not mend.
func (r *Resolver) Lookup(ctx context.Context, key pod.ImageKey) (config.Image, error) {
	if known, ok := r.answers.Get(key); ok {
		return known.(answer).image, known.(answer).err
	}
	flight := r.flights.DoChan(fmt.Sprintf("%q", key), func() (any, error) {
		// Others may be waiting for this answer, so it does not end with its first caller.
		ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), lookupTimeout)
		defer cancel()
		image, err := r.fetch(ctx, key)
		keep := keepImage
		if err != nil {
			keep = keepFailure
			err = fmt.Errorf("failed to look-up entrypoint/cmd for image %q; give the container a command, or list the image under `images` in the controller's ConfigMap: %w", key.Image, err)
		}
		r.answers.Add(key, answer{image, err}, keep)
		return image, err
	})
	select {
	case <-ctx.Done():
		return config.Image{}, ctx.Err()
	case result := <-flight:
		return result.Val.(config.Image), result.Err
	}
}

// fetch tries each login that suits the image, as the kubelet does, and then none.
func (r *Resolver) fetch(ctx context.Context, key pod.ImageKey) (config.Image, error) {
	ref, err := name.ParseReference(key.Image)
	if err != nil {
		return config.Image{}, permanentError("that is not a valid image name")
	}
	logins, err := r.credentials(ctx, key)
	if err != nil {
		return config.Image{}, err
	}
	var first error
	for _, auth := range append(suitable(logins, ref.Context()), authn.Anonymous) {
		image, err := r.read(ctx, ref, auth)
		if err == nil {
			return image, nil
		}
		if err = classify(err); !Permanent(err) {
			return config.Image{}, err
		}
		if first == nil {
			first = err
		}
	}
	return config.Image{}, first
}

func (r *Resolver) read(ctx context.Context, ref name.Reference, auth authn.Authenticator) (config.Image, error) {
	// The operator retries, with its own back-off.
	found, err := remote.Get(ref, remote.WithContext(ctx), remote.WithAuth(auth), remote.WithTransport(r.transport),
		remote.WithRetryBackoff(remote.Backoff{Steps: 1}), remote.WithRetryStatusCodes(), remote.WithUserAgent("oarlock"))
	if err != nil {
		return config.Image{}, err
	}
	image, err := linuxImage(found)
	if err != nil {
		return config.Image{}, err
	}
	file, err := image.ConfigFile()
	if err != nil {
		return config.Image{}, err
	}
	size := 0
	for _, word := range slices.Concat(file.Config.Entrypoint, file.Config.Cmd) {
		size += len(word) + 1
	}
	if size > maxCommand {
		return config.Image{}, permanentError(fmt.Sprintf("its command is longer than %d bytes", maxCommand))
	}
	return config.Image{Entrypoint: file.Config.Entrypoint, Cmd: file.Config.Cmd}, nil
}

// linuxImage prefers the controller's architecture. The pod's is not known yet, and the command rarely differs.
func linuxImage(found *remote.Descriptor) (v1.Image, error) {
	if !found.MediaType.IsIndex() {
		return found.Image()
	}
	index, err := found.ImageIndex()
	if err != nil {
		return nil, err
	}
	manifest, err := index.IndexManifest()
	if err != nil {
		return nil, err
	}
	for _, want := range []v1.Platform{{OS: "linux", Architecture: runtime.GOARCH}, {OS: "linux"}} {
		for _, m := range manifest.Manifests {
			if m.MediaType.IsImage() && (m.Platform == nil || m.Platform.Satisfies(want)) {
				return index.Image(m.Digest)
			}
		}
	}
	return nil, permanentError("it has no variant for Linux")
}
