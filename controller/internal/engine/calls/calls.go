// Package calls describes the unfinished part of a running workflow as a tree, which lives only in memory.
//
// A [Call] is one use of a template. A [Frame] is that template bound to one node, with its inputs. The calls in a Steps
// or DAG template point to its frame, and the frame to its own call, so that any of them leads up to the entrypoint.
// A call has one frame, and one more for each attempt if it is retried.
//
// Package walk builds the tree, and the other packages read it to know where a text or a pod stands. All of it can be
// built again from the nodes.
package calls

import (
	"encoding/json"
	"time"

	"oarlock.dev/oarlock/controller/api"
	"oarlock.dev/oarlock/controller/api/storage"
	"oarlock.dev/oarlock/controller/internal/engine/graph"
	"oarlock.dev/oarlock/controller/internal/language/plan"
	"oarlock.dev/oarlock/controller/internal/language/spec"
	"oarlock.dev/oarlock/controller/internal/statustext"
)

// Position is a place in the graph, where a node is or will be.
type Position struct {
	Name string
	// ID is set once the node has been found or made.
	ID string
	// In is the Steps or DAG template that encloses the node, or nil.
	In *Frame
	// Parents returns the IDs that the node runs after. It is nil for a root.
	Parents func() []string
}

// HasNode reports whether the node has been found or made.
func (p *Position) HasNode() bool { return p.ID != "" }

// DisplayName is the name that the node is shown by, unless its template chooses another.
func (p *Position) DisplayName() string {
	if p.In == nil {
		return p.Name
	}
	return statustext.DisplayName(p.In.Name, p.Name)
}

// Call is one use of a template: the entrypoint, a step, a task, an item of either, or a hook.
type Call struct {
	Position
	// Step is what the author wrote, with its tags.
	Step *spec.Step
	Item *Item
	// Subject is the call that this one is a hook of, or nil.
	Subject *Call
	// ExitHandler says that the call is an exit handler or lies inside one.
	ExitHandler bool

	// Target is the step's template or templateRef with its tags expanded, and Template is what that names.
	// Each is nil until it has been worked out.
	Target   *spec.Step
	Template *plan.Template
	// Memoization goes on the call's node and on its attempts.
	Memoization *api.Memoization
}

// IsHook reports whether the call is a lifecycle hook, an exit hook or the workflow's exit handler.
func (c *Call) IsHook() bool { return c.Subject != nil }

// IsTask reports whether the call is a task of a DAG, or an item of one.
func (c *Call) IsTask() bool { return !c.IsHook() && c.In != nil && c.In.Call.Template.DAG != nil }

// ResultIsRead reports whether the enclosing template reads the call's standard output.
func (c *Call) ResultIsRead() bool {
	return !c.IsHook() && c.In != nil && c.In.Call.Template.UsesResult(c.Step.Name)
}

// Retries reports whether the call's node is a Retry node, or will be one.
func (c *Call) Retries(g graph.View, workflow *spec.Workflow) bool {
	if c.HasNode() {
		return g.Get(c.ID).Type == api.TypeRetry
	}
	return c.Template.RetryStrategy != nil || workflow.RetryStrategy != nil
}

// Item is one element of a loop's list.
type Item struct {
	Value string
	// Fields is set for a JSON object.
	Fields map[string]string
	// Label stands for the item in its node's name.
	Label string
	// Source is set if the author wrote the item, and has its tags unexpanded.
	Source json.RawMessage
}

// Frame is a template bound to one node: the call's own, or one of its attempts.
type Frame struct {
	*Position
	Call *Call
	// Depth is 1 for the entrypoint.
	Depth int
	// Inputs and Artifacts are the node's. While they are being bound, some have no value yet.
	Inputs    []api.Parameter
	Artifacts []storage.Artifact
	// Attempt is nil unless the node is an attempt.
	Attempt *Attempt

	// groups or tasks are those of the template with the tags in their names expanded, once its body has been entered.
	groups  [][]spec.Step
	tasks   []spec.Task
	members map[string]*Member
}

// Attempt is what a frame knows of the retries around it.
type Attempt struct {
	Number int
	// Previous is the attempt before, or nil.
	Previous *api.Node
	// Deadline is when backoff.maxDuration runs out, or zero.
	Deadline time.Time
	// AvoidHosts are the Kubernetes nodes on which earlier attempts failed.
	AvoidHosts []string
}

// Member is a step or task of a frame's template.
type Member struct {
	Step *spec.Step
	// Group is the index of a step's group.
	Group int
	// Gathered caches a loop's outputs, once its items have all finished.
	Gathered *LoopOutputs
}

// LoopOutputs is the outputs of a loop's successful items, as JSON lists in item order.
type LoopOutputs struct {
	// Ran says that some item was not skipped.
	Ran                 bool
	Results, Parameters string
	ByName              map[string]string
	// BadResult is set if some item's result is not JSON.
	BadResult error
}

// SetBody gives the frame its groups of steps, or its tasks.
func (f *Frame) SetBody(groups [][]spec.Step, tasks []spec.Task) {
	f.groups, f.tasks, f.members = groups, tasks, nil
}

// Members indexes the steps or tasks by name. Most templates never ask, so it is built on first use.
func (f *Frame) Members() map[string]*Member {
	if f.members != nil {
		return f.members
	}
	f.members = map[string]*Member{}
	for i, group := range f.groups {
		for j := range group {
			f.members[group[j].Name] = &Member{Step: &group[j], Group: i}
		}
	}
	for i := range f.tasks {
		f.members[f.tasks[i].Name] = &Member{Step: &f.tasks[i].Step}
	}
	return f.members
}

// TakesLocks reports whether the frame's node takes locks. A Retry node holds them for all its attempts.
func (f *Frame) TakesLocks() bool { return f.Attempt == nil && f.Call.Template.Synchronization.Asks() }

// TemplateScope is where the calls in the frame's body look up their templates. A nil frame stands for the workflow.
func (f *Frame) TemplateScope() plan.Scope {
	if f == nil {
		return plan.Scope{}
	}
	return f.Call.Template.Scope
}

// ExitHook returns a step's exit hook, which can be written in two ways.
func ExitHook(onExit string, hooks map[string]spec.Hook) (spec.Hook, bool) {
	if onExit != "" {
		return spec.Hook{Template: onExit}, true
	}
	hook, ok := hooks[spec.ExitHook]
	return hook, ok
}

// FrozenOnly is a plan.Library that knows no template, so that only those which the workflow has stored resolve.
func FrozenOnly(plan.Ref) (*api.WorkflowTemplate, bool) { return nil, false }

// StoredTemplate returns the template that a node names, or nil if only the node's call knows it.
func StoredTemplate(p *plan.Plan, n *api.Node) *plan.Template {
	if n == nil || n.TemplateName == "" && n.TemplateRef == nil {
		return nil
	}
	step := &spec.Step{Template: n.TemplateName, TemplateRef: n.TemplateRef}
	template, _, _ := p.Resolve(plan.ParseScope(n.TemplateScope), step, FrozenOnly)
	return template
}
