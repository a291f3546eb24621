package replay

import (
	"cmp"
	"encoding/json"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strconv"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"oarlock.dev/oarlock/controller/api"
	"oarlock.dev/oarlock/controller/internal/statustext"
)

// A listing is one of the deliberate differences from Argo.
type listing struct {
	// text is from docs/reference/compatibility.md, word for word.
	text string
	// explains asks for the signs of that very difference, so that it excuses no other.
	explains func(*evidence, *difference) bool
}

var listings = []listing{
	{"A task has `continueOn`, and a failed dependency keeps it from running.", (*evidence).excusedAnOmittedTask},
	{"The output of a Steps or DAG template cannot be computed.", (*evidence).lostAnOutputError},
	{"A task with a `retryStrategy` and an exit hook fails, and the DAG's target after it does not run.", (*evidence).tookHookForTask},
	{"A daemon step fails for good.", (*evidence).outlivedADaemon},
	{"A step with a hook is too short to be seen Running, or a task with a hook ends just as its dependants start or are omitted.", (*evidence).skippedAHook},
	{"A `withParam` expands to empty text.", (*evidence).ranAnEmptyLoop},
	{"Counts a workflow's hook as an attempt of the entrypoint.", (*evidence).countedHookAsAttempt},
	{"Fails a step group, or the whole workflow, if a hook has to wait for room under `parallelism`.", failedWith(`^Max parallelism reached`)},
	{"Reports `Maximum recursion depth exceeded` for such a hook in a Steps template that has a `retryStrategy`.", (*evidence).recursedOnAHook},
	{"Runs a looped task's exit hook for the TaskGroup, and may skip it for the last item.", (*evidence).hookedATaskGroup},
	{"May end a looped task that has an exit hook before all of its items have run.", (*evidence).cutALoopShort},
	{"May link the nodes that follow a retried step to that step's hook.", (*evidence).linkedToAHook},
	{"Gives a hook a reference as unexpanded text", (*evidence).gaveAHookATag},
	{"Does not label the pod of a hook inside an exit handler as part of that handler.", (*evidence).leftAHookUnlabelled},
	{"An output, a ConfigMap value or a run-time item contains a `{{tag}}`.", (*evidence).expandedAValue},
	{"Adds JSON's escapes to `{{item.KEY}}`, rounds large integers or gives them an exponent, and fails on control characters.",
		(*evidence).spoiltAValue},
	{"Decides a `when` that uses `{{item}}` before it has the items.", (*evidence).decidedWhenEarly},
	{"Gives an inline template its parent's input, if both have one of the same name.", (*evidence).gaveParentsInput},
	{"`{{workflow.failures}}` in a hook, at any level", failedWith(`failed to resolve \{\{workflow\.failures\}\}`)},
	{"`{{pod.name}}` and `{{item}}` in an inline template", failedWith(`failed to resolve \{\{(pod\.name|item)`)},
	{"an expression that guards against a missing key of an item", failedWith(`failed to evaluate expression: item\.\S+ is missing`)},
	{"a task that depends on a loop over an inline template", failedWith(`failed to get a template$`)},
	{"Fails a DAG for a failure that a nested template excused, if the DAG's target was skipped.", (*evidence).revivedAnExcusedFailure},
	{"May record a daemon that it has stopped as Failed.", (*evidence).failedAStoppedDaemon},
	{"So a step cannot fail for a `wait` container that its pod does not have.", (*evidence).failedInItsHelper},
	{"May end a failed step without its output parameters.", (*evidence).droppedOutputsOfAFailure},
}

// evidence is what a listing may look at. Its methods are named for what Argo did.
type evidence struct {
	*run
	*written
	// members has the record's nodes by the ID of their boundary, and parents by the IDs of their children.
	members, parents map[string][]*api.Node
	// failures has the record's nodes that failed.
	failures []*api.Node
}

func (r *run) evidence() *evidence {
	e := &evidence{run: r, written: r.written(), members: map[string][]*api.Node{}, parents: map[string][]*api.Node{}}
	for _, n := range r.nodes {
		e.members[n.BoundaryID] = append(e.members[n.BoundaryID], n)
		for _, id := range n.Children {
			e.parents[id] = append(e.parents[id], n)
		}
		if failed(n) {
			e.failures = append(e.failures, n)
		}
	}
	return e
}

// explain returns the text of the listing that explains a difference, or "".
func (e *evidence) explain(d *difference) string {
	if !e.byArgo() {
		return ""
	}
	for _, l := range listings {
		if l.explains(e, d) {
			return l.text
		}
	}
	return ""
}

