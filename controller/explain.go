package controller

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
	"oarlock.dev/oarlock/controller/internal/reconciler"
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
	// Kind is pod, timer, person, slot, lock, api, owner or offloaded.
	Kind  string    `json:"kind"`
	Cause string    `json:"cause"`
	Since time.Time `json:"since,omitzero"`
	// Until says what would end the wait.
	Until string `json:"until"`
	// Locks says, of a wait for locks, who holds them and where the workflow stands in their queues.
	Locks []Place `json:"locks,omitempty"`
}

// Place is where a workflow stands in the queue of one lock.
type Place struct {
	Lock string `json:"lock"`
	// Holders names the first few of those that hold its Held permits.
	Holders []string `json:"holders"`
	Held    int      `json:"held"`
	// Place counts from 1, among the Waiting workflows.
	Place   int `json:"place"`
	Waiting int `json:"waiting"`
	// Partial says that there may be more of both, in namespaces or installations that were not read.
	Partial bool `json:"partial,omitempty"`
}

// Explain returns what the named workflow waits on or, with no name, what every unfinished
// one in the namespace does. An empty namespace means all. It only reads, with the caller's
// own rights, and asks no replica: so it also answers when none is running.
func Explain(ctx context.Context, cluster *rest.Config, namespace, name string) ([]Explanation, error) {
	kube, err := store.NewCommandKube(cluster)
	if err != nil {
		return nil, err
	}
	workflows, err := workflowsToExplain(ctx, kube, namespace, name)
	if err != nil {
		return nil, err
	}
	pods, err := podsToExplain(ctx, kube, namespace, name)
	if err != nil {
		return nil, fmt.Errorf("listing pods: %w", err)
	}
	// A started workflow has its defaults stored in it, and Argo's ConfigMap may not be the caller's to read.
	cfg, _, err := config.Parse(nil, config.Settings{})
	if err != nil {
		return nil, err
	}
	events := refusalEvents(ctx, kube, namespace, name)
	explanations := make([]Explanation, len(workflows))
	locks := sync.OnceValues(func() (*survey, error) { return surveyLocks(ctx, kube, namespace) })
	for i, snapshot := range workflows {
		wf, waits := reconciler.Explain(ctx, kube, snapshot, pods[snapshot.Key()], cfg, time.Now())
		refusals := reconciler.ExplainRefusals(snapshot, pods[snapshot.Key()], events[snapshot.Key()], waits, time.Now())
		explanations[i] = explanation(wf, append(refusals, waits...))
		if !awaitsPermits(wf) {
			continue
		}
		// A caller who may read one workflow, and list none, is still told the rest.
		if s, err := locks(); err == nil {
			s.addPlaces(wf, explanations[i].Waits)
		}
	}
	return explanations, nil
}

func workflowsToExplain(ctx context.Context, kube *store.Kube, namespace, name string) ([]*store.Object, error) {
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

func podsToExplain(ctx context.Context, kube *store.Kube, namespace, name string) (map[store.Key][]*corev1.Pod, error) {
	selector := api.LabelShard + "," + api.LabelWorkflow
	if name != "" {
		selector += "=" + name
	}
	list, err := kube.Core().Pods(namespace).List(ctx, metav1.ListOptions{LabelSelector: selector})
	if err != nil {
		return nil, err
	}
	pods := map[store.Key][]*corev1.Pod{}
	for i := range list.Items {
		key := reconciler.WorkflowOf(&list.Items[i])
		pods[key] = append(pods[key], &list.Items[i])
	}
	return pods, nil
}

// refusalEvents returns the Events about refused writes. A caller who may not list Events is still told the rest.
func refusalEvents(ctx context.Context, kube *store.Kube, namespace, name string) map[store.Key][]corev1.Event {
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
	for _, wait := range waits {
		w := Wait{NodeID: wait.NodeID, Kind: string(wait.Kind), Cause: wait.Cause, Since: wait.Since, Until: wait.Until}
		if node := wf.Status.Nodes[wait.NodeID]; node != nil {
			w.Node = node.DisplayName
		}
		e.Waits = append(e.Waits, w)
	}
	if len(waits) == 0 && !wf.Status.Phase.Finished() {
		w := Wait{Kind: string(engine.WaitOwner), Cause: "its next move is its owner's", Until: "the replica that owns its shard looks at it"}
		if wf.Status.Phase == "" {
			w.Cause, w.Since = "no replica has taken it up yet", wf.CreationTimestamp.Time
		}
		e.Waits = append(e.Waits, w)
	}
	return e
}
