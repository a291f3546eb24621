package stages

import (
	"iter"
	"maps"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"

	"oarlock.dev/oarlock/controller/api"
	"oarlock.dev/oarlock/controller/internal/engine"
)

// A Recorder follows one workflow. Its zero value knows nothing, and is ready for [Recorder.Load].
type Recorder struct {
	// These are by node ID, and the workflow itself is "". pods and waits are those of steps that are open: the ones that
	// run a pod, and the others.
	steps, pods, waits map[string]*step
	// slow has the steps whose pods' Events are wanted. Some may have ended.
	slow map[string]bool

	// entries are those of the last Encode, in its order, and unsettled has the steps whose entries may have changed since.
	entries   []*entry
	unsettled map[string]bool
	// lastSize and lastCauses size the next Encode's buffers.
	lastSize, lastCauses int
}

// Load takes a version of the workflow that someone else may have written, with the IDs of its unfinished Pod nodes.
// What the Recorder has seen itself it keeps, unless that is of a node which has since been reset.
func (r *Recorder) Load(wf *api.Workflow, openPods []string, now time.Time) {
	steps := decode(wf)
	for id, s := range r.steps {
		if s.isOf(wf, id) {
			steps[id], s.podName, s.entry = s, "", nil
		}
	}
	slow := map[string]bool{}
	for id := range r.slow {
		if s := r.steps[id]; s != nil && s == steps[id] {
			slow[id] = true
		}
	}
	*r = Recorder{steps: steps, pods: map[string]*step{}, waits: map[string]*step{}, slow: slow, unsettled: map[string]bool{}}
	for id, s := range steps {
		r.unsettle(id, s)
	}
	for _, id := range openPods {
		// A step is closed here, but not in the workflow, if the commit of its end was refused.
		if s := r.openStep(r.pods, id); len(s.sequence) > 0 {
			s.sequence[len(s.sequence)-1].End = time.Time{}
		}
	}
	for id, s := range steps {
		if n := wf.Status.Nodes[id]; s.open() && r.pods[id] == nil {
			r.loadOpen(id, n)
		}
	}
	if wf.Status.Phase == "" && steps[""] == nil {
		r.openStep(r.waits, "").enter(Queued, "", place(wf.CreationTimestamp.Time, now))
	}
}

func (r *Recorder) loadOpen(id string, n *api.Node) {
	if n == nil || !n.Phase.Finished() {
		r.openStep(r.waits, id)
		return
	}
	// A controller that keeps no record has finished the node, so nothing says when the stage ended.
	r.steps[id].dropOpen()
}

// isOf reports whether the stages are those of the node that now has the ID.
func (s *step) isOf(wf *api.Workflow, id string) bool {
	if len(s.sequence) == 0 {
		return false
	}
	if n := wf.Status.Nodes[id]; n != nil {
		return !s.sequence[0].Start.Before(n.StartedAt.Time)
	}
	return id == ""
}

func (r *Recorder) openStep(among map[string]*step, id string) *step {
	if r.steps[id] == nil {
		r.steps[id] = &step{}
	}
	s := r.steps[id]
	among[id] = s
	r.unsettle(id, s)
	return s
}

// Seen is what a look at the pods has found.
type Seen struct {
	// Ended lists the Pod nodes that have finished since the last look, in the order of their IDs.
	Ended []*api.Node
	// Slow lists those whose pods' Events are wanted for [Recorder.Explain], in no order.
	Slow []*api.Node
	// RecheckAt is when to look again if nothing else happens. Zero means never.
	RecheckAt time.Time
}

