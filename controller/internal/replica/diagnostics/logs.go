package diagnostics

import (
	"context"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/util/cache"

	"oarlock.dev/oarlock/controller/internal/lastlines"
	"oarlock.dev/oarlock/controller/internal/store"
	"oarlock.dev/oarlock/internal/kubeclient"
)

const (
	// logTimeout is the most that a failed step's commit is held up by.
	logTimeout = 2 * time.Second
	// wantedInterval is the most that a terminate which comes meanwhile is held up by.
	wantedInterval = 20 * time.Millisecond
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

// Logs returns the end of each container's log, or "" for one that it could not get in time.
// It calls wanted now and then, and gives up once that reports false.
func (r *logReader) Logs(ctx context.Context, containers []store.Container, wanted func() bool) []string {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	logs, done := make([]string, len(containers)), make(chan struct{})
	for i, c := range containers {
		go func() {
			logs[i] = r.log(ctx, c)
			done <- struct{}{}
		}()
	}
	ticker := time.NewTicker(wantedInterval)
	defer ticker.Stop()
	for left := len(containers); left > 0; {
		select {
		case <-done:
			left--
		case <-ticker.C:
			if !wanted() {
				cancel()
			}
		}
	}
	return logs
}

func (r *logReader) log(ctx context.Context, c store.Container) string {
	namespace, node := place{namespace: c.Pod.Namespace}, place{c.Pod.Namespace, c.Pod.Spec.NodeName}
	for _, where := range []place{namespace, node} {
		if _, paused := r.paused.Get(where); paused {
			return ""
		}
	}
	bounded, cancel := context.WithTimeout(ctx, logTimeout)
	defer cancel()
	log, err := store.TailLog(bounded, r.client, c.Pod, c.Name, lastlines.Lines)
	switch {
	case apierrors.IsForbidden(err):
		r.denied.report(err)
		r.paused.Add(namespace, nil, afterFailure)
	case err != nil && bounded.Err() != nil && ctx.Err() == nil:
		r.paused.Add(node, nil, afterTimeout)
	}
	return log
}
