package host

import (
	"context"
	"log/slog"
	"strconv"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"oarlock.dev/oarlock/controller/api"
	"oarlock.dev/oarlock/controller/internal/reconciler"
	"oarlock.dev/oarlock/controller/internal/store"
	"oarlock.dev/oarlock/shard"
)

func notInShardsBelow(count int) string {
	labels := make([]string, count)
	for i := range labels {
		labels[i] = strconv.Itoa(i)
	}
	return api.LabelShard + " notin (" + strings.Join(labels, ",") + ")"
}

// intake informs each shard of its workflows that have no valid shard label yet, and that no CronWorkflow holds.
func (h *Host) intake() informer[*store.Object] {
	i := h.objects(store.Workflows, h.namespace, h.selector(unfinished, "!"+api.LabelHeld, notInShardsBelow(h.options.Shards)))
	i.seen = func(wf *store.Object) { h.tell(h.shardOf(wf), (*reconciler.Reconciler).WorkflowSeen, wf, arrival) }
	i.left = func(wf *store.Object) { h.tell(h.shardOf(wf), (*reconciler.Reconciler).WorkflowLeft, wf, news) }
	i.listed = func(all []*store.Object, at store.Version) {
		for _, r := range h.running() {
			h.takeIn(r, all, at)
		}
	}
	return i
}

func (h *Host) takeIn(r *running, all []*store.Object, at store.Version) {
	var own []*store.Object
	for _, wf := range all {
		if h.shardOf(wf) == r.operator.Term.Shard {
			own = append(own, wf)
		}
	}
	r.queue.add(r.operator.IntakeListed(own, at), arrival)
}

func (h *Host) listIntake(ctx context.Context, r *running, log *slog.Logger) {
	_ = relistBackOff.DelayFunc().Until(ctx, true, true, func(ctx context.Context) (bool, error) {
		err := h.lists.do(ctx, func() error { return h.listIntakeFor(ctx, r) })
		if err != nil && ctx.Err() == nil {
			log.Warn("Cannot list new workflows", "error", err)
		}
		return err == nil, nil
	})
}

// listIntakeFor lists for r. Where lists wait their turn, it serves the other shards that have begun meanwhile too.
func (h *Host) listIntakeFor(ctx context.Context, r *running) error {
	if r.intakeListed.Load() {
		return nil
	}
	served := []*running{r}
	if h.lists != nil {
		served = append(served, h.running()...)
	}
	list, err := h.kube.List(ctx, store.Workflows, h.namespace, metav1.ListOptions{LabelSelector: h.intake().labels})
	if err != nil {
		return err
	}
	for _, r := range served {
		if !r.intakeListed.Swap(true) {
			h.takeIn(r, list.Items, store.VersionOf(list.ResourceVersion))
		}
	}
	return nil
}

func (h *Host) shardOf(wf *store.Object) int { return shard.Of(string(wf.UID), h.options.Shards) }
