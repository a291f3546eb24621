package controller

import (
	"net/http"
	"sync"

	utilnet "k8s.io/apimachinery/pkg/util/net"
	"k8s.io/client-go/rest"

	"oarlock.dev/oarlock/controller/internal/replica"
	"oarlock.dev/oarlock/internal/kubeclient"
)

// plainConnections is how many idle HTTP/1.1 connections client-go keeps. One more would cost a handshake each time.
const plainConnections = 25

// connections sends writes over HTTP/1.1 while such a connection is free. Everything else goes over
// HTTP/2, whose pings notice when the server behind a watch has died.
//
// This saves 4% of the API server's CPU in `oarlock bench burst`: the median of eight pairs that ran side by side,
// which saved from 0.4% to 7%.
type connections struct {
	plain, multiplexed http.RoundTripper
	// busy has an element for each plain connection in use.
	busy chan struct{}
}

// connect returns an authenticated transport to the API server.
func connect(config *rest.Config) (http.RoundTripper, error) {
	multiplexed, err := rest.TransportFor(config)
	if err != nil || config.Transport != nil || !rest.IsConfigTransportTLS(*config) {
		return multiplexed, err
	}
	plain, err := kubeclient.HTTP1TransportFor(config)
	return &connections{plain: plain, multiplexed: multiplexed, busy: make(chan struct{}, plainConnections)}, err
}

// RoundTrip implements http.RoundTripper.
func (c *connections) RoundTrip(request *http.Request) (*http.Response, error) {
	if request.Method == http.MethodGet {
		return c.multiplexed.RoundTrip(request)
	}
	select {
	case c.busy <- struct{}{}:
	default:
		return c.multiplexed.RoundTrip(request)
	}
	free := sync.OnceFunc(func() { <-c.busy })
	response, err := c.plain.RoundTrip(request)
	if err != nil {
		// If the server has gone silent, each idle connection would cost another write its whole time-out.
		utilnet.CloseIdleConnectionsFor(c.plain)
	}
	return replica.UntilClosed(response, err, free)
}

// WrappedRoundTripper lets client-go reach the connections underneath.
func (c *connections) WrappedRoundTripper() http.RoundTripper { return c.multiplexed }
