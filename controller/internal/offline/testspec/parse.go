package testspec

import (
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/validation"

	"oarlock.dev/oarlock/controller/api"
	"oarlock.dev/oarlock/controller/internal/language/plan"
	"oarlock.dev/oarlock/internal/argoversion"
)

// MaxWorkflows bounds the workflows of one test.
const MaxWorkflows = 1000

// A Path names a field of a test, as in spec.steps[0].template.
type Path string

// Field returns the path of a field.
func (p Path) Field(name string) Path { return p + "." + Path(name) }

// Index returns the path of a list's item.
func (p Path) Index(i int) Path { return p + Path("["+strconv.Itoa(i)+"]") }

// Key returns the path of a map's entry.
func (p Path) Key(key string) Path {
	if key == "" || strings.ContainsAny(key, `.[]" `) {
		return p + Path("["+strconv.Quote(key)+"]")
	}
	return p.Field(key)
}

// A Problem is something wrong at a field of a test.
type Problem struct {
	Path  Path
	Cause string
}

// Problems are all that was found.
type Problems []Problem

// Add appends a problem.
func (ps *Problems) Add(at Path, format string, args ...any) {
	*ps = append(*ps, Problem{at, fmt.Sprintf(format, args...)})
}

// Parse reads a test's JSON. The test is nil if there is any problem.
func Parse(data []byte) (*Test, Problems) {
	var c checker
	t := &Test{}
	if c.fits("", plan.CheckFields[Test](data)) && json.Unmarshal(data, t) == nil {
		c.test(t)
	}
	if len(c.Problems) > 0 {
		return nil, c.Problems
	}
	return t, nil
}

type checker struct{ Problems }

// fits adds the faults of the value at a path, and reports whether there are none.
func (c *checker) fits(at Path, faults plan.Faults) bool {
	for _, f := range faults {
		c.Add(Path(strings.Trim(string(at.Field(f.Path)), ".")), "%s", f.Cause)
	}
	return len(faults) == 0
}

func oneOf[T ~string](c *checker, at Path, value T, choices []T) {
	if !slices.Contains(choices, value) {
		c.Add(at, "%.60q is not one of %s", value, strings.ReplaceAll(strings.Trim(fmt.Sprint(choices), "[]"), " ", ", "))
	}
}

func (c *checker) within(at Path, n, most int) {
	if n < 0 || n > most {
		c.Add(at, "%d is not between 0 and %d", n, most)
	}
}

func (c *checker) test(t *Test) {
	oneOf(c, "apiVersion", t.APIVersion, []string{APIVersion})
	oneOf(c, "kind", t.Kind, []string{Kind})
	if t.Metadata.Name == "" {
		c.Add("metadata.name", "a test needs a name")
	}
	s, at := &t.Spec, Path("spec")
	if _, err := argoversion.Parse(string(s.ArgoVersion)); err != nil {
		c.Add(at.Field("argoVersion"), "%v", err)
	}
	c.within(at.Field("runs"), s.Runs, MaxWorkflows)
	c.workflows(at.Field("workflows"), s.Workflows)
	for i := range s.Steps {
		c.mock(at.Field("steps").Index(i), &s.Steps[i])
	}
	for i := range s.Actions {
		c.action(at.Field("actions").Index(i), &s.Actions[i])
	}
	c.orderCanBeSeen(at.Field("steps"), s)
	at = at.Field("expect")
	c.within(at.Field("schedule"), len(s.Expect.Schedule), MaxWorkflows)
	c.outcome(at, &s.Expect.Outcome)
	for i := range s.Expect.Workflows {
		c.outcome(at.Field("workflows").Index(i), &s.Expect.Workflows[i])
	}
}

// orderCanBeSeen refuses the times with which two steps that overlap could seem to be in order.
func (c *checker) orderCanBeSeen(at Path, s *Spec) {
	if s.Expect.Order == nil && !slices.ContainsFunc(s.Expect.Workflows, func(o Outcome) bool { return o.Order != nil }) {
		return
	}
	const second, cause = Duration(time.Second), "a test that expects an order needs whole seconds here%s, since a node's times have no fraction"
	for i, m := range s.Steps {
		if m.Duration != nil && (*m.Duration == 0 || *m.Duration%second != 0) {
			c.Add(at.Index(i).Field("duration"), cause, ", and at least one")
		}
		if m.Pending%second != 0 {
			c.Add(at.Index(i).Field("pending"), cause, "")
		}
	}
}

