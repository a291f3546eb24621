package generate

import (
	"slices"
	"strings"
)

// maxCalls bounds the steps or tasks of one template, since suspend steps spend no budget.
const maxCalls = 12

// composite makes a steps or DAG template that runs at most budget pods.
func (g *generator) composite(budget, depth int) *template {
	attempts := 1
	if budget > 3 && g.chance(10) {
		attempts = 2
	}
	fill, kind := g.steps, "steps"
	if g.chance(50) {
		fill, kind = g.dag, "dag"
	}
	t := g.newTemplate(kind)
	sources := fill(t, budget/attempts, depth)
	if attempts > 1 {
		t.RetryStrategy = g.retries(attempts - 1)
		t.pods *= attempts
	}
	if !g.Daemons && g.chance(20) {
		t.Parallelism = 1 + g.rand.IntN(2)
	}
	if numbers := numbersOf(sources); len(numbers) > 0 && g.chance(50) {
		t.Outputs = parametersOf(parameter{Name: "out", ValueFrom: &valueFrom{Parameter: pick(g, numbers...)}})
	}
	return t
}

// wantsMore reports whether a template that has some calls gets another.
func (g *generator) wantsMore(t *template, calls, budget, depth int) bool {
	return calls == 0 || calls < maxCalls && t.pods < budget && (depth == 1 || g.chance(60))
}

func (t *template) include(c *call) {
	t.pods += c.pods
	t.mayFail = t.mayFail || c.mayFail()
}

// steps fills t with groups of steps, and returns those that have outputs if t succeeds.
func (g *generator) steps(t *template, budget, depth int) []*call {
	var earlier scope
	var group []*call
	closeGroup := func() {
		t.Steps = append(t.Steps, group)
		for _, c := range group {
			earlier.ended = append(earlier.ended, c)
			if c.When == "" && (c.ContinueOn == nil || !c.mayFail()) {
				earlier.succeeded = append(earlier.succeeded, c)
			}
		}
		group = nil
	}
	for calls := 0; g.wantsMore(t, calls, budget, depth); calls++ {
		if len(group) > 0 && g.chance(65) {
			closeGroup()
		}
		c := g.call("steps", earlier, budget-t.pods, depth)
		g.excuse(c)
		group = append(group, c)
		t.include(c)
	}
	closeGroup()
	return earlier.succeeded
}

// dag fills t with tasks, and returns those that have outputs however the others end.
func (g *generator) dag(t *template, budget, depth int) []*call {
	t.DAG = &dag{}
	usesDepends := g.chance(60) // One DAG cannot mix depends with dependencies or continueOn.
	var certain []*call
	for g.wantsMore(t, len(t.DAG.Tasks), budget, depth) {
		upstream := g.upstream(t.DAG.Tasks)
		depends, strict := g.depends(upstream)
		earlier := scope{ended: upstream}
		for _, u := range upstream {
			if (strict || !usesDepends) && u.When == "" && (u.ContinueOn == nil || !u.mayFail()) {
				earlier.succeeded = append(earlier.succeeded, u)
			}
		}
		c := g.call("tasks", earlier, budget-t.pods, depth)
		if usesDepends {
			c.Depends = depends
		} else {
			for _, u := range upstream {
				c.Dependencies = append(c.Dependencies, u.Name)
			}
			g.excuse(c)
		}
		if len(upstream) == 0 && c.When == "" && !c.mayFail() {
			certain = append(certain, c)
		}
		t.DAG.Tasks = append(t.DAG.Tasks, c)
		t.include(c)
	}
	return certain
}

// upstream picks up to two of the tasks.
func (g *generator) upstream(tasks []*call) []*call {
	var picked []*call
	for len(picked) < min(2, len(tasks)) && g.chance(70-35*len(picked)) {
		if c := pick(g, tasks...); !slices.Contains(picked, c) {
			picked = append(picked, c)
		}
	}
	return picked
}

// depends writes a condition on the tasks. It is strict if it holds only when none of them failed or was omitted.
func (g *generator) depends(upstream []*call) (condition string, strict bool) {
	strict = g.chance(50)
	if strict {
		names := make([]string, len(upstream))
		for i, u := range upstream {
			names[i] = u.Name
		}
		return strings.Join(names, " && "), true
	}
	terms := make([]string, len(upstream))
	for i, u := range upstream {
		forms := []string{"@", "@.Succeeded", "(@.Succeeded || @.Failed)", "(@ || @.Omitted)", "!@.Skipped"}
		if u.mayFail() {
			forms = append(forms, "@.Failed", "@.Failed", "(@.Failed || @.Errored)")
		}
		if u.items > 0 {
			forms = append(forms, "@.AnySucceeded", "@.AllFailed")
		}
		terms[i] = strings.ReplaceAll(pick(g, forms...), "@", u.Name)
	}
	return strings.Join(terms, pick(g, " && ", " || ")), false
}

// excuse may allow the steps after a call to run even if the call fails.
func (g *generator) excuse(c *call) {
	if c.mayFail() && g.chance(60) {
		c.ContinueOn = &continueOn{Failed: true, Error: g.chance(30)}
	}
}
