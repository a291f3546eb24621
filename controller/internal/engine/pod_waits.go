package engine

import (
	"cmp"
	"slices"
	"strings"

	"oarlock.dev/oarlock/controller/api"
)

// listPodWaits says what each open pod is waited for.
func (p *pass) listPodWaits() {
	open := p.graph.OpenPods()
	p.out.Waits = slices.Grow(p.out.Waits, len(open))
	for _, id := range open {
		n := p.graph.Get(id)
		if n.Daemoned || n.AwaitsLock() {
			continue
		}
		phase, message := n.Phase, n.Message
		if outcome := p.current(n); outcome != nil {
			phase, message = outcome.Phase, outcome.Message
		}
		w := Wait{NodeID: id, Kind: WaitPod, Cause: "its pod is running", Since: n.StartedAt.Time, Until: "the pod ends"}
		switch {
		case n.Stopping():
			w.Cause, w.Since, w.Until = "its pod is being stopped", n.FinishedAt.Time, "the pod has stored its log and artifacts"
		case n.AwaitsPod():
			w.Cause, w.Until = n.Message, "the pod is created"
		case phase == api.Pending:
			w.Cause, w.Until = cmp.Or(message, "its pod is pending"), "the pod starts"
		}
		p.wait(w)
		if p.cause == "" && n.Phase == api.Pending && lasting(n.Message) {
			p.explain(n.DisplayName + ": " + n.Message)
		}
	}
}

// lasting reports whether a pending node's message is one that a healthy pod never shows.
func lasting(message string) bool {
	reason, _, _ := strings.Cut(message, ":")
	return message != "" && message != queued && reason != "ContainerCreating" && reason != "PodInitializing"
}
