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
	// Refused keeps the spec from being read at all: its workflowTemplateRef names
	// nothing, or the controller's restrictions forbid it.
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
	// Source is the shared template that Path lies in, or zero for the workflow.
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

// Errors returns the faults that keep the workflow from running, or nil. The tolerated ones
// follow them, since a misspelt field may well be their cause.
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

// forLint makes a Warning of each tolerated fault. It edits fs.
func (fs Faults) forLint() Faults {
	for i := range fs {
		if fs[i].Kind == Tolerated {
			fs[i].Kind = Warning
		}
	}
	return fs
}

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
	// strict is config.Settings.StrictFields.
	strict bool
}

// lenient returns the kind of a mistake that Argo lets pass, and that plain lint refuses.
func (r *report) lenient() Kind {
	if r.strict {
		return Invalid
	}
	return Tolerated
}

// fresh returns an empty report that is as strict as r.
func (r *report) fresh() *report { return &report{strict: r.strict} }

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
