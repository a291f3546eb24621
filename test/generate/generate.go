package generate

import (
	"cmp"
	"encoding/json"
	"math/rand/v2"
	"strconv"
)

const (
	defaultMaxPods = 8
	// maxDepth bounds nesting, which the pod budget alone would not.
	maxDepth = 3
)

// Options widen what is generated. The zero value gives workflows that end by themselves.
type Options struct {
	// MaxPods bounds the pods that one workflow runs; 8 if zero.
	MaxPods int
	// Daemons adds daemon steps.
	Daemons bool
	// Suspends adds suspend steps, of which some wait for a person.
	Suspends bool
}

// Workflow returns, as JSON, the workflow for a seed. It is named random-SEED and has no namespace.
func Workflow(seed uint64, options Options) []byte {
	g := &generator{Options: options, rand: rand.New(rand.NewPCG(seed, 0))}
	budget := cmp.Or(options.MaxPods, defaultMaxPods)

	wf := workflow{APIVersion: "argoproj.io/v1alpha1", Kind: "Workflow"}
	wf.Metadata.Name = "random-" + strconv.FormatUint(seed, 10)
	wf.Spec.Arguments = parametersOf(parameter{Name: "in", Value: g.number()}, parameter{Name: "list", Value: "[4,5]"})
	if budget > 3 && g.chance(25) {
		handler := g.template(1+g.rand.IntN(2), maxDepth-1)
		wf.Spec.OnExit = handler.Name
		budget -= handler.pods
	}
	if budget > 3 && g.chance(10) {
		wf.Spec.Hooks = map[string]hook{"end": {Template: g.pod(1).Name, Expression: g.ending("workflow")}}
		budget--
	}
	if !g.Daemons && g.chance(20) { // A daemon keeps its room under parallelism, so a low limit would block the rest.
		wf.Spec.Parallelism = 1 + g.rand.IntN(2)
	}
	wf.Spec.Entrypoint = g.composite(budget, 1).Name
	wf.Spec.Templates = g.templates

	data, err := json.Marshal(wf)
	if err != nil {
		panic(err) // The schema holds only what JSON can say.
	}
	return data
}

type generator struct {
	Options
	rand      *rand.Rand
	templates []*template
	calls     int
}

func (g *generator) chance(percent int) bool { return g.rand.IntN(100) < percent }

func (g *generator) number() string { return strconv.Itoa(1 + g.rand.IntN(9)) }

func pick[T any](g *generator, from ...T) T { return from[g.rand.IntN(len(from))] }

// ending is a hook's expression. Only final phases are used: whether Running is ever seen depends on timing.
func (g *generator) ending(subject string) string {
	return subject + `.status == "` + pick(g, "Succeeded", "Succeeded", "Failed") + `"`
}

// newTemplate adds a template with the one input that all have, a whole number.
func (g *generator) newTemplate(kind string) *template {
	t := &template{
		Name:   kind + strconv.Itoa(len(g.templates)),
		Inputs: parametersOf(parameter{Name: "in", Default: "1"}),
	}
	g.templates = append(g.templates, t)
	return t
}

func (g *generator) template(budget, depth int) *template {
	if depth < maxDepth && g.chance(min(15*budget, 50)) {
		return g.composite(budget, depth+1)
	}
	return g.pod(budget)
}
