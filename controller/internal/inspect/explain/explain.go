// Package explain says what a workflow waits on. It is behind `oarlock why`.
//
// It reads the workflow and its pods, and lets the engine decide as the owner would. The engine names what it waits on,
// and nothing is written. To that it adds the refused writes that Events tell of, and the workflow's places in the queues
// of its locks. It uses the caller's own permissions, and asks no replica.
package explain

import (
	"context"
	"fmt"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/client-go/rest"

	"oarlock.dev/oarlock/controller/api"
	"oarlock.dev/oarlock/controller/internal/config"
	"oarlock.dev/oarlock/controller/internal/engine"
	"oarlock.dev/oarlock/controller/internal/inspect/locklist"
	"oarlock.dev/oarlock/controller/internal/migrate/marks"
	"oarlock.dev/oarlock/controller/internal/store"
)

// Explanation says what one workflow waits on.
type Explanation struct {
	Namespace string    `json:"namespace"`
	Name      string    `json:"name"`
	UID       string    `json:"uid"`
	Phase     api.Phase `json:"phase"`
	Message   string    `json:"message,omitempty"`
	// Shard is the workflow's shard label, and LastWriter the replica that last wrote it.
	// Both are empty until an owner has taken it in.
	Shard      string `json:"shard,omitempty"`
	LastWriter string `json:"lastWriter,omitempty"`
	// Waits is empty only for a finished workflow. That too may wait, for a write that is refused.
	Waits []Wait `json:"waits"`
}

// Wait is one thing that a workflow waits on.
type Wait struct {
	// Node is the display name of the node that waits, or empty for the whole workflow.
	Node   string `json:"node,omitempty"`
	NodeID string `json:"nodeID,omitempty"`
	// Kind is pod, timer, person, slot, lock, api, owner, offloaded or move.
	Kind  string    `json:"kind"`
	Cause string    `json:"cause"`
	Since time.Time `json:"since,omitzero"`
	// Until says what would end the wait.
	Until string `json:"until"`
	// Locks says, of a wait for locks, who holds them and where the workflow stands in their queues.
	Locks []locklist.Place `json:"locks,omitempty"`
}

// Workflows explains the named workflow or, with no name, every unfinished one in the namespace. An empty namespace means all.
func Workflows(ctx context.Context, cluster *rest.Config, namespace, name string) ([]Explanation, error) {
	kube, err := store.NewCommandKube(cluster)
	if err != nil {
		return nil, err
	}
	workflows, err := readWorkflows(ctx, kube, namespace, name)
	if err != nil {
		return nil, err
	}
	pods, err := locklist.Pods(ctx, kube, namespace, name)
	if err != nil {
		return nil, fmt.Errorf("listing pods: %w", err)
	}
	// The default settings will do. A started workflow has its own stored in it, and the caller may not be allowed to read Argo's.
	cfg, _, err := config.Parse(nil, config.Settings{})
	if err != nil {
		return nil, err
	}
	events := readRefusalEvents(ctx, kube, namespace, name)
	explanations := make([]Explanation, len(workflows))
	readLocks := sync.OnceValues(func() (*locklist.Listing, error) { return locklist.Read(ctx, kube, namespace) })
	for i, snapshot := range workflows {
		wf, own := store.Decode(snapshot).Workflow, pods[snapshot.Key()]
		waits := engineWaits(ctx, kube, snapshot, wf, own, cfg)
		refused := refusedWrites(snapshot, own, events[snapshot.Key()], waits)
		explanations[i] = explanation(wf, append(refused, waits...))
		if !locklist.AwaitsPermits(wf) {
			continue
		}
		// A caller who may read one workflow, and list none, is still told the rest.
		if locks, err := readLocks(); err == nil {
			addPlaces(explanations[i].Waits, wf, locks)
		}
	}
	return explanations, nil
}

func readWorkflows(ctx context.Context, kube *store.Kube, namespace, name string) ([]*store.Object, error) {
	if name != "" {
		wf, err := kube.Get(ctx, store.Workflows, namespace, name)
		return []*store.Object{wf}, err
	}
	list, err := kube.List(ctx, store.Workflows, namespace, metav1.ListOptions{LabelSelector: api.LabelCompleted + "!=true"})
	if err != nil {
		return nil, err
	}
	return list.Items, nil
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

func explanation(wf *api.Workflow, waits []engine.Wait) Explanation {
	e := Explanation{
		Namespace: wf.Namespace, Name: wf.Name, UID: string(wf.UID), Phase: wf.Status.Phase, Message: wf.Status.Message,
		Shard: wf.Labels[api.LabelShard], LastWriter: wf.Annotations[api.AnnotationReplica], Waits: []Wait{},
	}
	if cause := marks.Waiting(&wf.ObjectMeta); cause != "" {
		e.Waits = append(e.Waits, Wait{Kind: "move", Cause: cause, Since: wf.CreationTimestamp.Time, Until: "one of the controllers is given it"})
		return e
	}
	for _, wait := range waits {
		w := Wait{NodeID: wait.NodeID, Kind: string(wait.Kind), Cause: wait.Cause, Since: wait.Since, Until: wait.Until}
		if node := wf.Status.Nodes[wait.NodeID]; node != nil {
			w.Node = node.DisplayName
		}
		e.Waits = append(e.Waits, w)
	}
	if len(waits) == 0 && !wf.Status.Phase.Finished() {
		w := Wait{Kind: string(engine.WaitOwner), Until: "the replica that owns its shard looks at it"}
		w.Cause = "its next move is its owner's"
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
	}
}
