package explain

import (
	"cmp"
	"encoding/json"
	"slices"
	"strings"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"

	"oarlock.dev/oarlock/controller/api"
	"oarlock.dev/oarlock/controller/internal/engine"
	"oarlock.dev/oarlock/controller/internal/inspect/lookup"
	"oarlock.dev/oarlock/controller/internal/pod"
	"oarlock.dev/oarlock/controller/internal/stages"
	"oarlock.dev/oarlock/controller/internal/statustext"
	"oarlock.dev/oarlock/controller/internal/store"
)

// A run is a workflow with all that is known of its nodes.
type run struct {
	*lookup.Found
	stages map[string][]stages.Stage
	// These are by the name of a pod.
	pods     map[string]*corev1.Pod
	warnings map[string][]*corev1.Event
	// tree is made only for a workflow in which something has failed.
	tree func() *tree
	// trimmedPods returns the pods as a replica keeps them. The caller must not change them.
	trimmedPods func() []*corev1.Pod
}

func newRun(found *lookup.Found) *run {
	r := &run{
		Found: found, stages: stages.Read(found.Workflow, found.Pods, found.Events),
		pods: map[string]*corev1.Pod{}, warnings: map[string][]*corev1.Event{},
		tree:        sync.OnceValue(func() *tree { return newTree(found.Workflow) }),
		trimmedPods: sync.OnceValue(func() []*corev1.Pod { return trimmed(found.Pods) }),
	}
	for _, p := range found.Pods {
		r.pods[p.Name] = p
	}
	for i := range found.Events {
		e, about := &found.Events[i], found.Events[i].InvolvedObject
		// An Event that names a node is the controller's own, and says what the node does.
		ours := e.Annotations[api.AnnotationNodeID] != ""
		if p := r.pods[about.Name]; e.Type == corev1.EventTypeWarning && !ours && (p == nil || p.UID == about.UID) {
			r.warnings[about.Name] = append(r.warnings[about.Name], e)
		}
	}
	return r
}

// copy returns the workflow decoded anew, for a caller that will edit it.
func (r *run) copy() *store.Document {
	doc := store.Decode(lookup.ObjectOf(r.Found))
	if doc.Workflow.Status.OffloadNodeStatusVersion != "" && len(doc.Workflow.Status.Nodes) == 0 {
		nodes, _ := json.Marshal(r.Workflow.Status.Nodes) // They came from JSON.
		doc.Restore(nodes)
	}
	return doc
}

func trimmed(whole []*corev1.Pod) (pods []*corev1.Pod) {
	for _, p := range whole {
		p = p.DeepCopy()
		pod.Trim(p)
		pods = append(pods, p)
	}
	return pods
}

// pathOf names a node so that it can be told from others of its display name. n is nil for the workflow itself.
func (r *run) pathOf(n *api.Node) string {
	if n == nil {
		return ""
	}
	path := statustext.Path(r.Workflow.Name, n.Name)
	if strings.HasPrefix(path, "(") {
		_, path, _ = strings.Cut(path, ".") // That is an attempt of the entrypoint.
	}
	if path != "" && !strings.HasPrefix(path, "[") {
		return path
	}
	return cmp.Or(n.DisplayName, n.Name)
}

// lastStage returns the zero Stage if a node has none.
func (r *run) lastStage(nodeID string) stages.Stage {
	if all := r.stages[nodeID]; len(all) > 0 {
		return all[len(all)-1]
	}
	return stages.Stage{}
}

// addStage adds to a wait what the node's open stage and its pod's Events say.
func (r *run) addStage(w *Wait) {
	stage, n := r.lastStage(w.NodeID), r.Workflow.Status.Nodes[w.NodeID]
	if stage.Kind == "" || !stage.End.IsZero() || n == nil && w.Kind == string(engine.WaitPod) {
		return
	}
	w.Stage, w.StageSince = string(stage.Outwardly()), stage.Start.Truncate(time.Second)
	if n == nil || w.Kind != string(engine.WaitPod) {
		return
	}
	w.Warning = r.warning(n, stage.Start, w.Cause)
	if reason, message, ok := strings.Cut(stage.Cause, ": "); ok && w.Warning == nil && stage.IsFault() && !statustext.Repeats(w.Cause, message) {
		w.Warning = &Warning{Reason: reason, Message: message}
	}
}

// warning returns the latest Warning Event that a node's pod has had since a time, unless it adds nothing to what is said.
func (r *run) warning(n *api.Node, since time.Time, said string) *Warning {
	pulling := r.lastStage(n.ID).Kind == stages.Pulling
	_, exited := statustext.ParseExit(n.Message)
	events := slices.DeleteFunc(slices.Clone(r.warnings[r.Workflow.PodName(n)]), func(e *corev1.Event) bool {
		if stages.Routine(e) && (!pulling || e.Reason != stages.NoPullSecret) || exited && stages.AboutStart(e) {
			return true
		}
		// A kubelet follows the Event that has a pull's error with some that only say that there was one.
		return stages.LastSeen(e).Before(since.Truncate(time.Second)) || statustext.OnlySaysPullFailed(e.Message)
	})
	if len(events) == 0 {
		return nil
	}
	slices.Reverse(events)
	e := slices.MaxFunc(events, func(a, b *corev1.Event) int { return stages.LastSeen(a).Compare(stages.LastSeen(b)) })
	if statustext.Repeats(said, e.Message) {
		return nil
	}
	return &Warning{Reason: e.Reason, Message: e.Message, LastSeen: stages.LastSeen(e)}
}
