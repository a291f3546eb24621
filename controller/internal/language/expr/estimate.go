package expr

import (
	"math"
	"reflect"
	"strings"
)

// estimate pays, before a function runs, for whatever the function does beyond a few passes over its arguments. It must
// accept any arguments, since refusing wrong ones is left to the function.
type estimate func(b *budget, a arguments) error

// estimates has every function whose time or result can outgrow its arguments, or that is slow.
var estimates = map[string]estimate{
	"..":              func(b *budget, a arguments) error { return b.counting(a.number(0), a.number(1), 1) },
	"sprig.until":     func(b *budget, a arguments) error { return b.counting(0, math.Abs(a.number(0)), 1) },
	"sprig.untilStep": func(b *budget, a arguments) error { return b.counting(a.number(0), a.number(1), a.number(2)) },
	"sprig.seq":       sequence,

	"repeat":         makesText(func(a arguments) float64 { return a.length(0) * a.number(1) }),
	"sprig.repeat":   makesText(func(a arguments) float64 { return a.length(1) * a.number(0) }),
	"replace":        makesText(func(a arguments) float64 { return a.count(0, a.text(1)) * a.length(2) }),
	"sprig.replace":  makesText(func(a arguments) float64 { return a.count(2, a.text(0)) * a.length(1) }),
	"join":           makesText(byBothLengths),
	"sprig.join":     makesText(byBothLengths),
	"sprig.indent":   makesText(indentation),
	"sprig.nindent":  makesText(indentation),
	"sprig.wrapWith": makesText(func(a arguments) float64 { return 2 * a.length(2) / max(a.number(0), 1) * a.length(1) }),

	"sprig.randAlpha":    randomText,
	"sprig.randAlphaNum": randomText,
	"sprig.randAscii":    randomText,
	"sprig.randNumeric":  randomText,
	"sprig.randBytes":    randomText,

	"split":           makesItems(func(a arguments) float64 { return itemSize * a.count(0, a.text(1)) }),
	"splitAfter":      makesItems(func(a arguments) float64 { return itemSize * a.count(0, a.text(1)) }),
	"sprig.splitList": makesItems(func(a arguments) float64 { return itemSize * a.count(1, a.text(0)) }),
	"sprig.split":     makesItems(func(a arguments) float64 { return 2 * entrySize * a.count(1, a.text(0)) }),
	"sprig.splitn":    makesItems(func(a arguments) float64 { return 2 * entrySize * a.count(2, a.text(0)) }),
	"sprig.chunk":     makesItems(func(a arguments) float64 { return itemSize * a.number(0) }),
	"fromJSON":        makesItems(decodedJSON),
	"sprig.fromJson":  makesItems(decodedJSON),
	"jsonpath":        makesItems(decodedJSON),

	"uniq":          works(byEachItem),
	"sprig.uniq":    works(byEachItem),
	"sprig.without": works(byEachArgument),
	"sprig.pluck":   works(byEachArgument),
	"trim":          works(byBothLengths),
	"sprig.trimAll": works(byBothLengths),
	"sprig.trimall": works(byBothLengths),
	"sprig.addf":    works(decimals),
	"sprig.add1f":   works(decimals),
	"sprig.subf":    works(decimals),
	"sprig.mulf":    works(decimals),
	"sprig.divf":    works(decimals),

	"sort":                 slower(sortCost),
	"median":               slower(sortCost),
	"sprig.sortAlpha":      slower(sortCost),
	"sprig.shuffle":        slower(sortCost),
	"sprig.snakecase":      slower(sortCost),
	"sprig.kebabcase":      slower(sortCost),
	"sprig.camelcase":      slower(sortCost),
	"sprig.deepCopy":       slower(reflectionCost),
	"sprig.merge":          slower(reflectionCost),
	"sprig.mergeOverwrite": slower(reflectionCost),
	"sprig.semver":         slower(semverCost),
	"sprig.semverCompare":  slower(semverCost),

	"matches":                      searches(1, 0),
	"sprig.regexMatch":             searches(0, 1),
	"sprig.regexFind":              searches(0, 1),
	"sprig.regexFindAll":           searchesAll,
	"sprig.regexSplit":             searchesAll,
	"sprig.regexReplaceAll":        searchesAll,
	"sprig.regexReplaceAllLiteral": searchesAll,
}

