package expr

import (
	"fmt"
	"reflect"
)

// These limits leave ample room: a whole Workflow is at most 1.5 MiB, and real expressions are a line or two.
const (
	// maxSource bounds one expression, and a `when` apart from its quoted strings.
	maxSource = 16 << 10
	// maxText bounds the text that one call returns, and the text within any one value.
	maxText = 8 << 20
	// maxStructure bounds the memory of any one value's lists and maps.
	maxStructure = 32 << 20
	// maxDepth bounds the nesting of a value, and of `depends`.
	maxDepth = 1000
	// maxWork is one call's budget. A unit is a nanosecond or two of work.
	maxWork = 256 << 20
)

// What the parts of a value take in memory, in bytes.
const (
	itemSize  = 16
	entrySize = 48
	mapSize   = 256
)

// What things cost, in units of work.
const (
	// keepCost is for a byte that may stay in memory. With maxWork, it lets one call keep at most 64 MiB.
	keepCost = 4
	// scanCost is for a byte that a function decodes or converts.
	scanCost = 8
	// InsertCost is for a byte of a variable that a tag puts into a text.
	InsertCost  = 2
	nodeCost    = 64
	callCost    = 256
	compileCost = 128 // for a byte of source
)

// LimitError reports work that was refused for its size.
type LimitError struct{ limit string }

func (e *LimitError) Error() string { return "over the limit of " + e.limit }

var (
	errLongSource = &LimitError{"16 KiB for one expression"}
	errLongText   = &LimitError{"8 MiB of text"}
	errBigValue   = &LimitError{"32 MiB for one list or map"}
	errTooDeep    = &LimitError{"1000 levels of nesting"}
	errMeterSpent = &LimitError{"work that expressions may do together"}
	errOverspent  = &LimitError{"work that expressions may do (256 Mi units, some millions of operations)"}
)

// size is how large a value is, or would be. It is in floats so that no product overflows.
type size struct{ text, structure float64 }

func (s size) total() float64 { return s.text + s.structure }

func (s size) check() error {
	switch {
	case s.text > maxText:
		return errLongText
	case s.structure > maxStructure:
		return errBigValue
	}
	return nil
}

// measure returns the size that values would have if they were printed: a shared part counts each time that it is
// reached. It stops at the first limit, so it ends even on a cycle.
func measure(values ...any) (size, error) {
	var s size
	for _, value := range values {
		if err := s.add(reflect.ValueOf(value), 0); err != nil {
			return s, err
		}
	}
	return s, nil
}

func (s *size) add(v reflect.Value, depth int) error {
	if depth > maxDepth {
		return errTooDeep
	}
	if v.Kind() == reflect.Interface {
		v = v.Elem()
	}
	// Depth counts because indented JSON grows with it.
	s.structure += float64(itemSize + 2*depth)
	var err error
	switch v.Kind() {
	case reflect.String:
		s.text += float64(v.Len())
	case reflect.Struct, reflect.Pointer: // a time, a zone or a version
		s.structure += mapSize
		s.text += float64(len(fmt.Sprint(v)))
	case reflect.Slice, reflect.Array:
		for i := 0; i < v.Len() && err == nil; i++ {
			err = s.add(v.Index(i), depth+1)
		}
	case reflect.Map:
		s.structure += float64(mapSize + entrySize*v.Len())
		for entry := v.MapRange(); err == nil && entry.Next(); {
			if err = s.add(entry.Key(), depth+1); err == nil {
				err = s.add(entry.Value(), depth+1)
			}
		}
	}
	if err != nil {
		return err
	}
	return s.check()
}

// budget counts what one call of this package has used.
type budget struct {
	work    float64
	emitted int
	meter   *Meter
}

// Meter is a budget that many calls share, in the same units of work. Calls that share
// one must not run at the same time.
type Meter struct {
	Spent, Limit float64
	// Walked measures what ExpandTree has gone through, as an estimate of the work that its caller will do on the
	// result. It has no limit.
	Walked float64
}

func (b *budget) spend(units float64) error {
	units = max(units, 0)
	b.work += units
	if b.work > maxWork {
		return errOverspent
	}
	if m := b.meter; m != nil {
		m.Spent += units
		if m.Spent > m.Limit {
			return errMeterSpent
		}
	}
	return nil
}

// reserve pays for a value before it is made.
func (b *budget) reserve(s size) error {
	if err := s.check(); err != nil {
		return err
	}
	return b.spend(s.total())
}

// spendOn pays a rate for every byte of a value.
func (b *budget) spendOn(value any, rate float64) error {
	s, err := measure(value)
	if err != nil {
		return err
	}
	return b.spend(rate * s.total())
}

// emit counts bytes of the text that the call returns.
func (b *budget) emit(bytes int) error {
	b.emitted += bytes
	if b.emitted > maxText {
		return errLongText
	}
	return nil
}
