package image

import (
	"context"
	"errors"
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-containerregistry/pkg/authn"
	"github.com/google/go-containerregistry/pkg/name"
	"github.com/google/go-containerregistry/pkg/registry"
	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/empty"
	"github.com/google/go-containerregistry/pkg/v1/mutate"
	"github.com/google/go-containerregistry/pkg/v1/remote"
	corev1 "k8s.io/api/core/v1"

	"oarlock.dev/oarlock/controller/internal/config"
	"oarlock.dev/oarlock/controller/internal/pod"
)

var (
	want  = config.Image{Entrypoint: []string{"entry"}, Cmd: []string{"cmd"}}
	right = authn.AuthConfig{Username: "user", Password: "right"}
)

// privateRegistry holds app:1, and app:index for another architecture, behind a password.
func privateRegistry(t *testing.T) (host string, requests *atomic.Int64) {
	requests = new(atomic.Int64)
	inner := registry.New(registry.Logger(log.New(io.Discard, "", 0)))
	host = serve(t, func(w http.ResponseWriter, r *http.Request) {
		requests.Add(1)
		if _, password, _ := r.BasicAuth(); password != right.Password {
			w.Header().Set("WWW-Authenticate", `Basic realm="test"`)
			w.WriteHeader(http.StatusUnauthorized)
			return
		}
		inner.ServeHTTP(w, r)
	})
	image, err := mutate.Config(empty.Image, v1.Config{Entrypoint: want.Entrypoint, Cmd: want.Cmd})
	if err != nil {
		t.Fatal(err)
	}
	index := mutate.AppendManifests(empty.Index,
		mutate.IndexAddendum{Add: empty.Image, Descriptor: v1.Descriptor{Platform: &v1.Platform{OS: "unknown", Architecture: "unknown"}}},
		mutate.IndexAddendum{Add: image, Descriptor: v1.Descriptor{Platform: &v1.Platform{OS: "linux", Architecture: "mips"}}})
	for tag, content := range map[string]remote.Taggable{"1": image, "index": index} {
		ref, _ := name.ParseReference(host + "/app:" + tag)
		if err := remote.Push(ref, content, remote.WithAuth(authn.FromConfig(right))); err != nil {
			t.Fatal(err)
		}
	}
	return host, requests
}

func serve(t *testing.T, handler http.HandlerFunc) (host string) {
	server := httptest.NewServer(handler)
	t.Cleanup(server.Close)
	return server.Listener.Addr().String()
}

// resolverFor lists the host as a local registry. It gives the namespace "owner" a wrong and a right login, and others none.
func resolverFor(host string) *Resolver {
	r := NewResolver(nil)
	r.transport = newTransport(strings.Fields(host))
	r.credentials = func(_ context.Context, key pod.ImageKey) ([]login, error) {
		if key.Namespace != "owner" {
			return nil, nil
		}
		return []login{{host, authn.AuthConfig{Username: "user", Password: "wrong"}}, {host, right}}, nil
	}
	return r
}

func TestPrivateImageIsCachedForItsOwnerAlone(t *testing.T) {
	host, requests := privateRegistry(t)
	r := resolverFor(host)
	for _, tag := range []string{"1", "index"} {
		key := pod.ImageKey{Image: host + "/app:" + tag, Namespace: "owner"}
		got, err := r.Lookup(t.Context(), key)
		if diff := cmp.Diff(want, got); diff != "" || err != nil {
			t.Fatalf("%s: %v %s", tag, err, diff)
		}
		before := requests.Load()
		if _, err := r.Lookup(t.Context(), key); err != nil || requests.Load() != before {
			t.Errorf("%s: the second look-up made %d requests: %v", tag, requests.Load()-before, err)
		}
		key.Namespace = "other"
		if _, err := r.Lookup(t.Context(), key); !Permanent(err) || !strings.Contains(err.Error(), "401") {
			t.Errorf("%s: another namespace gets %v", tag, err)
		}
	}
}