func (c *checker) workflows(at Path, workflows []Workflow) {
	c.within(at, len(workflows), MaxWorkflows)
	seen := map[string]bool{}
	for i, w := range workflows {
		if faults := validation.IsDNS1123Subdomain(w.Name); len(faults) > 0 {
			c.Add(at.Index(i).Field("name"), "%.60q is not the name of a workflow: use lower-case letters, digits and dashes", w.Name)
		} else if seen[w.Name] {
			c.Add(at.Index(i).Field("name"), "another workflow is named %q", w.Name)
		}
		seen[w.Name] = true
	}
}

const (
	maxExitCode = 255
	maxCount    = 1_000_000
)

func (c *checker) mock(at Path, m *Mock) {
	if m.Template+m.Name+m.Workflow == "" && m.Item == nil && m.Attempt == nil && len(m.Inputs) == 0 {
		c.Add(at, "it does not say which steps it is for: give a template or a name, which may be '*'")
	}
	if m.Attempt != nil {
		c.within(at.Field("attempt"), *m.Attempt, maxCount)
	}
	if m.Times != nil && *m.Times < 1 {
		c.Add(at.Field("times"), "it must be at least 1; leave it out to serve every step that matches")
	} else if m.Times != nil {
		c.within(at.Field("times"), *m.Times, maxCount)
	}
	c.within(at.Field("exitCode"), int(m.ExitCode), maxExitCode)
	for _, name := range slices.Sorted(maps.Keys(m.Containers)) {
		c.within(at.Field("containers").Key(name), int(m.Containers[name]), maxExitCode)
	}
	if m.Fault != "" {
		oneOf(c, at.Field("fault"), m.Fault, Faults)
		if m.ExitCode != 0 {
			c.Add(at.Field("exitCode"), "a pod with a fault has no exit code of its own")
		}
	}
}

func (c *checker) action(at Path, a *Action) {
	oneOf(c, at.Field("do"), a.Do, Verbs)
	if a.When != nil && a.When.Node == "" {
		c.Add(at.Field("when"), "it needs a node")
	}
	if a.When != nil && a.When.Phase != "" {
		oneOf(c, at.Field("when.phase"), a.When.Phase, Phases)
	}
	if len(a.Outputs) > 0 && a.Do != Resume {
		c.Add(at.Field("outputs"), "only a resume supplies outputs")
	}
	if a.Node != "" && (a.Do == Suspend || a.Do == Terminate) {
		c.Add(at.Field("node"), "a %s is for the whole workflow; to time it by a node, use when", a.Do)
	}
}

func (c *checker) outcome(at Path, o *Outcome) {
	if o.Phase != "" {
		oneOf(c, at.Field("phase"), o.Phase, Phases[:slices.Index(Phases, api.Skipped)])
	}
	if len(o.Order) == 1 {
		c.Add(at.Field("order"), "an order needs at least two names")
	}
	for _, name := range slices.Sorted(maps.Keys(o.Nodes)) {
		n, at := o.Nodes[name], at.Field("nodes").Key(name)
		switch {
		case !c.fits(at, plan.CheckFields[NodeFields](n.written)):
		case n.written == nil:
			oneOf(c, at, n.Phase, Phases)
		case n.Phase != "":
			oneOf(c, at.Field("phase"), n.Phase, Phases)
		}
		c.fits(at.Field("pod"), unknownFields(plan.CheckFields[corev1.Pod](n.Pod)))
		c.fits(at.Field("container"), unknownFields(plan.CheckFields[corev1.Container](n.Container)))
	}
}

// unknownFields drops the faults of a number or boolean in place of a string, since values are compared as text.
func unknownFields(faults plan.Faults) plan.Faults {
	return slices.DeleteFunc(faults, func(f plan.Fault) bool { return strings.HasSuffix(f.Cause, "put it in quotes") })
}
