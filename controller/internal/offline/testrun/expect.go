package testrun

import (
	"cmp"
	"fmt"
	"iter"
	"maps"
	"reflect"
	"slices"
	"strings"
	"time"

	"oarlock.dev/oarlock/controller/api"
	"oarlock.dev/oarlock/controller/internal/offline/runner"
	"oarlock.dev/oarlock/controller/internal/offline/testspec"
)

const expect = root + ".expect"

// outcomes yields all that a test expects of workflows, with its path.
func outcomes(t *testspec.Spec) iter.Seq2[testspec.Path, *testspec.Outcome] {
	return func(yield func(testspec.Path, *testspec.Outcome) bool) {
		more := yield(expect, &t.Expect.Outcome)
		for i := 0; more && i < len(t.Expect.Workflows); i++ {
			more = yield(expect.Field("workflows").Index(i), &t.Expect.Workflows[i])
		}
	}
}

// check compares a trial that has run to its end with what its test expects.
func (tr *trial) check() (problems testspec.Problems) {
	c := tr.cluster
	if tr.actions.done < len(tr.Actions) {
		problems.Add(tr.actions.path(), "the point for this %s never came%s", tr.Actions[tr.actions.done].Do, tr.actions.whyNever(c))
	}
	tr.mocks.checkUsed(c.Steps, &problems)
	for i, w := range c.Workflows {
		j := judge{cluster: c, history: tr.history, w: w, problems: &problems}
		if len(c.Workflows) > 1 {
			j.subject = "workflow " + w.Name + ": "
		}
		all := tr.Expect.Outcome
		if i < len(tr.Expect.Workflows) && tr.Expect.Workflows[i].Phase != "" {
			all.Phase = ""
		} else {
			all.Phase = cmp.Or(all.Phase, api.Succeeded)
		}
		j.outcome(expect, &all)
		if i < len(tr.Expect.Workflows) {
			j.outcome(expect.Field("workflows").Index(i), &tr.Expect.Workflows[i])
		}
	}
	if len(c.Workflows) == 0 && !reflect.DeepEqual(tr.Expect.Outcome, testspec.Outcome{NeverRan: tr.Expect.NeverRan}) {
		problems.Add(expect, "it says how a workflow is to come out, and none has started")
	}
	if len(c.Workflows) < len(tr.Expect.Workflows) {
		problems.Add(expect.Field("workflows"), "expected %d workflows, got %d", len(tr.Expect.Workflows), len(c.Workflows))
	}
	tr.checkSchedule(&problems)
	for _, name := range slices.Sorted(maps.Keys(tr.Expect.PeakParallelism)) {
		if want, got := tr.Expect.PeakParallelism[name], tr.history.peak(name); got != want {
			problems.Add(expect.Field("peakParallelism").Key(name), "expected %d, got %d", want, got)
		}
	}
	return problems
}

func (tr *trial) checkSchedule(problems *testspec.Problems) {
	var got []time.Time
	want, at, why := tr.Expect.Schedule, expect.Field("schedule"), "runs allows no more"
	for _, s := range tr.schedules {
		if got = append(got, s.started...); len(s.started) < s.runs {
			if why = s.whyNoMore(); want == nil {
				problems.Add(root, "the CronWorkflow starts %d of %d workflows: %s", len(s.started), s.runs, why)
			}
		}
	}
	slices.SortFunc(got, time.Time.Compare)
	for i := 0; want != nil && i < max(len(want), len(got)); i++ {
		switch {
		case i == len(got):
			problems.Add(at.Index(i), "expected %s, but the CronWorkflow starts no more workflows: %s", want[i].Format(time.RFC3339), why)
		case i == len(want):
			problems.Add(at, "expected no more runs, got one at %s", got[i].Format(time.RFC3339))
		case !got[i].Equal(want[i].Time):
			_, offset := want[i].Zone()
			problems.Add(at.Index(i), "expected %s, got %s", want[i].Format(time.RFC3339), got[i].In(time.FixedZone("", offset)).Format(time.RFC3339))
		default:
			continue
		}
		return
	}
}

// A judge compares one workflow, or one node of it, with what is expected.
type judge struct {
	cluster  *runner.Cluster
	history  *history
	w        *runner.Workflow
	problems *testspec.Problems
	// subject starts each problem, where the path alone does not say whom it is about.
	subject string
}

// maxProblems keeps a wrong fan-out from filling the screen.
const maxProblems = 50

func (j judge) fail(at testspec.Path, format string, args ...any) {
	if len(*j.problems) < maxProblems {
		j.problems.Add(at, "%s%s", j.subject, fmt.Sprintf(format, args...))
	}
}

