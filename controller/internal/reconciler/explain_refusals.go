package reconciler

import (
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"

	"oarlock.dev/oarlock/controller/api"
	"oarlock.dev/oarlock/controller/internal/engine"
	"oarlock.dev/oarlock/controller/internal/pod"
	"oarlock.dev/oarlock/controller/internal/store"
)

// ExplainRefusals returns a wait for each kind of write that a workflow's Events say is refused,
// and that has not been made since. It leaves out what the given waits say already.
func ExplainRefusals(wf *store.Object, pods []*corev1.Pod, events []corev1.Event, known []engine.Wait, now time.Time) (waits []engine.Wait) {
	events = slices.SortedStableFunc(slices.Values(events), func(a, b corev1.Event) int { return a.LastTimestamp.Compare(b.LastTimestamp.Time) })
	for _, kind := range writeKinds {
		standing := slices.DeleteFunc(slices.Clone(events), func(e corev1.Event) bool {
			return !strings.HasPrefix(e.Message, string(kind)) || !kind.stillOwed(e.Annotations, wf, pods)
		})
		if len(standing) == 0 {
			continue
		}
		last := standing[len(standing)-1]
		_, words, _ := strings.Cut(last.Message, ": ")
		said := kind == ungatePod && slices.ContainsFunc(known, func(w engine.Wait) bool { return strings.Contains(w.Cause, words) })
		// An owner that still met the refusal would have repeated it.
		if !said && now.Sub(last.LastTimestamp.Time) < 2*repeatAfter {
			waits = append(waits, engine.Wait{Kind: engine.WaitAPI, Cause: last.Message, Since: standing[0].LastTimestamp.Time, Until: "the write succeeds; it is tried again"})
		}
	}
	return waits
}

// stillOwed takes the annotations of a refusal's Event.
func (kind write) stillOwed(annotations map[string]string, wf *store.Object, pods []*corev1.Pod) bool {
	if kind == writeWorkflow {
		return annotations[api.AnnotationRefusedVersion] == wf.ResourceVersion
	}
	i := slices.IndexFunc(pods, func(p *corev1.Pod) bool { return string(p.UID) == annotations[api.AnnotationRefusedPod] })
	if i < 0 {
		return false
	}
	switch p := pods[i]; kind {
	case ungatePod:
		return api.Gated(p) && p.DeletionTimestamp == nil
	case stopPod:
		return pod.Live(p) && p.DeletionTimestamp == nil && !pod.Stopped(p)
	case releasePod:
		return !released(p) || finished(&api.Workflow{ObjectMeta: wf.ObjectMeta})
	case deletePod:
		return p.DeletionTimestamp == nil
	}
	return true
}