func TestARegistrysAllowanceIsSpared(t *testing.T) {
	var requests, pulls, refusal atomic.Int64
	inner := registry.New(registry.Logger(log.New(io.Discard, "", 0)))
	host := serve(t, func(w http.ResponseWriter, r *http.Request) {
		if requests.Add(1); r.Method == http.MethodGet && strings.Contains(r.URL.Path, "/manifests/") {
			pulls.Add(1)
		}
		if code := refusal.Load(); code != 0 {
			w.WriteHeader(int(code))
			return
		}
		inner.ServeHTTP(w, r)
	})
	tag := host + "/app:1"
	push := func(command string) (pinned string) {
		image, _ := mutate.Config(empty.Image, v1.Config{Cmd: []string{command}})
		ref, _ := name.ParseReference(tag)
		digest, err := image.Digest()
		if err := errors.Join(err, remote.Write(ref, image)); err != nil {
			t.Fatal(err)
		}
		return host + "/app@" + digest.String()
	}
	r, now := resolverFor(host), time.Now()
	r.now = func() time.Time { return now }
	expect := func(what, image, namespace, command string, wantPulls int64) {
		t.Helper()
		pulls.Store(0)
		got, err := r.Lookup(t.Context(), pod.ImageKey{Image: image, Namespace: namespace})
		if strings.Join(got.Cmd, "") != command || (err != nil) != (command == "") || pulls.Load() != wantPulls {
			t.Errorf("%s gives %q and %v after %d pulls, want %q after %d", what, got.Cmd, err, pulls.Load(), command, wantPulls)
		}
	}
	first := push("one")
	expect("the first look-up", tag, "a", "one", 1)
	expect("another namespace", tag, "b", "one", 0)
	expect("the digest", first, "a", "one", 0)
	now = now.Add(keepTag)
	expect("a tag that has not moved", tag, "a", "one", 0)
	push("two")
	now = now.Add(keepTag)
	expect("a tag that has moved", tag, "a", "two", 1)

	now = now.Add(1000 * time.Hour)
	before := requests.Load()
	if expect("an old digest", first, "a", "one", 0); requests.Load() != before {
		t.Error("the registry was asked about a digest again")
	}
	for _, code := range []int64{http.StatusTooManyRequests, http.StatusBadGateway} {
		refusal.Store(code)
		now = now.Add(keepStale)
		expect("a registry that fails", tag, "a", "two", 0)
		expect("a newcomer to it", tag, "c", "", 0)
	}
	refusal.Store(http.StatusForbidden)
	now = now.Add(keepStale)
	expect("a registry that refuses", tag, "a", "", 0)
}

func TestErrorsAreSortedAndQuoteNoServer(t *testing.T) {
	answering := func(code int, body string) string {
		return serve(t, func(w http.ResponseWriter, _ *http.Request) { http.Error(w, body, code) }) + "/app"
	}
	hangsUp := serve(t, func(http.ResponseWriter, *http.Request) { panic(http.ErrAbortHandler) })
	for image, permanent := range map[string]bool{
		"Not An Image":                                      true,
		answering(404, "private"):                           true,
		answering(200, "private"):                           true,
		answering(200, strings.Repeat("private", maxReply)): true,
		answering(503, "private"):                           false,
		answering(429, "private"):                           false,
		hangsUp + "/app":                                    false,
	} {
		_, err := resolverFor(strings.TrimSuffix(image, "/app")).Lookup(t.Context(), pod.ImageKey{Image: image})
		if err == nil || Permanent(err) != permanent || strings.Contains(err.Error(), "private") {
			t.Errorf("%s gives %v; want permanent %v", image, err, permanent)
		}
	}
}

func TestCheckHost(t *testing.T) {
	for host, allowed := range map[string]bool{
		"registry.example": true, "10.1.2.3": true, "127.0.0.1": true, "fd12::1": true, "64:ff9b::a01:203": true,
		"169.254.169.254": false, "169.254.170.2": false, "::ffff:169.254.169.254": false, "64:ff9b::a9fe:a9fe": false,
		"fe80::1%eth0": false, "fd00:ec2::254": false, "100.100.100.200": false, "168.63.129.16": false, "0.0.0.0": false,
		"Metadata.Google.Internal.": false,
	} {
		if err := checkHost(host); (err == nil) != allowed {
			t.Errorf("%s gives %v", host, err)
		}
	}
}

func TestLoginsGoOnlyToTheirRegistry(t *testing.T) {
	for _, c := range []struct {
		scope, repository string
		want              bool
	}{
		{"https://index.docker.io/v1/", "busybox", true},
		{"docker.io", "team/app", true},
		{"*.registry.example", "eu.registry.example/app", true},
		{"registry.example/team", "registry.example/team/app", true},
		{"registry.example/team", "registry.example/other/app", false},
		{"*.example", "eu.registry.example/app", false},
		{"registry.example", "registry.example:5000/app", false},
		{"registry.example", "registry.example.test/app", false},
	} {
		repository, err := name.NewRepository(c.repository)
		if err != nil || covers(c.scope, repository) != c.want {
			t.Errorf("%+v: %v", c, err)
		}
	}
}

func TestBothKindsOfPullSecret(t *testing.T) {
	const entry = `{"registry.example":{"auth":"dXNlcjpyaWdodA=="}}`
	data := map[string][]byte{".dockercfg": []byte(entry), ".dockerconfigjson": []byte(`{"auths":` + entry + `}`)}
	for kind, want := range map[corev1.SecretType]int{corev1.SecretTypeDockercfg: 1, corev1.SecretTypeDockerConfigJson: 1, corev1.SecretTypeOpaque: 0} {
		if got := loginsIn(&corev1.Secret{Type: kind, Data: data}); len(got) != want || want > 0 && got[0].auth.Password != "right" {
			t.Errorf("%s gives %+v", kind, got)
		}
	}
}

func TestALongImageNameIsRefusedAndNotKept(t *testing.T) {
	r := resolverFor("")
	_, err := r.Lookup(t.Context(), pod.ImageKey{Image: strings.Repeat("X", maxKey+1)})
	if !Permanent(err) || !strings.Contains(err.Error(), "limit of 8 KiB") || len(err.Error()) > 1000 || r.answers.Len() > 0 {
		t.Errorf("got %.1000v, and %d answers are kept", err, r.answers.Len())
	}
}
