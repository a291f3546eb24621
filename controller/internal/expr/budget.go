package expr

import "reflect"

// The limits. A whole Workflow is at most 1.5 MiB, and real expressions are a line or two.
const (
	// maxSource bounds one expression, and a `when` apart from its quoted strings.
	maxSource = 16 << 10
	// maxText bounds the text that one call returns, and each string made on the way.
	maxText = 8 << 20
	// maxWork is one call's budget. A unit is about one byte read or written.
	maxWork = 64 << 20
	// maxDepth bounds the nesting of a value, and of `depends`.
	maxDepth = 1000
)

// What things cost beyond their bytes: roughly the memory, or the nanoseconds times ten.
const (
	valueCost = 16
	entryCost = 64
	mapCost   = 256
	stepCost  = 64
)

// LimitError reports work that was refused for its size.
type LimitError struct{ limit string }

func (e *LimitError) Error() string { return "over the limit of " + e.limit }

var (
	errLongSource = &LimitError{"16 KiB for one expression"}
	errLongText   = &LimitError{"8 MiB for the text that tags and expressions produce"}
	errOverspent  = &LimitError{"64 MiB of data that expressions may read and make"}
	errTooDeep    = &LimitError{"1000 levels of nesting"}
)

// budget counts what one call of this package has used.
type budget struct {
	work    float64 // A float, so that no product of sizes can overflow.
	emitted int
}

func (b *budget) spend(units float64) error {
	if b.work += max(units, 0); b.work > maxWork {
		return errOverspent
	}
	return nil
}

func (b *budget) emit(bytes int) error {
	if b.emitted += bytes; b.emitted > maxText {
		return errLongText
	}
	return nil
}

// spendOn pays for one visit to all of a value. A part that is shared is paid for
// each time it is reached, as printing or comparing would reach it.
func (b *budget) spendOn(value any) error { return b.visit(reflect.ValueOf(value), 0) }

func (b *budget) visit(v reflect.Value, depth int) error {
	if depth > maxDepth {
		return errTooDeep
	}
	if v.Kind() == reflect.Interface {
		v = v.Elem()
	}
	// Depth is paid for because indented JSON grows with it.
	err := b.spend(float64(valueCost + 2*depth))
	switch v.Kind() {
	case reflect.String:
		if v.Len() > maxText {
			return errLongText
		}
		return b.spend(float64(v.Len()))
	case reflect.Slice:
		for i := 0; i < v.Len() && err == nil; i++ {
			err = b.visit(v.Index(i), depth+1)
		}
	case reflect.Map:
		err = b.spend(float64(mapCost + entryCost*v.Len()))
		for entry := v.MapRange(); err == nil && entry.Next(); {
			if err = b.visit(entry.Key(), depth+1); err == nil {
				err = b.visit(entry.Value(), depth+1)
			}
		}
	}
	return err
}
