package plan

import (
	"fmt"
	"slices"
	"strings"
)

// faultList collects faults, up to maxFaults of each kind.
type faultList struct {
	faults Faults
	counts [kinds]int
	// strict is config.Settings.StrictFields.
	strict bool
	// dropsWarnings is set when nobody will read lint's advice, so that no time is spent on it.
	dropsWarnings bool
}

// ownText marks an argument of a message that is already of a bounded length, so that it is not clipped.
type ownText string

// add records a fault. Strings among args are taken for users' text, and are clipped to a readable length.
func (l *faultList) add(kind Kind, at fieldPath, format string, args ...any) {
	if l.full(kind) {
		return
	}
	shown := slices.Clone(args)
	for i, arg := range shown {
		if text, ok := arg.(string); ok {
			shown[i] = clip(text)
		}
	}
	l.include(Fault{Source: at.source, Path: at.String(), Cause: fmt.Sprintf(format, shown...), Kind: kind})
}

func (l *faultList) include(faults ...Fault) {
	for _, f := range faults {
		if !l.full(f.Kind) {
			l.counts[f.Kind]++
			l.faults = append(l.faults, f)
		}
	}
}

// full reports whether another fault of this kind would be dropped. Callers ask before they work out a costly message.
func (l *faultList) full(kind Kind) bool {
	return l.counts[kind] >= maxFaults || kind == Warning && l.dropsWarnings
}

// lenient returns the kind of a mistake that Argo lets pass. It is an error only under StrictFields.
func (l *faultList) lenient() Kind {
	if l.strict {
		return Invalid
	}
	return Tolerated
}

// warns reports whether it is worth looking for more warnings.
func (l *faultList) warns() bool { return !l.full(Warning) }

func (l *faultList) warn(at fieldPath, format string, args ...any) {
	l.add(Warning, at, format, args...)
}

func clip(text string) string {
	if len(text) <= maxQuoted {
		return text
	}
	return strings.ToValidUTF8(text[:maxQuoted], "") + "..."
}

// recorder adds mistakes to a faultList, with the kind that they have in the part of the spec that is being checked.
//
// The same mistake has different kinds in different parts, because Oarlock refuses only what Argo refuses. An empty
// image is Invalid in the entrypoint. It is Tolerated in a template that only a hook calls, which Argo never checks.
// A check does not know which part it is in: its caller passes it the recorder for that part.
type recorder struct {
	*faultList
	purpose Purpose
	// kind is the kind that fail gives to a mistake.
	kind Kind
	// outerKind differs from kind only in an inline template, where it is the kind in the enclosing template.
	outerKind Kind
}

// as returns a recorder whose mistakes are all of the given kind.
func (r recorder) as(kind Kind) recorder {
	r.kind, r.outerKind = kind, kind
	return r
}

// lax returns the recorder for a mistake that some version of Argo does not look for. Such a mistake does no harm,
// or ends a node if the run comes to it.
func (r recorder) lax() recorder {
	if r.kind == Invalid {
		return r.as(r.lenient())
	}
	return r.as(r.kind)
}

// fail records a mistake.
func (r recorder) fail(at fieldPath, format string, args ...any) { r.add(r.kind, at, format, args...) }

// adopt records the faults that were found while a template was decoded. Those that Argo would not find before the
// run do not stop the workflow here. Plan.Resolve returns them if the run comes to the template.
func (r recorder) adopt(faults Faults) {
	for _, f := range faults {
		if f.Kind == Invalid && (f.late || r.kind != Invalid) {
			f.Kind = r.lenient()
		}
		r.include(f)
	}
}
