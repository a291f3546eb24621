package plan

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"

	"oarlock.dev/oarlock/controller/internal/language/spec"
)

func TestOrderAndAncestryOfRandomGraphs(t *testing.T) {
	const n = 150 // More than two batches of ancestors.
	for seed := range uint64(5) {
		random := rand.New(rand.NewPCG(seed, 0))
		dag := &spec.DAG{Tasks: make([]spec.Task, n)}
		var before [n][n]bool
		order := random.Perm(n)
		for k, i := range order {
			dag.Tasks[i].Name = fmt.Sprint("t", i)
			for range min(k, random.IntN(3)) {
				needed := order[random.IntN(k)]
				dag.Tasks[i].Dependencies = append(dag.Tasks[i].Dependencies, fmt.Sprint("t", needed))
				for a := range n {
					before[a][i] = before[a][i] || before[a][needed] || a == needed
				}
			}
		}
		g, err := NewGraph(dag)
		if err != nil {
			t.Fatal(err)
		}
		var questions []edge
		for i := range n * n {
			questions = append(questions, edge{i / n, i % n})
		}
		for i, got := range g.areAncestors(questions) {
			q := questions[i]
			if got != before[q.ancestor][q.task] || got && slices.Index(g.Order, q.ancestor) > slices.Index(g.Order, q.task) {
				t.Fatalf("seed %d: %+v is %v, in order %v", seed, q, got, g.Order)
			}
		}
	}
}

func TestTargets(t *testing.T) {
	dag, _ := decode[spec.DAG](toJSON(t, `tasks: [{name: z, depends: a || a.Failed}, {name: a}, {name: m}]`), fieldPath{}, new(faultList))
	g, err := NewGraph(dag)
	if err != nil {
		t.Fatal(err)
	}
	if !slices.Equal(g.Tasks[0].Needs, []int{1}) || !slices.Equal(g.Tasks[1].Dependants, []int{0}) {
		t.Errorf("edges = %+v", g.Tasks)
	}
	for target, want := range map[string][]int{"": {2, 0}, "z  a": {0, 1}, "gone": nil} {
		if got, err := g.Targets(target); !slices.Equal(got, want) || (err != nil) != (want == nil) {
			t.Errorf("%q: got %v, %v", target, got, err)
		}
	}
}
