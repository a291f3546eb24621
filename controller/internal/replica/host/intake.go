package host

import (
	"context"
	"slices"
	"strconv"
	"strings"
	"sync"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/watch"

	"oarlock.dev/oarlock/controller/api"
	"oarlock.dev/oarlock/controller/internal/replica/informer"
	"oarlock.dev/oarlock/controller/internal/replica/queue"
	"oarlock.dev/oarlock/controller/internal/store"
	"oarlock.dev/oarlock/shard"
)

// intake follows the new workflows, which have no shard label yet, and passes each to its shard.
//
// If the API server can select by the hash of a UID, each shard watches its own. If not, the replica has one watch of all,
// and drops the events of other replicas' shards before it decodes them.
type intake struct {
	source  informer.Source
	active  activeShards
	sharded bool
	// lists bounds the lists of the shards that are starting.
	lists informer.ListLimit
	// catchUps allows one list of the new workflows at a time. Each makes the API server look through every workflow.
	catchUps informer.ListLimit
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

// start begins the watch that the shards share, if they need one.
func (in *intake) start(ctx context.Context, group *sync.WaitGroup) {
	if !in.sharded {
		in.informer(in.active.all, func(number int) bool { return in.active.get(number) != nil }).Start(ctx, group)
	}
}

// startShard begins to pass on the new workflows of a shard whose term has just begun.
func (in *intake) startShard(ctx context.Context, group *sync.WaitGroup, s *activeShard) {
	if !in.sharded {
		group.Go(func() { in.catchUp(ctx, s) })
		return
	}
	i := in.informer(func() []*activeShard { return []*activeShard{s} }, func(number int) bool { return number == s.term.Shard })
	i.Shards, i.Limit = store.ShardSelector(s.term.Shard, len(in.active)), in.lists
	i.Start(ctx, group)
}

// informer follows the new workflows of the shards that it serves. The first commit gives a workflow its shard label,
// and the shard's own informer follows it from then on.
func (in *intake) informer(served func() []*activeShard, serves func(number int) bool) informer.Informer[*store.Object] {
	i := in.source.Objects(store.Workflows, in.selector())
	i.Watch = func(ctx context.Context, options metav1.ListOptions) (watch.Interface, error) {
		wanted := func(uid string) bool { return serves(shard.Of(uid, len(in.active))) }
		return in.source.Kube.WatchSome(ctx, store.Workflows, in.source.Namespace, options, wanted)
	}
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
		for _, s := range served() {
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
		err := in.catchUps.Do(ctx, func() error {
			return in.lists.Do(ctx, func() error { return in.listFor(ctx, s) })
		})
		if err != nil && ctx.Err() == nil {
			s.supervisor.Log.Warn("Cannot list new workflows", "error", err)
		}
		return err == nil
	})
}

// listFor makes the list for catchUp. It also serves every other shard whose term began before it.
func (in *intake) listFor(ctx context.Context, s *activeShard) error {
	if s.intakeListed.Load() {
		return nil
	}
	served := append(in.active.all(), s)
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
