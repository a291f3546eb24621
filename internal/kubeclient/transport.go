package kubeclient

import (
	"net/http"

	"k8s.io/client-go/rest"
)

// HTTP1TransportFor is [rest.TransportFor] for a transport that never takes up HTTP/2.
func HTTP1TransportFor(config *rest.Config) (http.RoundTripper, error) {
	config = rest.CopyConfig(config)
	config.NextProtos = []string{"http/1.1"}
	return rest.TransportFor(config)
}
