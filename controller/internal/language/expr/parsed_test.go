package expr

import (
	"fmt"
	"maps"
	"reflect"
	"slices"
	"strings"
	"testing"
	"unsafe"

	"github.com/expr-lang/expr/builtin"
)

// table returns variables with n rows, as JSON and as a list with commas.
func table(n int) Map {
	var rows, names []string
	for i := range n {
		rows, names = append(rows, fmt.Sprintf(`{"name":"row-%d","size":%d}`, i, i)), append(names, fmt.Sprint("row-of-the-table-", n-i))
	}
	return Map{"json": `{"rows":[` + strings.Join(rows, ",") + `]}`, "names": strings.Join(names, ",")}
}

var lookUps = []string{
	`jsonpath(json, '$.rows[7].name')`, `fromJSON(json).rows[7].name`, `sprig.fromJson(json).rows[7].name`,
	`sprig.mustFromJson(json).rows[7].name`, `split(names, ',')[7]`, `sprig.splitList(',', names)[7]`,
}

func TestALookUpInALargeValueDoesNotParseItAgain(t *testing.T) {
	for _, source := range lookUps {
		vars := table(2000)
		evaluate := func() (any, float64) {
			meter := &Meter{Limit: maxWork}
			value, err := Eval(source, Env{Vars: vars, Meter: meter})
			if err != nil {
				t.Fatal(err)
			}
			return value, meter.Spent
		}
		want, wantSpent := evaluate()
		allocations := testing.AllocsPerRun(3, func() {
			if got, spent := evaluate(); got != want || spent != wantSpent {
				t.Errorf("%s gives %v for %v units, and at first gave %v for %v", source, got, spent, want, wantSpent)
			}
		})
		if allocations > 200 {
			t.Errorf("%s makes %v allocations", source, allocations)
		}
	}
}

func TestNoFunctionChangesAValueThatIsShared(t *testing.T) {
	env := Env{Vars: table(250)}
	names := slices.Collect(maps.Keys(builtin.Index))
	for name := range sprigFunctions() {
		names = append(names, "sprig."+name)
	}
	// A function is given only a small part, to keep the test quick.
	for whole, part := range map[string]string{`fromJSON(json)`: `.rows[0]`, `split(names, ',')`: `[:3]`, `sprig.fromJson(json)`: `.rows[:3]`} {
		want, _ := Eval(`sprig.deepCopy(`+whole+part+`)`, env)
		if want == nil {
			t.Fatalf("%s gives nothing", whole)
		}
		for _, name := range names {
			for _, args := range []string{`%s`, `%s, 'name'`, `%s, 'name', 1`, `%s, {name: 1, other: 2}`, `1, %s`} {
				_, _ = Eval(name+"("+fmt.Sprintf(args, whole+part)+")", env) // Most refuse these arguments.
			}
			if got, _ := Eval(whole+part, env); !reflect.DeepEqual(got, want) {
				t.Fatalf("after %s, %s is %v", name, whole+part, got)
			}
		}
	}
}

func TestWhatIsKeptOfParsesIsBounded(t *testing.T) {
	c := parseCache{results: map[parse]parsed{}}
	for i := range 100 {
		c.put(parse{texts: [2]string{fmt.Sprint(i)}}, parsed{size: size{structure: float64(i) * maxParsedSize / 50}})
		var kept float64
		for _, result := range c.results {
			kept += result.size.total()
		}
		if kept > maxParsedSize {
			t.Fatalf("%v bytes are kept", kept)
		}
	}
}

func TestALargeValueIsPassedOnWithoutACopy(t *testing.T) {
	value := strings.Repeat("x,", 10_000)
	for text, shared := range map[string]bool{`{{a}}`: true, `{{=split(a, ',')[0]}}`: false} {
		got, err := Expand(text, Env{Vars: Map{"a": value}})
		if err != nil || (unsafe.StringData(got) == unsafe.StringData(value)) != shared {
			t.Errorf("%s shares the value's memory: want %v (%v)", text, shared, err)
		}
	}
}

func BenchmarkLookUp(b *testing.B) {
	for _, source := range lookUps[:2] {
		for _, rows := range []int{400, 6400} {
			b.Run(fmt.Sprint(source[:8], "/", rows), func(b *testing.B) {
				env := Env{Vars: table(rows)}
				for b.Loop() {
					if _, err := Eval(source, env); err != nil {
						b.Fatal(err)
					}
				}
			})
		}
	}
}
