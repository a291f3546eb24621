package replay

import (
	"cmp"
	"errors"
	"regexp"
	"slices"

	"oarlock.dev/oarlock/controller/api"
)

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
	maxOrders, minOrders = 16, 4
	maxVariations        = 8
	nodesPerRecord       = 10_000
)

// nearest returns the run that is most like the record.
func (s *subject) nearest() *attempt {
	best := s.attempt(0, 0)
	orders := order(min(nodesPerRecord/(len(s.nodes)+1), maxOrders))
	if slices.ContainsFunc(best.found, func(d difference) bool { return d.steers() }) {
		orders = max(orders, minOrders)
	}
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
