package image

import (
	"context"
	"fmt"
	"net/http"
	"os"
	"runtime"
	"slices"
	"strings"
	"time"

	"github.com/google/go-containerregistry/pkg/authn"
	"github.com/google/go-containerregistry/pkg/name"
	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/remote"
	"golang.org/x/sync/singleflight"
	"k8s.io/utils/lru"

	"oarlock.dev/oarlock/controller/internal/config"
	"oarlock.dev/oarlock/controller/internal/pod"
	"oarlock.dev/oarlock/internal/kubeclient"
)

const (
	// cacheSize and maxCommand together bound each of the two caches at 64 MiB. They usually hold a thousandth of that.
	cacheSize  = 1024
	maxCommand = 64 << 10
	// maxKey bounds an image's name together with those of its pull secrets.
	maxKey = 8 << 10
	// keepTag is how long a tag is trusted not to move. A digest is trusted for ever.
	keepTag = 10 * time.Minute
	// keepStale is how long an old answer is used, while its registry fails, before the registry is asked again.
	keepStale = time.Minute
	// keepFailure stops a fan-out from repeating a failed look-up for each of its steps.
	keepFailure   = 2 * time.Second
	lookupTimeout = 20 * time.Second
)

// Resolver looks images up, and remembers them. It is safe for concurrent use.
type Resolver struct {
	// credentials returns the logins that the key's pod could pull with.
	credentials func(context.Context, pod.ImageKey) ([]login, error)
	transport   *guardedTransport
	now         func() time.Time
	// answers is keyed by the whole ImageKey, so one namespace never learns of another's private image.
	answers *lru.Cache
	// commands holds a config.Image for each REPOSITORY@DIGEST. An entry is used only after the registry has shown that
	// digest to the login of the namespace that asks.
	commands *lru.Cache
	flights  singleflight.Group
	limiter  limiter
}

type answer struct {
	image config.Image
	err   error
	// until is when the registry must be asked again, or zero for never.
	until time.Time
}

// NewResolver returns a Resolver that reads pull secrets through the client, where it has permission to.
func NewResolver(core *kubeclient.Client) *Resolver {
	local := strings.Fields(strings.ReplaceAll(os.Getenv(EnvLocalRegistries), ",", " "))
	return &Resolver{
		credentials: secretReader{core}.logins, transport: newTransport(local), now: time.Now,
		answers: lru.New(cacheSize), commands: lru.New(cacheSize),
	}
}

// Lookup returns the image's entrypoint and command, which the caller must not
// change. It may take 20 seconds. Permanent tells the errors that waiting would not mend.
func (r *Resolver) Lookup(ctx context.Context, key pod.ImageKey) (config.Image, error) {
	if len(key.Image)+len(key.PullSecrets)+len(key.ServiceAccount) > maxKey {
		return config.Image{}, permanentError(fmt.Sprintf("failed to look-up entrypoint/cmd for image %.256q: "+
			"its name and those of its pull secrets are over the limit of %d KiB", key.Image, maxKey>>10))
	}
	var last *answer
	if known, ok := r.answers.Get(key); ok {
		last = known.(*answer)
		if last.until.IsZero() || r.now().Before(last.until) {
			return last.image, last.err
		}
	}
	flight := r.flights.DoChan(fmt.Sprintf("%q", key), func() (any, error) {
		// Others may be waiting for this answer, so it does not end with its first caller.
		ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), lookupTimeout)
		defer cancel()
		image, err := r.fetch(ctx, key)
		next := nextAnswer(key.Image, last, image, err, r.now())
		r.answers.Add(key, &next)
		return next.image, next.err
	})
	select {
	case <-ctx.Done():
		return config.Image{}, ctx.Err()
	case result := <-flight:
		return result.Val.(config.Image), result.Err
	}
}

// nextAnswer says what to remember of a look-up, and for how long. The last answer may be nil.
func nextAnswer(reference string, last *answer, image config.Image, err error, now time.Time) answer {
	switch {
	case err == nil && strings.Contains(reference, "@"):
		return answer{image: image}
	case err == nil:
		return answer{image: image, until: now.Add(keepTag)}
	case last != nil && last.err == nil && !Permanent(err):
		return answer{image: last.image, until: now.Add(keepStale)}
	}
	err = fmt.Errorf("failed to look-up entrypoint/cmd for image %q; give the container a command, "+
		"or list the image under `images` in the controller's ConfigMap: %w", reference, err)
	return answer{err: err, until: now.Add(keepFailure)}
}

// fetch tries each login that suits the image, as the kubelet does, and then none.
func (r *Resolver) fetch(ctx context.Context, key pod.ImageKey) (config.Image, error) {
	ref, err := name.ParseReference(key.Image)
	if err != nil {
		return config.Image{}, permanentError("that is not a valid image name")
	}
	done, err := r.limiter.take(ctx, key.Namespace)
	if err != nil {
		return config.Image{}, err
	}
	defer done()
	logins, err := r.credentials(ctx, key)
	if err != nil {
		return config.Image{}, err
	}
	var failure error
	for _, auth := range append(suitable(logins, ref.Context()), authn.Anonymous) {
		servers := &contacts{guard: r.transport, isRegistry: map[string]bool{}}
		image, err := r.read(ctx, ref, auth, servers)
		if err == nil {
			return image, nil
		}
		err = classify(err)
		switch {
		case servers.includeUnknown():
			// It may be a token server that refuses only this login.
			failure = errNoRegistry
		case !Permanent(err):
			return config.Image{}, err
		case failure == nil:
			failure = err
		}
	}
	return config.Image{}, failure
}

// read asks the registry with one login. It fetches the manifest only if the digest is new, because Docker Hub counts
// each GET of a manifest against its rate limit, but no HEAD.
func (r *Resolver) read(ctx context.Context, ref name.Reference, auth authn.Authenticator, via http.RoundTripper) (config.Image, error) {
	// The reconciler retries, with its own back-off.
	puller, err := remote.NewPuller(remote.WithAuth(auth), remote.WithTransport(via),
		remote.WithRetryBackoff(remote.Backoff{Steps: 1}), remote.WithRetryStatusCodes(), remote.WithUserAgent("oarlock"))
	if err != nil {
		return config.Image{}, err
	}
	pinned := func(digest v1.Hash) string { return ref.Context().Digest(digest.String()).Name() }
	// Not every registry answers a HEAD as it should, so it is for the GET to fail.
	if head, err := puller.Head(ctx, ref); err == nil {
		if known, ok := r.commands.Get(pinned(head.Digest)); ok {
			return known.(config.Image), nil
		}
	}
	found, err := puller.Get(ctx, ref)
	if err != nil {
		return config.Image{}, err
	}
	image, err := commandOf(found)
	if err == nil {
		r.commands.Add(pinned(found.Digest), image)
	}
	return image, err
}

func commandOf(found *remote.Descriptor) (config.Image, error) {
	image, err := linuxImage(found)
	if err != nil {
		return config.Image{}, err
	}
	file, err := image.ConfigFile()
	if err != nil {
		return config.Image{}, err
	}
	line := strings.Join(slices.Concat(file.Config.Entrypoint, file.Config.Cmd), " ") + "\n"
	if len(line) > maxCommand {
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
