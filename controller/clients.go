package controller

import (
	"net/http"

	"golang.org/x/time/rate"
	"k8s.io/client-go/rest"

	"oarlock.dev/oarlock/controller/internal/replica"
	"oarlock.dev/oarlock/internal/kubeclient"
	"oarlock.dev/oarlock/telemetry"
)

// clients share one set of connections to the API server.
type clients struct {
	rest *rest.Config
	// work is for the shards, under one rate limit.
	work *http.Client
	// own is for the replica's few requests of its own. It has no limit, so
	// that a busy replica cannot keep itself from renewing a Lease.
	own *kubeclient.Client
}

func newClients(o Options) (clients, error) {
	c := clients{rest: rest.CopyConfig(o.REST)}
	c.rest.QPS = -1    // Otherwise each API group would get a limiter of its own.
	c.rest.Timeout = 0 // It would cut watches off.
	c.rest.UserAgent = "oarlock-controller"
	authenticated, err := connect(c.rest)
	if err != nil {
		return c, err
	}
	timeouts := replica.NewWriteTimeouts(o.WriteTimeout, o.MaxWriteTimeout)
	unlimited := replica.Transport{Next: telemetry.KubernetesTransport(authenticated), Timeouts: timeouts}
	limited := unlimited
	limited.Backpressure = true
	if o.QPS > 0 {
		limited.Limiter = rate.NewLimiter(rate.Limit(o.QPS), o.Burst)
	}
	c.work = &http.Client{Transport: &limited}
	c.own, err = kubeclient.New(c.rest, &http.Client{Transport: &unlimited})
	return c, err
}
