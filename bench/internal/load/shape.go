package load

import (
	"encoding/json"
	"fmt"
	"strings"
)

// Form is how a workflow's steps are arranged.
type Form int

const (
	// Chain runs its steps one after another.
	Chain Form = iota
	// FanOut runs them all at once.
	FanOut
	// Suspended waits to be resumed, and then runs one step.
	Suspended
	// Given is the user's own.
	Given
	// Idle finishes without a pod.
	Idle
)

// Shape describes a workflow.
type Shape struct {
	Form  Form
	Steps int
	// Image must have `true`, if the pods really run.
	Image string
	// Collected asks for each pod to be deleted as soon as it ends, which is when a stale controller repeats steps.
	Collected bool
	// Semaphore, if set, is a key in the ConfigMap Limits. The workflow takes that semaphore.
	Semaphore string
	// Workflow is the JSON of a Given one.
	Workflow json.RawMessage
}

// Limits is the ConfigMap of semaphores.
const Limits = "limits"

// suspendedNode, added to a Suspended workflow's name, gives the name of the node that waits.
const suspendedNode = "[0].wait"

// document returns the workflow as JSON.
func (s Shape) document() []byte {
	var steps, more string
	switch s.Form {
	case Given:
		return s.Workflow
	case Chain:
		groups := make([]string, s.Steps)
		for i := range groups {
			groups[i] = fmt.Sprintf(`[{"name":"s%d","template":"step"}]`, i)
		}
		steps = strings.Join(groups, ",")
	case FanOut:
		steps = fmt.Sprintf(`[{"name":"s","template":"step","withSequence":{"count":"%d"}}]`, s.Steps)
	case Suspended:
		steps, more = `[{"name":"wait","template":"wait"}],[{"name":"s","template":"step"}]`, `,{"name":"wait","suspend":{}}`
	case Idle:
		steps = `[{"name":"s","template":"step","when":"false"}]`
	}
	settings := ""
	if s.Collected {
		settings = `"podGC":{"strategy":"OnPodCompletion","deleteDelayDuration":"0s"},`
	}
	if s.Semaphore != "" {
		settings += fmt.Sprintf(`"synchronization":{"semaphores":[{"configMapKeyRef":{"name":%q,"key":%q}}]},`, Limits, s.Semaphore)
	}
	image, _ := json.Marshal(s.Image) // A string always marshals.
	// With no command, a controller would ask the image's registry for one.
	return fmt.Appendf(nil, `{"apiVersion":"argoproj.io/v1alpha1","kind":"Workflow","spec":{%s"entrypoint":"main","templates":[`+
		`{"name":"main","steps":[%s]},{"name":"step","container":{"image":%s,"command":["true"]}}%s]}}`, settings, steps, image, more)
}
