// Package diagnostics reads what only a kubelet can tell of a pod: its Events, and the end of its log.
//
// Both serve people, and a reconcile waits for them. So each answer comes soon, and is empty if it cannot. A replica that
// lacks the permission, or a kubelet that does not answer, costs one request now and then, and nothing else.
package diagnostics

import (
	"log/slog"
	"sync"

	"k8s.io/apimachinery/pkg/util/cache"

	"oarlock.dev/oarlock/internal/kubeclient"
	"oarlock.dev/oarlock/internal/sleep"
)

// maxPaused bounds the namespaces and nodes that are not asked for logs.
const maxPaused = 4096

// A Reader serves all shards of a replica. Its methods may be called concurrently.
type Reader struct {
	eventReader
	logReader
}

// NewReader returns a Reader that has made no request yet. It lists Events only during [Reader.Run].
func NewReader(client *kubeclient.Client, log *slog.Logger) *Reader {
	return &Reader{
		eventReader{client: client, namespaces: map[string]*namespace{}, wake: sleep.NewWakeUp(), denied: denial{log: log, what: "list Events"}},
		logReader{client: client, paused: cache.NewLRUExpireCache(maxPaused), denied: denial{log: log, what: "read pods' logs"}},
	}
}

// A denial is logged only once.
type denial struct {
	log  *slog.Logger
	what string
	once sync.Once
}

func (d *denial) report(err error) {
	d.once.Do(func() {
		d.log.Warn("The controller may not "+d.what+", so `oarlock why` will have less to say", "error", err)
	})
}
