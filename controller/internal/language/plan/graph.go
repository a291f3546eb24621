package plan

import (
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"

	"oarlock.dev/oarlock/controller/internal/language/expr"
	"oarlock.dev/oarlock/controller/internal/language/spec"
)

// maxCycleShown bounds the tasks named in the message about a cycle.
const maxCycleShown = 20

// Graph holds the dependencies of a DAG. It has no cycle, and refers to tasks by their index in spec.DAG.Tasks.
type Graph struct {
	Tasks []GraphTask
	// Order puts each task after all that it needs.
	Order []int
	Index map[string]int
}

// GraphTask is one task's edges.
type GraphTask struct {
	Name string
	// Needs are the tasks that it depends on, in the order written. Dependants are the tasks that depend on it, in the
	// order of the DAG. Neither list has repeats.
	Needs, Dependants []int
	// Depends is nil unless the task uses `depends`.
	Depends *expr.Depends
}

// NewGraph returns the graph of a DAG whose tags are expanded.
func NewGraph(dag *spec.DAG) (*Graph, error) {
	var r faultList
	if g := buildGraph(dag, newPath("dag.tasks"), &r); g != nil {
		return g, nil
	}
	return nil, r.faults
}

// Targets returns the tasks that an expanded dag.target names. If it names none, Targets returns the tasks that nothing
// depends on, sorted by name.
func (g *Graph) Targets(target string) ([]int, error) {
	var targets []int
	for name := range strings.FieldsSeq(target) {
		i, ok := g.Index[name]
		if !ok {
			return nil, fmt.Errorf("target '%s' is not defined%s", clip(name), hint(name, maps.Keys(g.Index)))
		}
		targets = append(targets, i)
	}
	if len(targets) > 0 {
		return targets, nil
	}
	for i, task := range g.Tasks {
		if len(task.Dependants) == 0 {
			targets = append(targets, i)
		}
	}
	slices.SortFunc(targets, func(a, b int) int { return strings.Compare(g.Tasks[a].Name, g.Tasks[b].Name) })
	return targets, nil
}

func hasFixedShape(dag *spec.DAG) bool {
	for i := range dag.Tasks {
		if task := &dag.Tasks[i]; hasTag(task.Name) || hasTag(task.Depends) || slices.ContainsFunc(task.Dependencies, hasTag) {
			return false
		}
	}
	return true
}

// buildGraph returns the graph of a DAG, or nil if it has added a fault to r that leaves the DAG without one.
func buildGraph(dag *spec.DAG, at fieldPath, r *faultList) *Graph {
	b := newGraphBuilder(len(dag.Tasks), func(i int) string { return dag.Tasks[i].Name }, at, r)
	for i := range dag.Tasks {
		switch task := &dag.Tasks[i]; {
		case task.Depends != "":
			b.depend(dag, i, task.Depends, at.index(i).field("depends"))
		case slices.ContainsFunc(task.Dependencies, b.isCondition):
			// Argo joins the entries into a `depends`, so one that is a condition works.
			at := at.index(i).field("dependencies")
			r.add(r.lenient(), at, "an entry is not just a task's name; use depends for a condition")
			b.depend(dag, i, "("+strings.Join(task.Dependencies, ") && (")+")", at)
		default:
			b.needAll(i, task.Dependencies)
		}
	}
	return b.finish()
}

// dependsTerm matches what Argo's validation takes for a task, or a task's result, in a `depends`.
var dependsTerm = regexp.MustCompile(`[a-zA-Z0-9][-a-zA-Z0-9]*(?:\.[a-zA-Z]+)?`)

// depend adds the edges of a task's `depends`.
func (b *graphBuilder) depend(dag *spec.DAG, i int, text string, at fieldPath) {
	depends, err := expr.ParseDepends(text)
	if err != nil {
		b.failed = true
		b.faults.include(Fault{Source: at.source, Path: at.String(), Cause: clip(err.Error()), late: b.namesOnlyTasks(text)})
		return
	}
	b.Tasks[i].Depends = depends
	lastBare := map[string]int{}
	for n, term := range depends.Terms() {
		if term.Result == expr.Bare {
			lastBare[term.Task] = n
		}
	}
	for n, term := range depends.Terms() {
		needed, ok := b.need(i, term.Task, at)
		if !ok || term.Result != expr.AnySucceeded && term.Result != expr.AllFailed || dag.Tasks[needed].Loops() {
			continue
		}
		const message = "dependency '%s' uses an items-based condition such as .AnySucceeded or .AllFailed but does not contain any items"
		if lastBare[term.Task] > n {
			// Argo forgets the condition when it meets the bare name.
			b.faults.add(b.faults.lenient(), at, message, term.Task)
		} else {
			b.fail(at, message, term.Task)
		}
	}
}

// namesOnlyTasks reports whether each word of a text is a task or a task's result, which is all that Argo validates.
func (b *graphBuilder) namesOnlyTasks(text string) bool {
	return !slices.ContainsFunc(dependsTerm.FindAllString(text, -1), func(word string) bool {
		name, _, _ := strings.Cut(word, ".")
		_, defined := b.Index[name]
		_, err := expr.ParseDepends(word)
		return !defined || err != nil
	})
}

