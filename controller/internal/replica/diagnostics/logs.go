package diagnostics

import (
	"context"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/util/cache"

	"oarlock.dev/oarlock/controller/internal/lastlines"
	"oarlock.dev/oarlock/controller/internal/store"
	"oarlock.dev/oarlock/internal/kubeclient"
)

const (
	// logTimeout is the most that a failed step's commit is held up by.
	logTimeout = 2 * time.Second
	// afterTimeout is how long a kubelet that has not answered is left alone.
	afterTimeout = 20 * time.Second
)

type logReader struct {
	client *kubeclient.Client
	denied denial
	// paused holds the places that are not asked for now.
	paused *cache.LRUExpireCache
}

// A place is a namespace, or one node as that namespace's pods find it. So no tenant's log costs another its lines.
type place struct{ namespace, node string }

// Log returns the end of a container's log.
func (r *logReader) Log(ctx context.Context, p *corev1.Pod, container string) string {
	namespace, node := place{namespace: p.Namespace}, place{p.Namespace, p.Spec.NodeName}
	for _, where := range []place{namespace, node} {
		if _, paused := r.paused.Get(where); paused {
			return ""
		}
	}
	bounded, cancel := context.WithTimeout(ctx, logTimeout)
	defer cancel()
	log, err := store.TailLog(bounded, r.client, p, container, lastlines.Lines)
	switch {
	case apierrors.IsForbidden(err):
		r.denied.report(err)
		r.paused.Add(namespace, nil, afterFailure)
	case err != nil && bounded.Err() != nil && ctx.Err() == nil:
		r.paused.Add(node, nil, afterTimeout)
	}
	return log
}
