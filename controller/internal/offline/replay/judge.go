package replay

import (
	"cmp"
	"errors"
	"regexp"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"

	"oarlock.dev/oarlock/controller/api"
	"oarlock.dev/oarlock/controller/internal/config"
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

// An attempt is a run that has been played, with the differences that no other causes.
type attempt struct {
	*run
	err   error
	found []difference
	// listed has the explanation of each, or "". unexplained counts those that have none.
	listed      []string
	unexplained int
}

func (s *subject) attempt(o order, variation int) *attempt {
	a := &attempt{run: &run{subject: s, order: o, variation: variation}}
	if a.err = a.play(); a.err != nil && !errors.Is(a.err, errDiverged) {
		return a
	}
	a.err = nil
	a.found = causes(a.compare(), s.record, a.workflow.Workflow)
	a.found = slices.DeleteFunc(a.found, func(d difference) bool { return s.shutdown != "" && !s.precedesShutdown(&d) })
	if len(a.found) == 0 {
		return a
	}
	evidence := a.evidence()
	for _, d := range a.found {
		if a.listed = append(a.listed, evidence.explain(&d)); a.listed[len(a.listed)-1] == "" {
			a.unexplained++
		}
	}
	return a
}

// byArgo reports whether the record is Argo's, and not Oarlock's own.
func (s *subject) byArgo() bool { return s.record.Annotations[api.AnnotationFence] == "" }

// precedesShutdown reports whether a difference lies in what had ended before a client shut the workflow down.
func (s *subject) precedesShutdown(d *difference) bool {
	n := d.recorded
	return n != nil && !n.FinishedAt.IsZero() && n.FinishedAt.Time.Before(s.shutDownAt) && !endedByController(n)
}

// Limits on the runs of one record. A large one gets fewer.
const (
	maxOrders, minOrders = 40, 4
	maxVariations        = 8
	nodesPerRecord       = 10_000
)

// nearest returns the run that is most like the record.
func (s *subject) nearest() *attempt {
	best := s.attempt(0, 0)
	orders := order(min(max(nodesPerRecord/(len(s.nodes)+1), minOrders), maxOrders))
	mayBeOrder := func(d difference) bool { return d.aspect != inPod }
	for o := order(1); o < orders && best.err == nil && best.objects.missing == nil && slices.ContainsFunc(best.found, mayBeOrder); o++ {
		if o >= minOrders && (best.unexplained == 0 || best.unrecorded > maxUnrecorded) {
			break
		}
		if a := s.attempt(o, 0); a.err == nil && cmp.Or(a.unexplained-best.unexplained, len(a.found)-len(best.found)) < 0 {
			best = a
		}
	}
	return best
}

// undecided reports, for each of an attempt's differences, whether it changes with what the record does not fix.
func (a *attempt) undecided() []bool {
	type key struct{ node, what, is string }
	keyOf := func(d *difference) key {
		return key{d.node().Name, string(d.aspect) + d.field, *cmp.Or(d.is, new("\x00"))}
	}
	changes := make([]bool, len(a.found))
	variations := 1
	if a.usesRandomValues() {
		variations = maxVariations
	}
	for variation := 1; variation <= variations && a.unexplained > 0; variation++ {
		other := &run{subject: a.subject, order: a.order, variation: variation}
		if err := other.play(); err != nil && !errors.Is(err, errDiverged) {
			continue
		}
		stays := map[key]bool{}
		for _, d := range other.compare() {
			stays[keyOf(&d)] = true
		}
		for i := range a.found {
			changes[i] = changes[i] || !stays[keyOf(&a.found[i])]
		}
	}
	return changes
}

var randomFunction = regexp.MustCompile(`\bsprig\.(rand[A-Z]|uuidv4|shuffle)`)

func (s *subject) usesRandomValues() bool {
	for _, t := range s.templates {
		if randomFunction.Match(t.encode()) {
			return true
		}
	}
	return randomFunction.Match(s.spec)
}

// Judge replays a record. present are the templates and ConfigMaps that exist now, for what the record has not kept.
func Judge(r records.Record, cfg *config.Config, present runner.Objects) Verdict {
	v := Verdict{Namespace: r.Workflow.Namespace, Name: r.Workflow.Name}
	s, err := newSubject(r, cfg, present)
	if err != nil {
		v.NotJudged = []string{err.Error()}
		return v
	}
	a := s.nearest()
	if a.err != nil {
		v.Differences = []Difference{{Cause: "the replay could not be finished", Replayed: new(a.err.Error())}}
		return v
	}
	if a.objects.missing != nil && (len(a.found) > 0 || len(s.nodes) == 0) {
		v.NotJudged = []string{a.objects.whatIsMissing()}
		return v
	}
	v.Pods = len(a.podsToCompare())
	if s.shutdown != "" {
		v.NotJudged = append(v.NotJudged, "a client stopped or terminated it, so only what had ended by then is compared")
	}
	// Oarlock's random values follow from the UID. Argo's could only be the same by chance.
	if s.usesRandomValues() && s.byArgo() {
		v.NotJudged = append(v.NotJudged, "it uses random values")
	}
	for i, undecided := range a.undecided() {
		d := &a.found[i]
		cause := strings.TrimSpace(string(d.aspect) + " " + d.field)
		if undecided && a.listed[i] == "" {
			v.NotJudged = append(v.NotJudged, cmp.Or(d.node().Template(), "the workflow")+": "+cause+
				" depends on a time, an address, a random value or a ConfigMap that is not recorded")
			continue
		}
		v.Differences = append(v.Differences, Difference{
			Node: d.node().Name, Template: d.node().Template(), Cause: cause, Recorded: d.was, Replayed: d.is, Listed: a.listed[i],
		})
	}
	slices.Sort(v.NotJudged)
	v.NotJudged = slices.Compact(v.NotJudged)
	return v
}
