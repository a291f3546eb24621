package host

import (
	"context"
	"fmt"
	"log/slog"
	"slices"
	"strconv"
	"strings"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"oarlock.dev/oarlock/controller/api"
	"oarlock.dev/oarlock/controller/internal/config"
	"oarlock.dev/oarlock/controller/internal/metrics"
	"oarlock.dev/oarlock/controller/internal/store"
)

// exportLag is longer than a span waits for its batch to be sent, with the SDK's default delay too.
const exportLag = 10 * time.Second

// MetricsConfig returns Argo's setting of that name, once LoadConfig has succeeded.
func (h *Host) MetricsConfig() config.Metrics { return h.env.Config().Metrics }

func (r *running) report(reading metrics.Reading) {
	r.operator.Report(reading)
	reading.Max(metrics.Overdue, r.queue.measure(reading).Seconds(), strconv.Itoa(r.operator.Term.Shard))
}

func (q *queue) report(reading metrics.Reading) { q.measure(reading) }

// measure adds the queue's part to its scheduler's gauges, and returns the longest that a job has waited for a pass or its end.
func (q *queue) measure(reading metrics.Reading) time.Duration {
	q.mu.Lock()
	defer q.mu.Unlock()
	var due, busy float64
	var waited, longest, unfinished time.Duration
	now := time.Now()
	for _, j := range q.jobs {
		if j.urgency != settled {
			due++
			waited = max(waited, now.Sub(j.dueAt))
		}
		if j.running {
			busy++
			longest, unfinished = max(longest, now.Sub(j.startedAt)), unfinished+now.Sub(j.startedAt)
		}
	}
	reading.Add(metrics.QueueDepth, due, q.name)
	reading.Add(metrics.WorkersBusy, busy, q.name)
	reading.Add(metrics.QueueUnfinished, unfinished.Seconds(), q.name)
	reading.Max(metrics.QueueLongest, longest.Seconds(), q.name)
	return max(waited, longest)
}

// retrace sends once more the traces of the last workflows that the shard's previous owner
// finished. It did not hand over, so their spans may have died with it.
func (h *Host) retrace(ctx context.Context, r *running, log *slog.Logger) {
	term := r.operator.Term
	stamp := fmt.Sprintf("%s/%d/", term.LeaseUID, term.Epoch-1)
	var last []*store.Object
	var latest time.Time
	old := func(wf *store.Object) bool { return latest.Sub(api.EndingOf(&wf.ObjectMeta).At) > exportLag }
	selector := h.selector(api.LabelShard+"="+strconv.Itoa(term.Shard), api.LabelCompleted+"=true")
	_, err := h.kube.EachWorkflow(ctx, h.namespace, selector, false, func(wf *store.Object) {
		if !strings.HasPrefix(wf.Annotations[api.AnnotationFence], stamp) || old(wf) {
			return
		}
		if at := api.EndingOf(&wf.ObjectMeta).At; at.After(latest) {
			latest = at
			last = slices.DeleteFunc(last, old)
		}
		last = append(last, wf)
	})
	for _, wf := range last {
		if failure := r.operator.Retrace(ctx, wf); failure != nil && !apierrors.IsNotFound(failure) {
			err = failure
		}
	}
	if err != nil && ctx.Err() == nil {
		log.Warn("The last traces of the previous owner may be incomplete", "error", err)
	}
}