func (j judge) outcome(at testspec.Path, o *testspec.Outcome) {
	wf := j.w.Workflow
	whole := &api.Node{Phase: wf.Status.Phase, Message: wf.Status.Message, FinishedAt: wf.Status.FinishedAt, Outputs: &api.Outputs{}}
	if entry := wf.Status.Nodes[wf.Name]; entry != nil {
		whole.Outputs.Parameters = outputsOf(entry).Parameters
	}
	whole.Outputs.Parameters = slices.Concat(whole.Outputs.Parameters, cmp.Or(wf.Status.Outputs, &api.Outputs{}).Parameters)
	if o.Phase != "" && o.Phase != whole.Phase {
		j.fail(at.Field("phase"), "expected %s, got %s%s", o.Phase, whole.Phase, j.cause())
	}
	j.state(at, &o.State, whole, wf.Status.StartedAt.Time)
	j.parameters(at.Field("outputs"), o.Outputs, whole.Outputs.Parameters)

	for _, name := range slices.Sorted(maps.Keys(o.Nodes)) {
		want, at := o.Nodes[name], at.Field("nodes").Key(name)
		for _, n := range j.find(at, name) {
			j.about(n, name).course(at, &want.State, n)
			// The node of a looped task has only a phase, a message and times.
			for _, item := range withItems(wf, n) {
				j.about(item, name).work(at, &want.NodeFields, item)
			}
		}
	}
	for i := 1; i < len(o.Order); i++ {
		j.order(at.Field("order").Index(i), string(o.Order[i-1]), string(o.Order[i]))
	}
	for _, name := range slices.Sorted(maps.Keys(o.Counts)) {
		if got := j.history.count(j.w, name); got != o.Counts[name] {
			j.fail(at.Field("counts").Key(name), "expected %d, got %d", o.Counts[name], got)
		}
	}
	for i, name := range o.NeverRan {
		if got := j.history.count(j.w, string(name)); got > 0 {
			j.fail(at.Field("neverRan").Index(i), "expected %s never to run, but its count is %d", name, got)
		}
	}
}

// cause says why a workflow has not succeeded: what it waits on for ever, or the first thing that failed in it.
func (j judge) cause() string {
	wf := j.w.Workflow
	if !j.w.Finished() {
		var waits []string
		for _, wait := range j.w.Waits()[:min(len(j.w.Waits()), 3)] {
			if n := wf.Status.Nodes[wait.NodeID]; n != nil {
				wait.Cause = n.DisplayName + ": " + wait.Cause
			}
			waits = append(waits, wait.Cause)
		}
		return ", and it waits for ever: " + strings.Join(waits, "; ")
	}
	if !wf.Status.Phase.Unsuccessful() {
		return ""
	}
	// The innermost of the last to fail is the likeliest cause, since an earlier failure may have been retried or excused.
	failed := keep(sortedNodes(wf), func(n *api.Node) bool { return n.Phase.Unsuccessful() })
	inner := map[string]bool{}
	for _, n := range failed {
		inner[n.BoundaryID] = true
	}
	failed = keep(failed, func(n *api.Node) bool {
		return !inner[n.ID] && n.Type != api.TypeRetry && n.Type != api.TypeTaskGroup && n.Type != api.TypeContainer
	})
	if len(failed) == 0 {
		return ": " + wf.Status.Message
	}
	last := slices.MaxFunc(failed, func(a, b *api.Node) int { return a.FinishedAt.Compare(b.FinishedAt.Time) })
	return ": " + last.DisplayName + ": " + last.Message
}

// find reports a name that no node has.
func (j judge) find(at testspec.Path, name string) []*api.Node {
	nodes := find(j.w.Workflow, name)
	if len(nodes) == 0 {
		j.fail(at, "%s", noNode(j.w.Workflow, name))
	}
	return nodes
}

// about returns a judge that names a node, unless the test's name for it does.
func (j judge) about(n *api.Node, name string) judge {
	if path := pathOf(j.w.Workflow, n); path != name {
		j.subject += path + ": "
	}
	return j
}

func (j judge) order(at testspec.Path, first, second string) {
	ran := func(name string) []*api.Node {
		all := j.find(at, name)
		nodes := keep(all, func(n *api.Node) bool { return n.Type != api.TypeSkipped })
		if len(all) > 0 && len(nodes) == 0 {
			j.fail(at, "expected %s to run, but it is %s", name, all[0].Phase)
		}
		return nodes
	}
	before, after := ran(first), ran(second)
	if len(before) == 0 {
		return
	}
	endOf := func(n *api.Node) time.Time { return cmp.Or(n.FinishedAt.Time, j.cluster.Now.Add(time.Second)) }
	last := slices.MaxFunc(before, func(a, b *api.Node) int { return endOf(a).Compare(endOf(b)) })
	for _, n := range after {
		if start := j.history.startOf(j.w, n); start.Before(endOf(last)) {
			j.fail(at, "expected %s to start once %s had ended, but it started %s before that", n.DisplayName, last.DisplayName, endOf(last).Sub(start))
			return
		}
	}
}