// neverMade reports whether Argo left out a node that the replay has. If a parent names it, the record has lost it instead.
func (e *evidence) neverMade(d *difference) bool {
	return d.aspect == extra && e.parents[d.replayed.ID] == nil
}

// turnedRed reports whether a node of some type succeeded in the record, and did not in the replay.
func turnedRed(d *difference, kinds ...api.NodeType) bool {
	return d.aspect == phase && slices.Contains(kinds, d.node().Type) && d.recorded.Phase == api.Succeeded && d.replayed.Phase.Unsuccessful()
}

func (e *evidence) hasMember(boundary *api.Node, holds func(*api.Node) bool) bool {
	return slices.ContainsFunc(e.members[boundary.ID], holds)
}

func failed(n *api.Node) bool { return n.Phase.Unsuccessful() }

func (e *evidence) excusedAnOmittedTask(d *difference) bool {
	return turnedRed(d, api.TypeDAG) && e.hasMember(d.recorded, failed) &&
		e.hasMember(d.recorded, func(n *api.Node) bool { return n.Phase == api.Omitted && e.stepOf(n).ContinueOn != nil })
}

func (e *evidence) lostAnOutputError(d *difference) bool {
	return turnedRed(d, api.TypeDAG) && e.hasMember(d.recorded, func(n *api.Node) bool {
		return n.Phase == api.Error && (n.Type == api.TypeSteps || n.Type == api.TypeDAG)
	})
}

func (e *evidence) tookHookForTask(d *difference) bool {
	inHook := func(n *api.Node) bool { return n.Phase == api.Succeeded && e.hookAround(n.Name) != "" }
	return turnedRed(d, api.TypeDAG) && e.hasMember(d.recorded, failed) && e.hasMember(d.recorded, func(n *api.Node) bool {
		return n.Type == api.TypeSkipped && slices.ContainsFunc(e.parents[n.ID], func(parent *api.Node) bool {
			return inHook(parent) && !statustext.Encloses(e.hookAround(parent.Name), n.Name)
		})
	})
}

// hookAround returns the name of the innermost hook that a node is or lies in, or "".
func (e *evidence) hookAround(name string) string {
	for _, inner := range append([]string{name}, slices.Collect(statustext.Around(name))...) {
		if _, isHook := statustext.ParseHook(inner); isHook {
			return inner
		}
	}
	return ""
}

func (e *evidence) outlivedADaemon(d *difference) bool {
	n := d.node()
	boundary := e.byID[n.BoundaryID]
	if n.Type == api.TypeSteps {
		boundary = n
	}
	return d.steers() && boundary != nil && boundary.Type == api.TypeSteps &&
		e.hasMember(boundary, func(n *api.Node) bool { return failed(n) && n.PodIP != "" && e.isDaemon(n) && !wasStopped(n) })
}

func (e *evidence) failedAStoppedDaemon(d *difference) bool {
	return d.aspect == phase && d.recorded != nil && e.isDaemon(d.recorded) && wasStopped(d.recorded) && d.replayed.Phase == api.Succeeded
}

var passingPhase = regexp.MustCompile(`Running|Pending`)

func (e *evidence) skippedAHook(d *difference) bool {
	name, isHook := statustext.ParseHook(d.node().Name)
	subject := e.nodes[name]
	if !e.neverMade(d) || !isHook || subject == nil || d.replayed.Name == statustext.ExitHookName(name) {
		return false
	}
	hooks := e.stepOf(subject).Hooks
	if subject.Name == e.record.Name && e.plan != nil {
		hooks = e.plan.Spec.Hooks
	}
	for hook, written := range hooks {
		if statustext.HookName(name, hook) == d.replayed.Name && passingPhase.MatchString(written.Expression) {
			return true
		}
	}
	boundary := e.byID[subject.BoundaryID]
	dag := e.templateOf(boundary, 0)
	if dag == nil || dag.Graph == nil {
		return false
	}
	task, found := dag.Graph.Index[statustext.MemberOf(boundary.Name, subject.Name)]
	// Argo sees a pod's end before it visits the tasks. Any other node ends during that visit.
	return found && len(dag.Graph.Tasks[task].Dependants) > 0 &&
		(subject.Type != api.TypePod || e.hasMember(boundary, func(n *api.Node) bool { return n.Phase == api.Omitted }))
}

func (e *evidence) ranAnEmptyLoop(d *difference) bool {
	return d.recorded != nil && d.replayed != nil && statustext.EmptyLoop.Is(d.replayed.Message) && d.recorded.Type != api.TypeSkipped &&
		d.recorded.Type != api.TypeTaskGroup && e.stepOf(d.recorded).WithParam != ""
}

