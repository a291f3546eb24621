package proxy

import (
	"crypto/rand"
	"crypto/subtle"
	"encoding/pem"
	"io"
	"log"
	"net/http"
	"net/url"
)

// Access is what a client of a private proxy needs.
type Access struct {
	// CA signs the proxy's certificate, in PEM.
	CA    []byte
	Token string
}

// StartPrivate is Start for credentials that the machine's other users must not be able to use: it serves only clients that
// have its token. It speaks HTTP/2 over TLS, as an API server does, so a request costs its sender the same.
func StartPrivate(target *url.URL, upstream http.RoundTripper) (*Proxy, Access) {
	p, token := prepare(target, upstream), rand.Text()
	forward, want := p.server.Config.Handler, []byte("Bearer "+token)
	p.server.Config.Handler = http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if subtle.ConstantTimeCompare([]byte(r.Header.Get("Authorization")), want) != 1 {
			http.Error(w, "the proxy's token is missing", http.StatusUnauthorized)
			return
		}
		r.Header.Del("Authorization")
		forward.ServeHTTP(w, r)
	})
	p.server.Config.ErrorLog = log.New(io.Discard, "", 0)
	p.server.EnableHTTP2 = true
	p.server.StartTLS()
	return p, Access{CA: pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: p.server.Certificate().Raw}), Token: token}
}
