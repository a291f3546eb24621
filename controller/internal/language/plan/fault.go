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

// Kind says how serious a fault is, and so what becomes of the workflow.
type Kind int

// The kinds of fault.
const (
	// Invalid is a mistake in the spec.
	Invalid Kind = iota
	// Refused means that the spec cannot be read at all: its workflowTemplateRef names nothing, or the controller's
	// restrictions forbid it.
	Refused
	// Warning is lint's advice. Compile never returns it.
	Warning
	// Tolerated is a mistake that Argo lets pass. The workflow runs, and its SpecWarning condition
	// shows the fault. Lint returns it as a Warning.
	Tolerated

	kinds
)

// stops reports whether a fault of this kind keeps the workflow from running.
func (k Kind) stops() bool { return k != Warning && k != Tolerated }

// Fault is one thing wrong with a workflow.
type Fault struct {
	// Source is the shared template that Path lies in. It is zero if Path lies in the workflow.
	Source Ref
	// Path is written as spec.templates[1].steps[0][2].template. A key that is not a
	// plain word is a quoted Go string in brackets.
	Path  string
	Cause string
	Kind  Kind

	// late marks an Invalid fault that Argo finds only when it runs the template.
	late bool
}

func (f Fault) String() string {
	if f.Source != (Ref{}) {
		return fmt.Sprintf("%s: %s: %s", f.Source, f.Path, f.Cause)
	}
	return f.Path + ": " + f.Cause
}

// Faults are the reasons that a workflow cannot run.
type Faults []Fault

// Errors returns the faults that keep the workflow from running, or nil if there are none. It appends the tolerated
// faults to them, because a misspelt field may be the cause of the others.
func (fs Faults) Errors() Faults {
	stopping := fs.filter(Kind.stops)
	if len(stopping) == 0 {
		return nil
	}
	return append(stopping, fs.tolerated()...)
}

func (fs Faults) tolerated() Faults { return fs.filter(func(k Kind) bool { return k == Tolerated }) }

func (fs Faults) filter(keep func(Kind) bool) (kept Faults) {
	for _, f := range fs {
		if keep(f.Kind) {
			kept = append(kept, f)
		}
	}
	return kept
}

// forLint turns each tolerated fault into a Warning. It edits fs.
func (fs Faults) forLint() Faults {
	for i := range fs {
		if fs[i].Kind == Tolerated {
			fs[i].Kind = Warning
		}
	}
	return fs
}

// Phase returns the phase in which a workflow with these faults ends.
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