// SeePods brings the stages of Pod nodes up to date. podNamed returns nil if there is no such pod.
func (r *Recorder) SeePods(wf *api.Workflow, openPods []string, podNamed func(string) *corev1.Pod, now time.Time) (seen Seen) {
	for _, id := range openPods {
		if r.pods[id] == nil {
			r.openStep(r.pods, id)
		}
	}
	for id := range r.slow {
		if r.pods[id] == nil {
			r.seeIfSlow(id, wf.Status.Nodes[id], &seen, now)
		}
	}
	locks := &lockCauses{wf: wf}
	for id, s := range r.pods {
		n := wf.Status.Nodes[id]
		if n == nil {
			delete(r.pods, id)
			delete(r.steps, id)
			continue
		}
		if n.StartedAt.IsZero() {
			continue
		}
		if s.podName == "" {
			s.podName = wf.PodName(n)
		}
		s.follow(locks, n, podNamed(s.podName), now)
		if n.Phase.Finished() {
			delete(r.pods, id)
			seen.Ended = append(seen.Ended, n)
		}
		r.seeIfSlow(id, n, &seen, now)
	}
	slices.SortFunc(seen.Ended, func(a, b *api.Node) int { return strings.Compare(a.ID, b.ID) })
	return seen
}

func (r *Recorder) seeIfSlow(id string, n *api.Node, seen *Seen, now time.Time) {
	s := r.steps[id]
	if s == nil || n == nil || len(s.sequence) == 0 {
		delete(r.slow, id)
		return
	}
	wanted, next := s.wantsEvents(now)
	if wanted {
		r.slow[id], seen.Slow = true, append(seen.Slow, n)
	} else {
		delete(r.slow, id)
	}
	if !next.IsZero() && (seen.RecheckAt.IsZero() || next.Before(seen.RecheckAt)) {
		seen.RecheckAt = next
	}
}

// Ungated takes a pod that has just been let run.
func (r *Recorder) Ungated(p *corev1.Pod, now time.Time) {
	if s := r.pods[p.Annotations[api.AnnotationNodeID]]; s != nil && s.pod == p.UID && s.progress() == 0 {
		s.enter(Scheduling, whyUnscheduled(p, corev1.PodCondition{}), now)
	}
}

// Explain gives a slow node the Events of its pod. p is nil if that is gone.
func (r *Recorder) Explain(nodeID string, p *corev1.Pod, events EventList) {
	if s := r.steps[nodeID]; s != nil && events.Began.After(s.listed) {
		s.explain(p, events.Of(s.pod))
		s.listed = events.Began
		r.unsettle(nodeID, s)
	}
}

// SeeWaits takes all that the engine says the workflow waits on. Any other wait has ended.
func (r *Recorder) SeeWaits(wf *api.Workflow, waits []engine.Wait, now time.Time) {
	over, locks := maps.Clone(r.waits), &lockCauses{wf: wf}
	clear(r.waits)
	for _, wait := range waits {
		n := wf.Status.Nodes[wait.NodeID]
		if r.waits[wait.NodeID] != nil || n == nil && wait.NodeID != "" || n != nil && n.Type.RunsPod() {
			continue
		}
		r.openStep(r.waits, wait.NodeID).wait(locks, n, wait, now)
		delete(over, wait.NodeID)
	}
	for id, s := range over {
		if s.endWait(now); len(s.sequence) == 0 {
			delete(r.steps, id)
		}
	}
}

// ForgetEnded frees the stages of all nodes that have none open, for a caller that will not store them.
func (r *Recorder) ForgetEnded() {
	maps.DeleteFunc(r.steps, func(id string, _ *step) bool { return r.pods[id] == nil && r.waits[id] == nil })
	maps.DeleteFunc(r.unsettled, func(id string, _ bool) bool { return r.steps[id] == nil })
	r.entries = nil
}

// Open yields every stage that has not ended, with its node's ID, in no order. Its kind is as [Stage.Outwardly] gives it.
func (r *Recorder) Open() iter.Seq2[string, Stage] {
	return func(yield func(string, Stage) bool) {
		for _, open := range []map[string]*step{r.pods, r.waits} {
			for id, s := range open {
				if !s.open() {
					continue
				}
				last := s.sequence[len(s.sequence)-1]
				if last.Kind = last.Outwardly(); !yield(id, last) {
					return
				}
			}
		}
	}
}
