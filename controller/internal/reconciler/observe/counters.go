package observe

import (
	"bytes"
	"encoding/json"
	"regexp"
	"strconv"
	"time"

	corev1 "k8s.io/api/core/v1"

	"oarlock.dev/oarlock/controller/api"
	"oarlock.dev/oarlock/controller/internal/language/spec"
	"oarlock.dev/oarlock/controller/internal/observe/metrics"
	"oarlock.dev/oarlock/controller/internal/reconciler/fence"
	"oarlock.dev/oarlock/controller/internal/statustext"
	"oarlock.dev/oarlock/telemetry"
)

// recentlyStarted is Argo's line between a pod that is missing and one that may only be late.
const recentlyStarted = 10 * time.Second

// hasEnded is about the workflow itself if nodeID is empty.
func hasEnded(wf *api.Workflow, nodeID string) bool {
	n := wf.Status.Nodes[nodeID]
	return nodeID == "" && fence.Finished(wf) || n != nil && n.Phase.Finished()
}

// countPhase counts a workflow that has left the phase before.
func countPhase(wf *api.Workflow, before api.Phase, now time.Time) {
	entered := []api.Phase{wf.Status.Phase}
	// A workflow that ran and ended within one commit was never stored as Running.
	if wf.Status.Phase.Finished() && before != api.Running && len(wf.Status.Nodes) > 0 {
		entered = []api.Phase{api.Running, wf.Status.Phase}
	}
	for _, phase := range entered {
		metrics.WorkflowPhases.Inc(string(phase), wf.Namespace)
	}
	var part struct {
		Ref *spec.WorkflowTemplateRef `json:"workflowTemplateRef"`
	}
	// The search spares most workflows a second decoding of their spec.
	if !bytes.Contains(wf.Spec, []byte(`"workflowTemplateRef"`)) || json.Unmarshal(wf.Spec, &part) != nil || part.Ref == nil {
		return
	}
	name, cluster := telemetry.Clip(part.Ref.Name), strconv.FormatBool(part.Ref.ClusterScope)
	if before == "" {
		entered = append(entered, "New")
	}
	for _, phase := range entered {
		metrics.TemplatePhases.Inc(name, wf.Namespace, cluster, string(phase))
	}
	if wf.Status.Phase.Finished() {
		metrics.TemplateRuntime.Observe(now.Sub(wf.Status.StartedAt.Time), name, wf.Namespace, cluster)
	}
}

// podChange is a node with a pod, in two stored versions. before is nil if the node has just got its pod.
type podChange struct{ before, after *api.Node }

// podChanges brings withPods up to date with a stored workflow, and returns what has changed.
func (w *Workflow) podChanges(wf *api.Workflow, openPods []string) (changes []podChange) {
	for id, before := range w.withPods {
		n := wf.Status.Nodes[id]
		if n != nil && n != before {
			changes = append(changes, podChange{before, n})
		}
		w.withPods[id] = n
		if n == nil || n.Phase.Finished() || n.AwaitsPod() {
			delete(w.withPods, id)
		}
	}
	for _, id := range openPods {
		if n := wf.Status.Nodes[id]; w.withPods[id] == nil && !n.AwaitsPod() {
			if w.withPods == nil {
				w.withPods = map[string]*api.Node{}
			}
			w.withPods[id] = n
			changes = append(changes, podChange{after: n})
		}
	}
	if len(w.withPods) == 0 {
		w.withPods = nil // A map never shrinks.
	}
	return changes
}

func (w *Workflow) countPod(wf *api.Workflow, change podChange) {
	before, n := change.before, change.after
	if before == nil {
		metrics.PodPhases.Inc(string(api.Pending), wf.Namespace)
		before = &api.Node{Phase: api.Pending, FailedPodRestarts: n.FailedPodRestarts}
	}
	switch {
	case n.Phase.Finished():
		w.current.podEnded = true
		// A short step is never stored as Running.
		if before.Phase == api.Pending && (n.Phase == api.Succeeded || n.Outputs != nil && n.Outputs.ExitCode != nil) {
			metrics.PodPhases.Inc(string(api.Running), wf.Namespace)
		}
		metrics.PodPhases.Inc(string(n.Phase), wf.Namespace)
		if n.Phase == api.Error && w.current.pods.Gone[wf.PodName(n)] {
			// A client may have written any phase. This metric has no namespace to charge for new series, so it gets only two.
			phase := api.Pending
			if before.Phase == api.Running {
				phase = api.Running
			}
			metrics.PodsMissing.Inc(string(phase), strconv.FormatBool(w.current.now.Sub(n.StartedAt.Time) <= recentlyStarted))
		}
	case n.FailedPodRestarts > before.FailedPodRestarts:
		var status corev1.PodStatus
		if p := w.current.pods.ByName[wf.PodName(n)]; p != nil {
			status = p.Status
		}
		metrics.PodRestarts.Inc(firstGroup(leadingReason, status.Reason), firstGroup(nodeCondition, status.Message), wf.Namespace)
	case n.Phase != before.Phase && !n.AwaitsPod():
		metrics.PodPhases.Inc(string(n.Phase), wf.Namespace)
	case n.Phase == api.Pending && !n.Stopping():
		if reason := statustext.NewPendingReason(before.Message, n.Message); reason != "" {
			metrics.PodsPending.Inc(reason, wf.Namespace)
		}
	}
}

// Kubernetes' reasons are single words. Nothing else in a pod's status may become a label.
var (
	leadingReason = regexp.MustCompile(`^([A-Z][A-Za-z]{0,63})(?::|$)`)
	nodeCondition = regexp.MustCompile(`\[([A-Z][A-Za-z]{0,63})\]`)
)

func firstGroup(pattern *regexp.Regexp, text string) string {
	if match := pattern.FindStringSubmatch(text); match != nil {
		return match[1]
	}
	return ""
}