func (e *evidence) countedHookAsAttempt(d *difference) bool {
	root := e.nodes[e.record.Name]
	// It then goes on to run the entrypoint under the hook's name, or to number the next attempt after the hook.
	return d.steers() && root != nil && root.Type == api.TypeRetry && slices.ContainsFunc(root.Children, func(id string) bool {
		child := e.record.Status.Nodes[id]
		return child != nil && child.Flag.Hooked && child.Name != statustext.ExitHookName(root.Name)
	})
}

// failedWith explains what went otherwise in a part of the workflow that Argo ended with a message that Oarlock never gives.
func failedWith(pattern string) func(*evidence, *difference) bool {
	message := regexp.MustCompile(`(?s)` + pattern)
	return func(e *evidence, d *difference) bool {
		// A pod that ran to its end owes nothing to the failure.
		if !d.steers() || hadPod(d.recorded) && d.replayed != nil {
			return false
		}
		if message.MatchString(e.record.Status.Message) {
			return true
		}
		name := d.node().Name
		return slices.ContainsFunc(e.failures, func(n *api.Node) bool {
			// Another attempt may follow from the failure.
			part, _ := statustext.RetryOf(n.Name)
			if !n.Flag.Retried {
				part = n.Name
			}
			return message.MatchString(n.Message) && (name == part || statustext.Encloses(part, name))
		})
	}
}

var tooDeep = regexp.MustCompile(`^Maximum recursion depth exceeded`)

// recursedOnAHook looks for an attempt that Argo left Running when a hook failed its group. It then revisits that
// attempt until it meets the limit, and writes the error over what its steps had ended with.
func (e *evidence) recursedOnAHook(d *difference) bool {
	name := d.node().Name
	return d.steers() && slices.ContainsFunc(e.failures, func(hook *api.Node) bool {
		attempt := e.record.Status.Nodes[hook.BoundaryID]
		if !hook.Flag.Hooked || !tooDeep.MatchString(hook.Message) || attempt == nil || attempt.Type != api.TypeSteps || attempt.Phase != api.Running {
			return false
		}
		retry, isAttempt := statustext.ParseAttempt(attempt.Name)
		return isAttempt && (name == retry || statustext.Encloses(retry, name))
	})
}

func (e *evidence) hookedATaskGroup(d *difference) bool {
	subject, isHook := statustext.ParseHook(d.node().Name)
	if !isHook || d.node().Name != statustext.ExitHookName(subject) {
		return false
	}
	if n := e.nodes[subject]; d.aspect == missing {
		return n != nil && n.Type == api.TypeTaskGroup
	}
	return e.neverMade(d) && e.taskGroupOf(subject) != nil
}

// taskGroupOf returns the recorded TaskGroup of which a name is an item, or nil.
func (e *evidence) taskGroupOf(item string) *api.Node {
	if stem, _ := statustext.RetryOf(item); e.nodes[stem] != nil && e.nodes[stem].Type == api.TypeTaskGroup && strings.HasSuffix(item, ")") {
		return e.nodes[stem]
	}
	return nil
}

func (e *evidence) cutALoopShort(d *difference) bool {
	for _, name := range append([]string{d.node().Name}, slices.Collect(statustext.Around(d.node().Name))...) {
		if group := e.taskGroupOf(name); group != nil && group.Phase.Finished() && (e.nodes[name] == nil || !e.nodes[name].Phase.Finished()) {
			return (e.neverMade(d) || d.aspect == phase) && e.nodes[statustext.ExitHookName(group.Name)] != nil
		}
	}
	return false
}

func (e *evidence) linkedToAHook(d *difference) bool {
	if d.aspect != edges {
		return false
	}
	return slices.ContainsFunc(e.parents[d.recorded.ID], func(retry *api.Node) bool {
		// The step's attempts and hooks must lead to the same nodes between them.
		next := func(wf *api.Workflow) (ids []string) {
			for _, id := range retry.Children {
				ids = append(ids, cmp.Or(wf.Status.Nodes[id], &api.Node{}).Children...)
			}
			return slices.Compact(slices.Sorted(slices.Values(ids)))
		}
		last := e.byID[retry.Children[len(retry.Children)-1]]
		return retry.Type == api.TypeRetry && last != nil && last.Flag.Hooked && slices.Equal(next(e.record), next(e.workflow.Workflow))
	})
}

// concernsAValue reports whether a difference is in a text that both sides have.
func concernsAValue(d *difference) bool {
	return (d.aspect == input || d.aspect == output || d.aspect == inPod) && d.was != nil && d.is != nil
}

