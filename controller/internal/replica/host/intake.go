package host

import (
	"context"
	"slices"
	"strconv"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"

	"oarlock.dev/oarlock/controller/api"
	"oarlock.dev/oarlock/controller/internal/replica/informer"
	"oarlock.dev/oarlock/controller/internal/replica/queue"
	"oarlock.dev/oarlock/controller/internal/store"
)

// intake has the informers that see the objects of every shard. It passes each object to its shard
// if this replica has a term of it, and drops it otherwise.
type intake struct {
	source informer.Source
	active activeShards
	// lists bounds the lists of the shards that are starting.
	lists informer.ListLimit
}

// selector matches the unfinished workflows that have no valid shard label yet, and that no CronWorkflow is holding back.
func (in *intake) selector() string {
	return in.source.Selector(unfinished, "!"+api.LabelHeld, notInShardsBelow(len(in.active)))
}

func notInShardsBelow(count int) string {
	labels := make([]string, count)
	for i := range labels {
		labels[i] = strconv.Itoa(i)
	}
	return api.LabelShard + " notin (" + strings.Join(labels, ",") + ")"
}

// workflows follows new workflows. The first commit gives one its shard label, and the shard's own informer follows it from then on.
func (in *intake) workflows() informer.Informer[*store.Object] {
	i := in.source.Objects(store.Workflows, in.selector())
	i.OnUpdate = func(wf *store.Object) {
		if s := in.active.get(in.active.shardOf(wf.Key())); s != nil {
			s.queue.Add(s.reconciler.WorkflowSeen(wf), queue.Medium)
		}
	}
	i.OnDelete = func(wf *store.Object) {
		if s := in.active.get(in.active.shardOf(wf.Key())); s != nil {
			s.wake(s.reconciler.WorkflowLeft(wf))
		}
	}
	i.OnList = func(all []*store.Object, at store.Version) {
		for _, s := range in.active.all() {
			in.passList(s, all, at)
		}
	}
	return i.Only(in.source.Runs)
}

// passList gives a shard its part of a list of new workflows.
func (in *intake) passList(s *activeShard, all []*store.Object, at store.Version) {
	own := slices.DeleteFunc(slices.Clone(all), func(wf *store.Object) bool { return in.active.shardOf(wf.Key()) != s.term.Shard })
	s.queue.Add(s.reconciler.IntakeListed(own, at), queue.Medium)
}

// catchUp lists the new workflows for a shard whose term has just begun, since the informer dropped that shard's until then.
func (in *intake) catchUp(ctx context.Context, s *activeShard) {
	informer.Backoff.Retry(ctx, func() bool {
		err := in.lists.Do(ctx, func() error { return in.listFor(ctx, s) })
		if err != nil && ctx.Err() == nil {
			s.supervisor.Log.Warn("Cannot list new workflows", "error", err)
		}
		return err == nil
	})
}

// listFor makes the list for catchUp. Where lists are limited, it also serves every other shard whose term began before it.
func (in *intake) listFor(ctx context.Context, s *activeShard) error {
	if s.intakeListed.Load() {
		return nil
	}
	served := []*activeShard{s}
	if in.lists != nil {
		served = append(served, in.active.all()...)
	}
	list, err := in.source.Kube.List(ctx, store.Workflows, in.source.Namespace, metav1.ListOptions{LabelSelector: in.selector()})
	if err != nil {
		return err
	}
	list.Items = slices.DeleteFunc(list.Items, func(wf *store.Object) bool { return !in.source.Runs(wf) })
	for _, s := range served {
		if s.intakeListed.CompareAndSwap(false, true) {
			in.passList(s, list.Items, store.VersionOf(list.ResourceVersion))
		}
	}
	return nil
}

// taskResults tells a shard that a pod has written a report. Only metadata is watched, and the reconciler reads the report itself.
func (in *intake) taskResults() informer.Informer[*store.Object] {
	i := in.source.Metadata(store.TaskResults, api.LabelShard)
	i.OnUpdate = func(result *store.Object) {
		number, err := strconv.Atoi(result.Labels[api.LabelShard])
		if s := in.active.get(number); err == nil && s != nil {
			s.wake(s.reconciler.ReportSeen(result))
		}
	}
	// Only a step's progress depends on this watch, and the next report makes up for a missed one. So nothing is listed.
	i.List = func(ctx context.Context, _ metav1.ListOptions) (runtime.Object, error) {
		now, err := in.source.Kube.CurrentVersion(ctx, store.TaskResults, in.source.Namespace)
		return &store.ObjectList{ListMeta: metav1.ListMeta{ResourceVersion: now}}, err
	}
	i.OnDelete = func(*store.Object) {}
	i.OnList = func([]*store.Object, store.Version) {}
	return i
}
