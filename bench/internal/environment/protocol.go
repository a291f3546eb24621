package environment

import (
	"net/http"

	"k8s.io/client-go/rest"

	"oarlock.dev/oarlock/internal/kubeclient"
)

// sameProtocol forwards each request in the HTTP version in which it arrived, because the version affects the API server's
// cost.
type sameProtocol struct{ http1, http2 http.RoundTripper }

func newSameProtocol(config *rest.Config) (s sameProtocol, err error) {
	if s.http2, err = rest.TransportFor(config); err != nil {
		return s, err
	}
	s.http1, err = kubeclient.HTTP1TransportFor(config)
	return s, err
}

func (s sameProtocol) RoundTrip(r *http.Request) (*http.Response, error) {
	if r.ProtoMajor == 1 {
		return s.http1.RoundTrip(r)
	}
	return s.http2.RoundTrip(r)
}
