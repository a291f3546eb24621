package environment

import (
	"net/http"

	utilnet "k8s.io/apimachinery/pkg/util/net"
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
	keepConnections(s.http1)
	return s, err
}

// maxIdleConnections is more than any fleet keeps open.
const maxIdleConnections = 4096

// keepConnections lets a transport keep as many connections as all replicas together do. client-go keeps enough for one, and
// the API server would pay for a handshake with many a write.
func keepConnections(transport http.RoundTripper) {
	switch t := transport.(type) {
	case *http.Transport:
		t.MaxIdleConns, t.MaxIdleConnsPerHost = maxIdleConnections, maxIdleConnections
	case utilnet.RoundTripperWrapper:
		keepConnections(t.WrappedRoundTripper())
	}
}

func (s sameProtocol) RoundTrip(r *http.Request) (*http.Response, error) {
	if r.ProtoMajor == 1 {
		return s.http1.RoundTrip(r)
	}
	return s.http2.RoundTrip(r)
}
