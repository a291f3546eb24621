package stages

import (
	"encoding/json"
	"time"

	corev1 "k8s.io/api/core/v1"

	"oarlock.dev/oarlock/controller/api"
	"oarlock.dev/oarlock/controller/internal/engine"
	"oarlock.dev/oarlock/controller/internal/statustext"
)

// Read returns the stages of a workflow's nodes by ID, and its own under "". To the stored record it adds what its pods
// and their Events tell, which for a workflow that Argo ran is all there is. A node of which nothing is known is left out.
func Read(wf *api.Workflow, pods []*corev1.Pod, events []corev1.Event) map[string][]Stage {
	steps, podOf, eventsOf := decode(wf), map[string]*corev1.Pod{}, map[string][]corev1.Event{}
	for _, p := range pods {
		podOf[p.Name] = p
	}
	for _, e := range events {
		if about := e.InvolvedObject; about.Kind == "Pod" && (podOf[about.Name] == nil || podOf[about.Name].UID == about.UID) {
			eventsOf[about.Name] = append(eventsOf[about.Name], e)
		}
	}
	all, locks := map[string][]Stage{}, &lockCauses{wf: wf}
	for id, n := range wf.Status.Nodes {
		s := steps[id]
		if s == nil {
			s = &step{}
		}
		switch {
		case n == nil || n.StartedAt.IsZero():
		case n.Type.RunsPod():
			name := wf.PodName(n)
			s.readPod(locks, n, podOf[name], eventsOf[name])
		default:
			s.readWaits(locks, n)
		}
		if len(s.sequence) > 0 {
			all[id] = s.sequence
		}
	}
	if own := readOwnWaits(wf, steps[""]); len(own) > 0 {
		all[""] = own
	}
	return all
}

func (s *step) readPod(locks *lockCauses, n *api.Node, p *corev1.Pod, events []corev1.Event) {
	switch {
	case len(s.sequence) > 0 && !s.open() && n.Phase.Finished():
	case p != nil || n.Phase == api.Pending && n.HostNodeName == "":
		s.follow(locks, n, p, time.Time{})
	case len(s.sequence) == 0 && n.Phase.Finished():
		s.readEvents(n, events)
	case n.Phase != api.Pending:
		s.dropOpen()
	}
	s.explain(p, events)
}

// readEvents makes the stages of a finished step from the Events that have outlived its pod, if they go back to its scheduling.
func (s *step) readEvents(n *api.Node, events []corev1.Event) {
	var scheduled, started time.Time
	for i := range events {
		switch e := &events[i]; {
		case FirstSeen(e).Before(n.StartedAt.Time):
		case e.Reason == "Scheduled":
			scheduled = FirstSeen(e)
		case e.Reason == "Started" && e.InvolvedObject.FieldPath == "spec.containers{main}":
			started = FirstSeen(e)
		}
	}
	// A step that has an exit code has started, though a kubelet sends only so many Events of one pod.
	if _, exited := statustext.ParseExit(n.Message); scheduled.IsZero() || started.IsZero() && (exited || n.Phase == api.Succeeded) {
		return
	}
	s.enter(Scheduling, "", n.StartedAt.Time)
	s.enter(Starting, "", scheduled)
	if !started.IsZero() {
		s.enter(Running, "", started)
	}
	s.end(n.FinishedAt.Time)
}

// dropOpen forgets a stage that is known to have ended, though not when.
func (s *sequence) dropOpen() {
	if s.open() {
		*s = (*s)[:len(*s)-1]
	}
}

func (s *step) readWaits(locks *lockCauses, n *api.Node) {
	switch {
	case len(s.sequence) == 0 && n.Type == api.TypeSuspend:
		s.sequence = sequence{{Kind: Suspended, Start: n.StartedAt.Time, End: n.FinishedAt.Time}}
	case len(s.sequence) == 0 && n.AwaitsLock():
		s.enter(Lock, locks.of(n.Message), n.StartedAt.Time)
	case n.Phase.Finished():
		s.dropOpen()
	}
}

// readOwnWaits returns the waits of the workflow as a whole. s is nil if none is stored.
func readOwnWaits(wf *api.Workflow, s *step) sequence {
	status, created := &wf.Status, wf.CreationTimestamp.Time
	if s != nil {
		if status.Phase.Finished() {
			s.dropOpen()
		}
		return s.sequence
	}
	s = &step{}
	switch {
	case len(status.Nodes) == 0 && !status.Phase.Finished():
		wait := engine.Wait{Cause: status.Message}
		var spec struct{ Suspend bool }
		if statustext.WaitingForLock.Is(status.Message) {
			wait.Kind = engine.WaitLock
		} else if json.Unmarshal(wf.Spec, &spec) == nil && spec.Suspend {
			wait.Kind = engine.WaitPerson
		}
		s.wait(&lockCauses{wf: wf}, nil, wait, created)
	case wf.Annotations[api.AnnotationTimeline] == "" && status.StartedAt.Sub(created) > lasting && !retried(wf):
		s.sequence = sequence{{Kind: Queued, Start: created, End: status.StartedAt.Time}}
	}
	return s.sequence
}

// retried reports whether a workflow's start is known to be that of a later run than its first.
func retried(wf *api.Workflow) bool {
	for _, n := range wf.Status.Nodes {
		if n != nil && !n.StartedAt.IsZero() && n.StartedAt.Before(&wf.Status.StartedAt) {
			return true
		}
	}
	return false
}
