// Package explain says what a workflow waits on, or why it failed or was slow. It is behind `oarlock why`.
//
// For an unfinished workflow it lets the engine decide as the owner would. The engine names what it waits on, and nothing
// is written. To that it adds what Events tell of its pods and of refused writes, and its places in the queues of its locks.
// A finished one is explained from its nodes and its record, so that its pods may be gone.
//
// It uses the caller's own permissions, and asks no replica.
package explain

import (
	"context"
	"slices"
	"sync"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/client-go/rest"

	"oarlock.dev/oarlock/controller/api"
	"oarlock.dev/oarlock/controller/internal/config"
	"oarlock.dev/oarlock/controller/internal/engine"
	"oarlock.dev/oarlock/controller/internal/inspect/locklist"
	"oarlock.dev/oarlock/controller/internal/inspect/lookup"
	"oarlock.dev/oarlock/controller/internal/migrate/marks"
	"oarlock.dev/oarlock/controller/internal/store"
)

// Workflows explains the named workflow or, with no name, every unfinished one in the namespace. An empty namespace means all.
func Workflows(ctx context.Context, cluster *rest.Config, namespace, name string) ([]Explanation, error) {
	finder, err := lookup.New(cluster, lookup.Options{})
	if err != nil {
		return nil, err
	}
	defer finder.Close()
	all := make([]*lookup.Found, 1)
	if name != "" {
		all[0], err = finder.One(ctx, namespace, name, "")
	} else {
		all, err = finder.Many(ctx, namespace, "", true)
	}
	if err != nil {
		return nil, err
	}
	return Found(ctx, finder, all)
}

// Found explains workflows that a Finder has found.
func Found(ctx context.Context, finder *lookup.Finder, all []*lookup.Found) ([]Explanation, error) {
	explanations := make([]Explanation, len(all))
	if len(all) == 0 {
		return explanations, nil
	}
	// The default settings will do. A started workflow has its own stored in it, and the caller may not be allowed to read Argo's.
	cfg, _, err := config.Parse(nil, config.Settings{})
	if err != nil {
		return nil, err
	}
	kube, namespace, name := lookup.KubeOf(finder), all[0].Workflow.Namespace, ""
	if len(all) == 1 {
		name = all[0].Workflow.Name
	} else if slices.ContainsFunc(all, func(f *lookup.Found) bool { return f.Workflow.Namespace != namespace }) {
		namespace = ""
	}
	events, logs := readRefusalEvents(ctx, kube, namespace, name), logReader{client: kube.Core(), left: maxLogs}
	readLocks := sync.OnceValues(func() (*locklist.Listing, error) { return locklist.Read(ctx, kube, namespace) })
	for i, found := range all {
		r, e := newRun(found), &explanations[i]
		var waits []engine.Wait
		if snapshot := lookup.ObjectOf(found); !found.Archived {
			waits = engineWaits(ctx, kube, r, cfg)
			if refused := refusedWrites(snapshot, r.trimmedPods(), events[snapshot.Key()], waits); len(refused) > 0 {
				waits = slices.Concat(refused, slices.DeleteFunc(waits, func(w engine.Wait) bool { return w.Kind == engine.WaitOwner }))
			}
		}
		*e = explanation(r, waits)
		logs.addLastLines(ctx, r, e.Failures)
		if !locklist.AwaitsPermits(found.Workflow) {
			continue
		}
		// A caller who may read one workflow, and list none, is still told the rest.
		if locks, err := readLocks(); err == nil {
			addPlaces(e.Waits, found.Workflow, locks)
		}
	}
	return explanations, nil
}

// readRefusalEvents returns the Events about refused writes. A caller who may not list Events is still told the rest.
func readRefusalEvents(ctx context.Context, kube *store.Kube, namespace, name string) map[store.Key][]corev1.Event {
	wanted := fields.Set{"reason": api.ReasonWriteRefused, "involvedObject.kind": api.KindWorkflow}
	if name != "" {
		wanted["involvedObject.name"] = name
	}
	list, err := kube.Core().Events(namespace).List(ctx, metav1.ListOptions{FieldSelector: wanted.AsSelector().String()})
	if err != nil {
		return nil
	}
	events := map[store.Key][]corev1.Event{}
	for _, event := range list.Items {
		key := store.Key{Namespace: event.Namespace, Name: event.InvolvedObject.Name, UID: event.InvolvedObject.UID}
		events[key] = append(events[key], event)
	}
	return events
}

func explanation(r *run, waits []engine.Wait) Explanation {
	wf := r.Workflow
	e := Explanation{
		Namespace: wf.Namespace, Name: wf.Name, UID: string(wf.UID), Phase: wf.Status.Phase, Message: wf.Status.Message,
		Shard: wf.Labels[api.LabelShard], LastWriter: wf.Annotations[api.AnnotationReplica], Waits: []Wait{},
		InstanceID: wf.Labels[api.LabelInstanceID], Archived: r.Archived, Created: wf.CreationTimestamp.Time, Finished: wf.Status.FinishedAt.Time,
	}
	e.lastChange = lastChange(wf)
	if r.Damage != nil {
		e.Unread = r.Damage.Error()
	}
	e.Failures, e.PassedOver = failures(r)
	if wf.Status.Phase.Finished() {
		e.Delays, e.Retry = delays(r, e.Failures), retry(r, e.Failures)
	}
	if cause := marks.Waiting(&wf.ObjectMeta); cause != "" {
		e.Waits = append(e.Waits, Wait{Kind: "move", Cause: cause, Since: wf.CreationTimestamp.Time, Until: "one of the controllers is given it"})
		return e
	}
	for _, wait := range waits {
		w := Wait{NodeID: wait.NodeID, Kind: string(wait.Kind), Cause: wait.Cause, Since: wait.Since, Until: wait.Until}
		if node := wf.Status.Nodes[wait.NodeID]; node != nil {
			w.Node, w.pending, w.pod = node.DisplayName, node.Phase == api.Pending, wf.PodName(node)
		}
		r.addStage(&w)
		e.Waits = append(e.Waits, w)
	}
	if len(waits) == 0 && !wf.Status.Phase.Finished() {
		w := Wait{Kind: string(engine.WaitOwner), Cause: ownersMove.Cause, Until: ownersMove.Until}
		if wf.Status.Phase == "" {
			w.Cause, w.Since = "no replica has taken it up yet", wf.CreationTimestamp.Time
		}
		e.Waits = append(e.Waits, w)
	}
	return e
}

func addPlaces(waits []Wait, wf *api.Workflow, locks *locklist.Listing) {
	for i, w := range waits {
		// A workflow whose nodes are in the database may be waiting for locks too, and its annotation tells.
		if w.Kind == string(engine.WaitLock) || w.Kind == string(engine.WaitOffloaded) {
			waits[i].Locks = locks.Places(wf, w.NodeID)
		}
		if waits[i].deadlocked() {
			waits[i].Until = "someone ends the deadlock"
		}
	}
}
