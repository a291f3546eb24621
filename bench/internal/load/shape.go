package load

import (
	"encoding/hex"
	"encoding/json"
	"fmt"
	"math/rand/v2"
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
	// Contended is a FanOut whose steps share a mutex.
	Contended
	// Large is a FanOut that passes each step a parameter of LargeParameter bytes.
	Large
	// Instant is one suspend step of no length.
	Instant
)

// LargeParameter is a size in bytes.
const LargeParameter = 20_000

// Shape describes a workflow.
type Shape struct {
	Form  Form
	Steps int
	// Image must have `true`, if the pods really run.
	Image string
	// Collected asks for each pod to be deleted as soon as it ends, which is when a stale controller repeats steps.
	Collected bool
	// Expires asks for the workflow to be deleted as soon as it ends.
	Expires bool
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
	if s.Form == Given {
		return s.Workflow
	}
	return fmt.Appendf(nil, `{"apiVersion":"argoproj.io/v1alpha1","kind":"Workflow","spec":%s}`, s.spec())
}

// spec is for any form but Given.
func (s Shape) spec() []byte {
	// These are parts of the spec: the steps, more templates, and more fields of the spec and of the template "step".
	var steps, more, settings, step string
	loop := func(fields string) string {
		return fmt.Sprintf(`[{%s"name":"s","template":"step","withSequence":{"count":"%d"}}]`, fields, s.Steps)
	}
	switch s.Form {
	case Chain:
		groups := make([]string, s.Steps)
		for i := range groups {
			groups[i] = fmt.Sprintf(`[{"name":"s%d","template":"step"}]`, i)
		}
		steps = strings.Join(groups, ",")
	case FanOut:
		steps = loop("")
	case Contended:
		steps, step = loop(""), `"synchronization":{"mutexes":[{"name":"{{workflow.name}}"}]},`
	case Large:
		settings = fmt.Sprintf(`"arguments":{"parameters":[{"name":"large","value":%q}]},`, noise(LargeParameter))
		steps = loop(`"arguments":{"parameters":[{"name":"large","value":"{{workflow.parameters.large}}"}]},`)
		step = `"inputs":{"parameters":[{"name":"large"}]},`
	case Suspended:
		steps, more = `[{"name":"wait","template":"wait"}],[{"name":"s","template":"step"}]`, `,{"name":"wait","suspend":{}}`
	case Idle:
		steps = `[{"name":"s","template":"step","when":"false"}]`
	case Instant:
		return []byte(`{"entrypoint":"main","templates":[{"name":"main","suspend":{"duration":"0"}}]}`)
	}
	if s.Collected {
		settings += `"podGC":{"strategy":"OnPodCompletion","deleteDelayDuration":"0s"},`
	}
	if s.Expires {
		settings += `"ttlStrategy":{"secondsAfterCompletion":0},`
	}
	if s.Semaphore != "" {
		settings += fmt.Sprintf(`"synchronization":{"semaphores":[{"configMapKeyRef":{"name":%q,"key":%q}}]},`, Limits, s.Semaphore)
	}
	image, _ := json.Marshal(s.Image) // A string always marshals.
	// With no command, a controller would ask the image's registry for one.
	return fmt.Appendf(nil, `{%s"entrypoint":"main","templates":[`+
		`{"name":"main","steps":[%s]},{%s"name":"step","container":{"image":%s,"command":["true"]}}%s]}`, settings, steps, step, image, more)
}

// noise returns the same text each time, in which nothing repeats.
func noise(length int) string {
	data := make([]byte, length/2)
	_, _ = rand.NewChaCha8([32]byte{}).Read(data) // It never fails.
	return hex.EncodeToString(data)
}