func (e *evidence) gaveAHookATag(d *difference) bool {
	return concernsAValue(d) && e.hookAround(d.node().Name) != "" && strings.Contains(*d.was, "{{") && !strings.Contains(*d.is, "{{")
}

func (e *evidence) leftAHookUnlabelled(d *difference) bool {
	return d.aspect == inPod && d.field == "metadata.labels."+api.LabelOnExit && d.was == nil && e.hookAround(d.node().Name) != ""
}

func (e *evidence) expandedAValue(d *difference) bool {
	if !concernsAValue(d) {
		return false
	}
	before, rest, _ := strings.Cut(*d.is, "{{")
	body, _, isTag := strings.Cut(rest, "}}")
	if !isTag || !strings.HasPrefix(*d.was, before) || !strings.HasSuffix(*d.was, (*d.is)[strings.LastIndex(*d.is, "}}")+len("}}"):]) {
		return false
	}
	holdsTag := func(value *string) bool { return value != nil && strings.Contains(*value, "{{"+body+"}}") }
	for _, n := range e.nodes {
		if hadPod(n) && slices.ContainsFunc(slices.Collect(maps.Values(outputValues(n.Outputs))), holdsTag) {
			return true
		}
	}
	return slices.ContainsFunc(e.objects.given, func(object any) bool {
		c, isConfigMap := object.(*corev1.ConfigMap)
		return isConfigMap && holdsTag(new(fmt.Sprint(c.Data)))
	})
}

var (
	invalidJSON = failedWith(`cannot finish template replacement because the result was invalid JSON`)
	longNumber  = regexp.MustCompile(`\d\.?\d*e\+\d+|\d{7,}`)
)

func (e *evidence) spoiltAValue(d *difference) bool {
	if !concernsAValue(d) {
		return invalidJSON(e, d)
	}
	rounded := func(text string) string {
		return longNumber.ReplaceAllStringFunc(text, func(number string) string {
			value, _ := strconv.ParseFloat(number, 64) // The pattern admits only numbers.
			return strconv.FormatFloat(value, 'e', -1, 64)
		})
	}
	var unescaped string
	return rounded(*d.was) == rounded(*d.is) || json.Unmarshal([]byte(`"`+*d.was+`"`), &unescaped) == nil && unescaped == *d.is ||
		strings.Contains(d.node().Name, `\`) && strings.ReplaceAll(*d.was, `\`, "") == withoutEscapes.Replace(*d.is)
}

// withoutEscapes gives a text as it would read with JSON's escapes, less their backslashes.
var withoutEscapes = strings.NewReplacer(`\`, "", "\n", "n", "\r", "r", "\t", "t")

func (e *evidence) decidedWhenEarly(d *difference) bool {
	step := e.stepOf(d.recorded)
	return d.steers() && step.WithParam != "" && strings.Contains(step.When, "item") && d.recorded.Type == api.TypeSkipped &&
		!strings.HasSuffix(d.recorded.Name, ")")
}

func (e *evidence) gaveParentsInput(d *difference) bool {
	parent := e.record.Status.Nodes[d.node().BoundaryID]
	if !concernsAValue(d) || parent == nil || d.replayed == nil || e.stepOf(d.recorded).Inline == nil {
		return false
	}
	outer, text := inputValues(parent), *d.is
	for name, own := range inputValues(d.replayed) {
		if own != nil && *own != "" && outer[name] != nil {
			text = strings.ReplaceAll(text, *own, *outer[name])
		}
	}
	return text == *d.was
}

func (e *evidence) revivedAnExcusedFailure(d *difference) bool {
	return d.aspect == phase && d.node().Type == api.TypeDAG && failed(d.recorded) && d.replayed.Phase == api.Succeeded &&
		e.hasMember(d.recorded, func(n *api.Node) bool { return n.Type == api.TypeSkipped }) &&
		slices.ContainsFunc(e.failures, func(n *api.Node) bool {
			return n.BoundaryID != d.recorded.ID && statustext.Encloses(d.recorded.Name, n.Name)
		})
}

func (e *evidence) droppedOutputsOfAFailure(d *difference) bool {
	return d.aspect == output && d.node().Type == api.TypePod && failed(d.recorded) && len(outputsOf(d.recorded).Parameters) == 0 &&
		d.was == nil && strings.HasPrefix(d.field, "parameter ")
}

func (e *evidence) failedInItsHelper(d *difference) bool {
	exit, _ := statustext.ParseExit(d.node().Message)
	return d.aspect == phase && d.node().Phase == api.Error && exit.Container == "wait" && d.replayed.Phase == api.Succeeded
}
