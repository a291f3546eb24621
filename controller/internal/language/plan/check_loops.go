package plan

import (
	"strconv"

	"k8s.io/apimachinery/pkg/util/intstr"

	"oarlock.dev/oarlock/controller/internal/language/spec"
)

func (v *validator) checkLoop(s *site) {
	if count(len(s.WithItems) > 0, s.WithParam != "", s.WithSequence != nil) > 1 {
		v.fail(s.at, "only one of withItems, withParam, withSequence can be specified")
	}
	v.checkLoopLength(int64(len(s.WithItems)), s.at, "withItems")
	if s.WithSequence != nil {
		v.checkSequence(s.WithSequence, s.at)
	}
}

func (v *validator) checkLoopLength(items int64, owner place, field string) {
	if items > MaxItems {
		v.fail(owner.field(field), "a loop may have at most %d items, and this has %d", MaxItems, items)
	}
}

// checkSequence leaves the numbers that tags decide to the run.
func (v *validator) checkSequence(seq *spec.Sequence, owner place) {
	at := owner.field("withSequence")
	start, startKnown := v.integer(seq.Start, at.field("start"))
	end, endKnown := v.integer(seq.End, at.field("end"))
	items, _ := v.integer(seq.Count, at.field("count"))
	switch {
	case seq.Count != nil && seq.End != nil:
		v.fail(at, "only one of count or end can be defined in withSequence")
	case seq.Count != nil:
		v.checkLoopLength(items, owner, "withSequence")
	case seq.End == nil:
		v.warn(at, "the step fails if it runs: it needs a count or an end")
	case startKnown && endKnown:
		v.checkLoopLength(max(start, end)-min(start, end)+1, owner, "withSequence")
	}
}

// integer reads a number that may be written as a string, and warns if it is none.
// An absent one is 0. Two bits are left spare for arithmetic.
func (v *validator) integer(value *intstr.IntOrString, at place) (n int64, known bool) {
	if value == nil {
		return 0, true
	}
	n, err := strconv.ParseInt(value.String(), 10, 62)
	if err == nil {
		return n, true
	}
	if !hasTag(value.String()) {
		v.warn(at, "'%s' is not an integer, or is too large", value.String())
	}
	return 0, false
}
