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
	"oarlock.dev/oarlock/controller/internal/store"
)

// exportLag is longer than a span waits for its batch to be sent, with the SDK's default delay too.
const exportLag = 10 * time.Second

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
	warn := func(err error) {
		if err != nil && !apierrors.IsNotFound(err) && ctx.Err() == nil {
			log.Warn("The last traces of the previous owner may be incomplete", "error", err)
		}
	}
	warn(err)
	passes := h.supervise(retracePasses, log)
	for _, wf := range last {
		passes.run(ctx, wf.Key(), func(ctx context.Context, _ store.Key) time.Time {
			warn(r.operator.Retrace(ctx, wf))
			return time.Time{}
		})
	}
}
