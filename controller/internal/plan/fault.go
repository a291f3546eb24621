package plan

import (
	"fmt"
	"slices"
	"strings"

	"oarlock.dev/oarlock/controller/api"
)

const (
	// maxFaults bounds the faults of each kind that one workflow collects.
	maxFaults = 200
	// maxFaultsInMessage and maxQuoted keep a status message readable.
	maxFaultsInMessage = 10
	maxQuoted          = 256
)

// Kind says what is wrong.
type Kind int

// The kinds of fault.
const (
	// Invalid is a mistake in the spec.
	Invalid Kind = iota
	// Unsupported is a field that Argo carries out and Oarlock does not.
	Unsupported
	// Refused keeps the spec from being read at all: its workflowTemplateRef names
	// nothing, or the controller's restrictions forbid it.
	Refused
	// Warning does not stop the workflow. Compile never returns it.
	Warning

	kinds
)

// Fault is one thing wrong with a workflow.
type Fault struct {
	// Source is the shared template that Path lies in, or zero for the workflow.
	Source Ref
	// Path is written as spec.templates[1].steps[0][2].template. A key that is not a
	// plain word is a quoted Go string in brackets.
	Path  string
	Cause string
	Kind  Kind
}

func (f Fault) String() string {
	if f.Source != (Ref{}) {
		return fmt.Sprintf("%s: %s: %s", f.Source, f.Path, f.Cause)
	}
	return f.Path + ": " + f.Cause
}

// Faults are the reasons that a workflow cannot run.
type Faults []Fault

// Phase returns the phase that the workflow ends in.
func (fs Faults) Phase() api.Phase {
	if slices.ContainsFunc(fs, func(f Fault) bool { return f.Kind == Refused }) {
		return api.Error
	}
	return api.Failed
}

// Error returns the workflow's status message.
func (fs Faults) Error() string {
	var parts []string
	for _, f := range fs[:min(len(fs), maxFaultsInMessage)] {
		if f.Kind == Refused {
			return f.Cause
		}
		parts = append(parts, f.String())
	}
	if more := len(fs) - len(parts); more > 0 {
		parts = append(parts, fmt.Sprintf("and %d more", more))
	}
	return "invalid spec: " + strings.Join(parts, "; ")
}

// report collects faults.
type report struct {
	faults Faults
	counts [kinds]int
}

// ownText is a part of a message that is already of a bounded length.
type ownText string

// add records a fault. Strings among args are users' text, and are cut to a readable length.
func (r *report) add(kind Kind, at place, format string, args ...any) {
	if r.full(kind) {
		return
	}
	shown := slices.Clone(args)
	for i, arg := range shown {
		if text, ok := arg.(string); ok {
			shown[i] = clip(text)
		}
	}
	r.include(Fault{Source: at.source, Path: at.String(), Cause: fmt.Sprintf(format, shown...), Kind: kind})
}

func (r *report) include(faults ...Fault) {
	for _, f := range faults {
		if !r.full(f.Kind) {
			r.counts[f.Kind]++
			r.faults = append(r.faults, f)
		}
	}
}

func (r *report) full(kind Kind) bool { return r.counts[kind] >= maxFaults }

func clip(text string) string {
	if len(text) <= maxQuoted {
		return text
	}
	return strings.ToValidUTF8(text[:maxQuoted], "") + "..."
}
