package image

import (
	"context"
	"fmt"
	"net/http"
	"net/http/httputil"
	"net/url"
	"strings"
	"testing"

	"github.com/google/go-containerregistry/pkg/authn"

	"oarlock.dev/oarlock/controller/internal/pod"
)

// As in a GitLab inside the network, tokens come from another private server, which bears no mark of a registry.
func TestAPrivateTokenServerHidesNeitherALoginNorARefusal(t *testing.T) {
	tokens := serve(t, func(w http.ResponseWriter, r *http.Request) {
		if _, password, _ := r.BasicAuth(); password == "revoked" {
			w.WriteHeader(http.StatusForbidden)
		} else {
			fmt.Fprintf(w, `{"token": "for-%s"}`, password)
		}
	})
	store, _ := privateRegistry(t)
	proxy := httputil.NewSingleHostReverseProxy(&url.URL{Scheme: "http", Host: store})
	host := serve(t, func(w http.ResponseWriter, r *http.Request) {
		if r.Header.Get("Authorization") != "Bearer for-"+right.Password {
			w.Header().Set("WWW-Authenticate", `Bearer realm="http://`+strings.Replace(tokens, "127.0.0.1", "localhost", 1)+`"`)
			w.WriteHeader(http.StatusUnauthorized)
			return
		}
		r.SetBasicAuth(right.Username, right.Password)
		proxy.ServeHTTP(w, r)
	})
	lookUp := func(passwords ...string) error {
		r := resolverFor(anyLocal)
		r.credentials = func(context.Context, pod.ImageKey) (logins []login, _ error) {
			for _, password := range passwords {
				logins = append(logins, login{host, authn.AuthConfig{Username: "user", Password: password}})
			}
			return logins, nil
		}
		_, err := r.Lookup(t.Context(), pod.ImageKey{Image: host + "/app:1"})
		return err
	}
	if err := lookUp("revoked", "of-another-project", right.Password); err != nil {
		t.Errorf("the last of three logins is right, and yet: %v", err)
	}
	if err := lookUp("of-another-project"); !Permanent(err) || !strings.Contains(err.Error(), "401") {
		t.Errorf("the registry's refusal reads %v", err)
	}
}
