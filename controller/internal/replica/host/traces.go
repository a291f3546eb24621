package host

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"oarlock.dev/oarlock/controller/api"
	"oarlock.dev/oarlock/controller/internal/replica/supervisor"
	"oarlock.dev/oarlock/controller/internal/store"
)

// exportLag is longer than a span waits for its batch to be sent, even with the SDK's default delay.
const exportLag = 10 * time.Second

// resendTraces sends the traces of the last workflows that the shard's previous owner finished once more.
// That owner did not hand the shard over, so it may have died before it exported their spans.
func (s *activeShard) resendTraces(ctx context.Context) {
	previousStamp := fmt.Sprintf("%s/%d/", s.term.LeaseUID, s.term.Epoch-1)
	// last holds the workflows that finished within exportLag of latest, which is the last finish seen so far.
	var last []*store.Object
	var latest time.Time
	exported := func(wf *store.Object) bool { return latest.Sub(api.EndingOf(&wf.ObjectMeta).At) > exportLag }
	selector := s.source.Selector(store.InShard(s.term.Shard), api.LabelCompleted+"=true")
	_, err := s.source.Kube.EachWorkflow(ctx, s.source.Namespace, selector, store.MetadataOnly, func(wf *store.Object) {
		if !strings.HasPrefix(wf.Annotations[api.AnnotationFence], previousStamp) || exported(wf) {
			return
		}
		if at := api.EndingOf(&wf.ObjectMeta).At; at.After(latest) {
			latest = at
			last = slices.DeleteFunc(last, exported)
		}
		last = append(last, wf)
	})
	warn := func(err error) {
		if err != nil && !apierrors.IsNotFound(err) && ctx.Err() == nil {
			s.supervisor.Log.Warn("The last traces of the previous owner may be incomplete", "error", err)
		}
	}
	warn(err)
	for _, wf := range last {
		s.supervisor.Run(ctx, supervisor.Traces, wf.Key(), func(ctx context.Context, _ store.Key) time.Time {
			warn(s.reconciler.Retrace(ctx, wf))
			return time.Time{}
		})
	}
}
