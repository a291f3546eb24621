package spec

import (
	"encoding/json"

	"k8s.io/apimachinery/pkg/util/intstr"

	"oarlock.dev/oarlock/controller/api"
)

// Step is a call of a template: an entry of steps, or the shared part of a DAG task.
type Step struct {
	Name        string           `json:"name,omitempty"`
	Template    string           `json:"template,omitempty"`
	TemplateRef *api.TemplateRef `json:"templateRef,omitempty"`
	Inline      *Template        `json:"inline,omitempty"`
	Arguments   Arguments        `json:"arguments,omitzero"`

	// WithItems stay JSON text, so that numbers keep their digits.
	WithItems    []json.RawMessage `json:"withItems,omitempty"`
	WithParam    string            `json:"withParam,omitempty"`
	WithSequence *Sequence         `json:"withSequence,omitempty"`

	When       string          `json:"when,omitempty"`
	ContinueOn *ContinueOn     `json:"continueOn,omitempty"`
	OnExit     string          `json:"onExit,omitempty"`
	Hooks      map[string]Hook `json:"hooks,omitempty"`
}

// Loops reports whether the step runs once for each item of a list.
func (s *Step) Loops() bool {
	return len(s.WithItems) > 0 || s.WithParam != "" || s.WithSequence != nil
}

// DAG runs tasks as their dependencies allow.
type DAG struct {
	Target   string `json:"target,omitempty"`
	Tasks    []Task `json:"tasks"`
	FailFast *bool  `json:"failFast,omitempty"`
}

// Task is a step of a DAG.
type Task struct {
	Step         `json:",inline"`
	Dependencies []string `json:"dependencies,omitempty"`
	Depends      string   `json:"depends,omitempty"`
}

// Sequence is a loop over a range of numbers.
type Sequence struct {
	Count  *intstr.IntOrString `json:"count,omitempty"`
	Start  *intstr.IntOrString `json:"start,omitempty"`
	End    *intstr.IntOrString `json:"end,omitempty"`
	Format string              `json:"format,omitempty"`
}

// ContinueOn excuses a step's failure or error.
type ContinueOn struct {
	Error  bool `json:"error,omitempty"`
	Failed bool `json:"failed,omitempty"`
}

// ExitHook is the name of the hook that runs when its node has completed.
const ExitHook = "exit"

// Hook calls a template when its expression first holds, or on exit.
type Hook struct {
	Template    string           `json:"template,omitempty"`
	TemplateRef *api.TemplateRef `json:"templateRef,omitempty"`
	Arguments   Arguments        `json:"arguments,omitzero"`
	Expression  string           `json:"expression,omitempty"`
}
