package replay

import (
	"cmp"
	"errors"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"

	"oarlock.dev/oarlock/controller/api"
	"oarlock.dev/oarlock/controller/internal/config"
	"oarlock.dev/oarlock/controller/internal/engine"
	"oarlock.dev/oarlock/controller/internal/offline/records"
	"oarlock.dev/oarlock/controller/internal/offline/runner"
	"oarlock.dev/oarlock/controller/internal/statustext"
)

// A Verdict is what a replay says of one workflow. It has come out as recorded only if both lists are empty.
type Verdict struct {
	Namespace   string       `json:"namespace"`
	Name        string       `json:"name"`
	Differences []Difference `json:"differences,omitempty"`
	// NotJudged says what the record could not decide.
	NotJudged []string `json:"notJudged,omitempty"`
	// Pods is how many pods were compared.
	Pods int `json:"pods"`
}

// A Difference is one thing that Oarlock would have done otherwise. Those that follow from it are left out.
type Difference struct {
	// Node and Template are empty if it concerns the workflow as a whole.
	Node     string `json:"node,omitempty"`
	Template string `json:"template,omitempty"`
	// Cause says what differs, as in "input parameter size".
	Cause string `json:"cause"`
	// Recorded and Replayed are nil where there is no value.
	Recorded *string `json:"recorded"`
	Replayed *string `json:"replayed"`
	// Listed is the deliberate difference from Argo that explains it, in the words of the manual, or empty.
	Listed string `json:"listed,omitempty"`
}

// A subject is one record, with all that its runs share.
type subject struct {
	*original
	cfg     *config.Config
	present runner.Objects
	windows map[string]window
	// pods are the record's, by the ID of their node.
	pods       map[string]*corev1.Pod
	shutDownAt time.Time
}

// newSubject returns why a record cannot be replayed at all, if it cannot.
func newSubject(r records.Record, cfg *config.Config, present runner.Objects) (*subject, error) {
	status := &r.Workflow.Status
	switch {
	case r.Damage != nil:
		return nil, errors.New("it cannot be read: " + r.Damage.Error())
	case !status.Phase.Completed():
		return nil, errors.New("it has not finished")
	case status.OffloadNodeStatusVersion != "" && len(status.Nodes) == 0:
		return nil, errors.New("its nodes are offloaded to a database, and were not read")
	}
	if own := rawSpecOf(r.Workflow.Spec); len(status.Nodes) == 0 && own["templates"] == nil && own["workflowTemplateRef"] == nil {
		return nil, errors.New("it has neither templates nor nodes, as in a list that shows only summaries")
	}
	s := &subject{original: originalOf(r.Workflow), cfg: replaySettings(cfg, r.Workflow), present: present, pods: map[string]*corev1.Pod{}}
	if how := s.wasRerun(); how != "" {
		return nil, errors.New(how)
	}
	s.windows, s.shutDownAt = s.windowsOf(), status.FinishedAt.Time
	for _, n := range s.nodes {
		if statustext.SaysShutDown(n.Message) || s.shutdown != "" && endedByController(n) {
			s.shutDownAt = slices.MinFunc([]time.Time{s.shutDownAt, n.FinishedAt.Time}, time.Time.Compare)
		}
	}
	for _, p := range r.Pods {
		s.pods[p.Annotations[api.AnnotationNodeID]] = p
	}
	return s, nil
}

// Judge replays a record. present are the templates and ConfigMaps that exist now, for what the record has not kept.
func Judge(r records.Record, cfg *config.Config, present runner.Objects) Verdict {
	v := Verdict{Namespace: r.Workflow.Namespace, Name: r.Workflow.Name}
	a, err := replay(r, cfg, present)
	switch {
	case err != nil:
		v.NotJudged = []string{err.Error()}
	case a.err != nil:
		v.Differences = []Difference{{Cause: "the replay could not be finished", Replayed: new(a.err.Error())}}
	default:
		a.report(&v)
	}
	return v
}

// replay returns the run that is nearest to a record, or why none can say anything of it.
func replay(r records.Record, cfg *config.Config, present runner.Objects) (*attempt, error) {
	s, err := newSubject(r, cfg, present)
	if err != nil {
		return nil, err
	}
	a := s.nearest()
	if missing := a.objects.missing; missing != nil && (len(a.found) > 0 || len(s.nodes) == 0) {
		return nil, errors.New("it reads " + missing[0] + ", which is neither in its record nor at hand")
	}
	if a.unexplained > 0 && s.failedInSetUp() {
		return nil, errors.New("its cluster refused or lacked something, such as a pod, a lock or a PVC, and a replay cannot ask again")
	}
	if a.unexplained > 0 && a.timedOutInALongQueue() {
		return nil, errors.New("it ran out of time while many steps waited for a lock, and a replay cannot tell which of them had nodes by then")
	}
	return a, nil
}

// timedOutInALongQueue reports whether a loop may have had items without nodes when its time ran out. How many depends
// on its lock's limit and on other workflows, and the record has neither.
func (r *run) timedOutInALongQueue() bool {
	waiters := 0
	for _, n := range r.nodes {
		if t := r.written().templateOf(n, 0); t != nil && t.Synchronization.Asks() && statustext.SaysOutOfTime(n.Message) {
			waiters++
		}
	}
	return !r.byArgo() && waiters >= engine.MinQueued
}

func (s *subject) failedInSetUp() bool {
	for _, n := range s.nodes {
		if n.Phase.Unsuccessful() && !hadPod(n) && statustext.BlamesSetUp(n.Message) {
			return true
		}
	}
	return statustext.BlamesSetUp(s.record.Status.Message)
}

// report sorts an attempt's differences into those that stand, and those that the record cannot decide.
func (a *attempt) report(v *Verdict) {
	v.Pods = len(a.podsToCompare())
	if a.shutdown != "" {
		v.NotJudged = append(v.NotJudged, "a client stopped or terminated it, so only what had ended by then is compared")
	}
	// Oarlock's random values follow from the UID. Argo's could only be the same by chance.
	if a.usesRandomValues() && a.byArgo() {
		v.NotJudged = append(v.NotJudged, "it uses random values")
	}
	for i, undecided := range a.undecided() {
		d := &a.found[i]
		cause := strings.TrimSpace(string(d.aspect) + " " + d.field)
		switch {
		case a.listed[i] == "" && undecided:
			v.NotJudged = append(v.NotJudged, cmp.Or(d.node().Template(), "the workflow")+": "+cause+
				" depends on what is not recorded, such as a time, a random value or a ConfigMap")
		case a.changedByAdmission(d):
			v.NotJudged = append(v.NotJudged, cause+" was changed after Argo had set it, as a webhook does")
		default:
			v.Differences = append(v.Differences, Difference{
				Node: d.node().Name, Template: d.node().Template(), Cause: cause, Recorded: d.was, Replayed: d.is, Listed: a.listed[i],
			})
		}
	}
	slices.Sort(v.NotJudged)
	v.NotJudged = slices.Compact(v.NotJudged)
}