// isCondition reports whether an entry of `dependencies` names tasks, and is more than one name.
func (b *graphBuilder) isCondition(entry string) bool {
	_, isTask := b.Index[entry]
	return !isTask && dependsTerm.MatchString(entry) && !strings.Contains(entry, ".") && b.namesOnlyTasks(entry)
}

// graphBuilder builds the graph of a DAG's tasks, or of a containerSet's containers.
type graphBuilder struct {
	Graph
	at     fieldPath
	faults *faultList
	failed bool
}

func newGraphBuilder(n int, name func(int) string, at fieldPath, r *faultList) *graphBuilder {
	b := &graphBuilder{Graph: Graph{Tasks: make([]GraphTask, n), Index: make(map[string]int, n)}, at: at, faults: r}
	for i := range n {
		b.Tasks[i].Name = name(i)
		if _, taken := b.Index[name(i)]; !taken {
			b.Index[name(i)] = i
		} else if name(i) != "" {
			b.fail(at.index(i).field("name"), "name '%s' is not unique", name(i))
		}
	}
	return b
}

func (b *graphBuilder) fail(at fieldPath, format string, args ...any) {
	b.failed = true
	b.faults.add(Invalid, at, format, args...)
}

func (b *graphBuilder) needAll(i int, names []string) {
	for j, name := range names {
		b.need(i, name, b.at.index(i).field("dependencies").index(j))
	}
}

// need adds an edge. All of one task's must be added before the next task's.
func (b *graphBuilder) need(i int, name string, at fieldPath) (needed int, ok bool) {
	needed, ok = b.Index[name]
	if !ok {
		b.failed = true
		if !b.faults.full(Invalid) {
			b.fail(at, "dependency '%s' not defined%s", name, hint(name, maps.Keys(b.Index)))
		}
		return 0, false
	}
	if known := b.Tasks[needed].Dependants; len(known) == 0 || known[len(known)-1] != i {
		b.Tasks[needed].Dependants = append(b.Tasks[needed].Dependants, i)
		b.Tasks[i].Needs = append(b.Tasks[i].Needs, needed)
	}
	return needed, true
}

// finish sorts the graph topologically. It returns nil if there was any fault.
func (b *graphBuilder) finish() *Graph {
	waiting := make([]int, len(b.Tasks))
	b.Order = make([]int, 0, len(b.Tasks))
	for i, task := range b.Tasks {
		waiting[i] = len(task.Needs)
		if waiting[i] == 0 {
			b.Order = append(b.Order, i)
		}
	}
	for next := 0; next < len(b.Order); next++ {
		for _, i := range b.Tasks[b.Order[next]].Dependants {
			waiting[i]--
			if waiting[i] == 0 {
				b.Order = append(b.Order, i)
			}
		}
	}
	if len(b.Order) < len(b.Tasks) {
		b.failOnCycle(waiting)
	}
	if b.failed {
		return nil
	}
	return &b.Graph
}

// failOnCycle finds a cycle and records it. Each task that still waits needs another that does, so it follows those
// until one repeats.
func (b *graphBuilder) failOnCycle(waiting []int) {
	var trail []int
	seen := map[int]bool{}
	i := slices.IndexFunc(waiting, func(n int) bool { return n > 0 })
	for !seen[i] {
		seen[i] = true
		trail = append(trail, i)
		needs := b.Tasks[i].Needs
		i = needs[slices.IndexFunc(needs, func(j int) bool { return waiting[j] > 0 })]
	}
	trail = trail[slices.Index(trail, i):]
	var names []string
	for _, j := range trail[:min(len(trail), maxCycleShown)] {
		names = append(names, clip(b.Tasks[j].Name))
	}
	if len(trail) > maxCycleShown {
		names = append(names, fmt.Sprintf("(%d more)", len(trail)-maxCycleShown))
	}
	b.fail(b.at.index(i), "dependency cycle detected: %s", ownText(strings.Join(append(names, names[0]), "->")))
}

// edge asks whether one task comes before another.
type edge struct{ ancestor, task int }

// areAncestors answers many such questions at once. It takes the ancestors in batches of 64, gives each one a bit, and
// passes the bits down the graph in one walk for each batch. So it needs no table of all pairs of tasks.
func (g *Graph) areAncestors(questions []edge) []bool {
	const batchSize = 64
	var ancestors []int
	number := map[int]int{}
	var batches [][]int
	for q, e := range questions {
		if _, ok := number[e.ancestor]; !ok {
			if len(ancestors)%batchSize == 0 {
				batches = append(batches, nil)
			}
			number[e.ancestor] = len(ancestors)
			ancestors = append(ancestors, e.ancestor)
		}
		batch := number[e.ancestor] / batchSize
		batches[batch] = append(batches[batch], q)
	}

	answers := make([]bool, len(questions))
	reaches := make([]uint64, len(g.Tasks))
	for b, batch := range batches {
		clear(reaches)
		for bit, i := range ancestors[b*batchSize : min((b+1)*batchSize, len(ancestors))] {
			reaches[i] = 1 << bit
		}
		for _, i := range g.Order {
			for _, needed := range g.Tasks[i].Needs {
				reaches[i] |= reaches[needed]
			}
		}
		for _, q := range batch {
			e := questions[q]
			answers[q] = e.ancestor != e.task && reaches[e.task]>>(number[e.ancestor]%batchSize)&1 == 1
		}
	}
	return answers
}
