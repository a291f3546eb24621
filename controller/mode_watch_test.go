package controller

import (
	"context"
	"io"
	"net/http"
	"strings"
	"sync/atomic"
	"testing"

	"oarlock.dev/oarlock/controller/internal/clustertest"
	"oarlock.dev/oarlock/internal/install"
	"oarlock.dev/oarlock/internal/kubeclient"
)

// desiredStateTransport counts the watches of the desired state, and may forbid listing it.
type desiredStateTransport struct {
	next      http.RoundTripper
	forbidden bool
	watches   *atomic.Int32
}

func (d desiredStateTransport) WrappedRoundTripper() http.RoundTripper { return d.next }

func (d desiredStateTransport) RoundTrip(r *http.Request) (*http.Response, error) {
	switch query := r.URL.Query(); {
	case query.Get("fieldSelector") != "metadata.name="+install.ConfigMap:
	case d.forbidden:
		return &http.Response{StatusCode: http.StatusForbidden, Body: io.NopCloser(strings.NewReader("")), Request: r}, nil
	case query.Has("watch"):
		d.watches.Add(1)
	}
	return d.next.RoundTrip(r)
}

func TestAReplicaFollowsTheDesiredStateWithOrWithoutAWatch(t *testing.T) {
	w := newWorld(t)
	client, err := kubeclient.New(clustertest.Shared().RESTConfig(), nil)
	must(t, err)
	drain := func(names ...string) {
		_, err := install.ChangeDesiredState(context.WithoutCancel(t.Context()), client, install.DefaultNamespace, func(d *install.DesiredState) error {
			d.Drained = names
			return nil
		})
		must(t, err)
	}
	t.Cleanup(func() { drain() })
	var watches atomic.Int32
	forbid := func(forbidden bool) func(*Options) {
		return func(o *Options) {
			o.REST.Wrap(func(next http.RoundTripper) http.RoundTripper {
				return desiredStateTransport{next, forbidden, &watches}
			})
		}
	}
	watching, polling := w.start("watching", forbid(false)), w.start("polling", forbid(true))
	w.awaitShares(watching, polling)
	w.await("a watch", func() bool { return watches.Load() > 0 })
	drain("watching", "polling")
	watching.awaitWaiting("drained")
	polling.awaitWaiting("drained")
}