// What a byte costs in the slower libraries.
const (
	reflectionCost = 32
	semverCost     = 1024
	decimalCost    = 16 << 10
)

// arguments reads a call's arguments. One that is missing or of another type is zero.
type arguments struct {
	values []any
	size   size
}

func (a arguments) at(i int) reflect.Value {
	if i >= len(a.values) {
		return reflect.Value{}
	}
	return reflect.ValueOf(a.values[i])
}

func (a arguments) text(i int) string {
	if v := a.at(i); v.Kind() == reflect.String {
		return v.String()
	}
	return ""
}

func (a arguments) number(i int) float64 {
	switch v := a.at(i); {
	case v.CanInt():
		return float64(v.Int())
	case v.CanUint():
		return float64(v.Uint())
	case v.CanFloat() && (math.IsNaN(v.Float()) || math.IsInf(v.Float(), 0)):
		return math.MaxInt64
	case v.CanFloat():
		return v.Float()
	}
	return 0
}

func (a arguments) length(i int) float64 {
	if v := a.at(i); v.Kind() == reflect.String || v.Kind() == reflect.Slice {
		return float64(v.Len())
	}
	return 0
}

func (a arguments) count(i int, part string) float64 { return float64(strings.Count(a.text(i), part)) }

func makesText(bytes func(arguments) float64) estimate {
	return func(b *budget, a arguments) error { return b.reserve(size{text: bytes(a)}) }
}

func makesItems(bytes func(arguments) float64) estimate {
	return func(b *budget, a arguments) error { return b.reserve(size{structure: bytes(a)}) }
}

func works(units func(arguments) float64) estimate {
	return func(b *budget, a arguments) error { return b.spend(units(a)) }
}

func slower(rate float64) estimate {
	return works(func(a arguments) float64 { return rate * a.size.total() })
}

func indentation(a arguments) float64 { return a.number(0) * (a.count(1, "\n") + 1) }

func decodedJSON(a arguments) float64 {
	return mapSize*a.count(0, "{") + entrySize*a.count(0, ":") + 2*itemSize*(a.count(0, ",")+a.count(0, "["))
}

func byBothLengths(a arguments) float64 { return a.length(0) * a.length(1) }

func byEachItem(a arguments) float64 { return a.length(0) * a.size.total() }

func byEachArgument(a arguments) float64 { return float64(len(a.values)) * a.size.total() }

// decimals allows for exact arithmetic, whose numbers grow with each argument.
func decimals(a arguments) float64 { return decimalCost * float64(len(a.values)*len(a.values)) }

func randomText(b *budget, a arguments) error {
	if err := b.reserve(size{text: a.number(0)}); err != nil {
		return err
	}
	return b.spend(scanCost * a.number(0))
}

// counting pays for the integers from one to another.
func (b *budget) counting(from, to, step float64) error {
	// Near the ends of the integers, a loop's counter wraps round and never arrives.
	const safe = 1 << 61
	if max(math.Abs(from), math.Abs(to), math.Abs(step)) > safe {
		return errBigValue
	}
	if step == 0 {
		return nil
	}
	// A float is exact up to 2^53, and above that can hide a thousand numbers.
	hidden := math.Floor(math.Abs(from) / (1 << 51))
	return b.reserve(size{structure: itemSize * ((to-from)/step + hidden)})
}

// sequence reads Sprig's seq(to), seq(from, to) and seq(from, step, to), which count either way.
func sequence(b *budget, a arguments) error {
	from, to, step := a.number(0), a.number(1), 1.0
	switch len(a.values) {
	case 1:
		from, to = 1, from
	case 3:
		to, step = a.number(2), math.Abs(to)
	}
	// Each number is also printed, split and joined.
	const passes = 8
	return b.counting(min(from, to), max(from, to), step/passes)
}
