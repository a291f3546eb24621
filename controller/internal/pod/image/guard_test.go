package image

import (
	"context"
	"errors"
	"net"
	"net/http"
	"strings"
	"testing"

	"oarlock.dev/oarlock/controller/internal/pod"
)

func TestTheReplicasOwnPortsAreNotReached(t *testing.T) {
	own := serve(t, func(http.ResponseWriter, *http.Request) { t.Error("the server was reached") })
	redirects := serve(t, func(w http.ResponseWriter, r *http.Request) {
		if r.URL.Path != "/v2/" {
			http.Redirect(w, r, "http://"+own, http.StatusFound)
		}
	})
	byName := strings.Replace(own, "127.0.0.1", "localhost", 1)
	for _, host := range []string{own, byName, redirects} {
		if _, err := resolverFor(redirects).Lookup(t.Context(), pod.ImageKey{Image: host + "/app"}); !Permanent(err) {
			t.Errorf("%s gives %v", host, err)
		}
	}
	// Any name may lead there, so the address is checked as it is dialled.
	if _, err := newTransport(nil).remote.DialContext(t.Context(), "tcp", byName); !errors.Is(err, errLocal) {
		t.Errorf("dialling gives %v", err)
	}
}

func TestPrivateServersThatAreNoRegistryCannotBeToldApart(t *testing.T) {
	answering := func(code int) string {
		return serve(t, func(w http.ResponseWriter, _ *http.Request) { w.WriteHeader(code) })
	}
	hangsUp := serve(t, func(http.ResponseWriter, *http.Request) { panic(http.ErrAbortHandler) })
	silent, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	defer silent.Close()
	go func() {
		for conn, err := silent.Accept(); err == nil; conn, err = silent.Accept() {
			conn.Close()
		}
	}()
	for _, host := range []string{answering(200), answering(403), answering(404), answering(500), hangsUp, silent.Addr().String()} {
		if _, err := resolverFor(anyLocal).Lookup(t.Context(), pod.ImageKey{Image: host + "/app"}); !errors.Is(err, errNoRegistry) {
			t.Errorf("%s gives %v", host, err)
		}
	}
	registry, _ := privateRegistry(t)
	if _, err := resolverFor(anyLocal).Lookup(t.Context(), pod.ImageKey{Image: registry + "/app:1"}); !Permanent(err) || !strings.Contains(err.Error(), "401") {
		t.Errorf("a registry's refusal reads %v", err)
	}
}

func TestANamespacesLookUpsWaitOnlyForEachOther(t *testing.T) {
	var all limiter
	for range maxAtOnce {
		done, _ := all.take(t.Context(), "busy")
		defer done()
	}
	over, cancel := context.WithCancel(t.Context())
	cancel()
	if _, err := all.take(over, "busy"); !errors.Is(err, errBusy) {
		t.Errorf("one too many got %v", err)
	}
	done, _ := all.take(t.Context(), "other")
	if done(); len(all.byNamespace) != 1 {
		t.Errorf("%d namespaces are remembered", len(all.byNamespace))
	}
}
