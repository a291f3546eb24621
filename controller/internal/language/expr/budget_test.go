package expr

import (
	"errors"
	"runtime"
	"strings"
	"testing"
)

const megabyte = `let s = repeat('a', 1000000); `

var costly = []string{
	`sprig.repeat(2000000000, 'ab')`, `repeat('ab', 2000000000)`, `sprig.until(2000000000)`, `sprig.until(-2000000000)`,
	`sprig.untilStep(0, 9223372036854775807, 4611686018427387905)`, `sprig.seq(2000000000)`, `sprig.seq(9, -1, -2000000000)`,
	`sprig.indent(2000000000, 'a')`, `sprig.randAlpha(2000000000)`, `sprig.randBytes(2000000000)`, `1..2000000000`,
	`sprig.chunk(2000000000, [1, 2])`,
	`let r = 1..3000; count(r, count(r, count(r, true) > 0) > 0)`,
	`let r = 1..3000; map(r, map(r, ({a: #})))`,
	`reduce(1..60, #acc + #acc, 'a')`,
	`reduce(1..60, [#acc, #acc], 1)`,
	`reduce(1..60, [#acc, #acc], 1) == reduce(1..60, [#acc, #acc], 1)`,
	`reduce(1..60, concat(#acc, #acc), [1])`,
	`reduce(1..60, toJson(#acc), '"')`,
	`string(reduce(1..5000, [#acc], 1))`,
	`let d = {}; sprig.set(d, 'self', d)`,
	`let a = 'aa';` + strings.Repeat(` let a = a + a;`, 40) + ` a`,
	strings.Repeat("1 < (", 40) + "1" + strings.Repeat(") < 3", 40),
	strings.Repeat("(", 9000) + "1" + strings.Repeat(")", 9000),
	`let v = sprig.semver('1.0.0-' + repeat('a', 100000)); toJson(map(1..100000, v))`,
	`let t = now(); count(1..1000000, t < t)`,
	`uniq(1..100000)`, `sprig.mustUniq(1..100000)`, `count(1..1000, len(sort(1..100000)) > 0)`,
	`count(1..1000000, timezone('Europe/Oslo') == nil)`,
	`count(1..1000000, now().Format('2006') == '')`,
	`count(1..1000000, sprig.semverCompare('>1', '1.0.0'))`,
	`count(1..1000000, sprig.divf(1e300, 3e-300) > 0)`,
	megabyte + `replace(s, 'a', s)`, megabyte + `sprig.replace('', s, s)`, megabyte + `join(split(s, '', 9999), s)`,
	megabyte + `sprig.wrapWith(1, s, s)`, megabyte + `sprig.split('', s)`, megabyte + `map(1..9999, upper(s))`,
	megabyte + `count(1..999999, len(s) > 0)`, megabyte + `count(1..9999, sprig.snakecase(s) == '')`,
	megabyte + `sprig.regexReplaceAll('a', s, s)`, megabyte + `sprig.regexReplaceAll('.+', s, repeat('$0', 9999))`,
	megabyte + `sprig.regexFindAll('a*b|a', s, -1)`, megabyte + `s matches '(a?){1000}b'`,
	`'a' matches repeat('a{1000}', 3000)`,
	`fromJSON('[' + repeat('{"a":1},', 900000) + '1]')`,
	`jsonpath(repeat('[', 200) + repeat(']', 200), '$..*..*..*..*..*')`,
	`jsonpath(repeat('[', 40) + repeat(']', 40), '$' + repeat('[0,0,0][*]', 19))`,
}

func allocatedBy(f func()) uint64 {
	var before, after runtime.MemStats
	runtime.ReadMemStats(&before)
	f()
	runtime.ReadMemStats(&after)
	return after.TotalAlloc - before.TotalAlloc
}

func TestCostlyExpressionsAreRefused(t *testing.T) {
	for _, source := range costly {
		var err error
		allocated := allocatedBy(func() { _, err = expandExpression(source, Env{}) })
		if _, ok := errors.AsType[*LimitError](err); !ok || allocated > 256<<20 {
			t.Errorf("%s: %v, after allocating %d MiB", Excerpt(source), err, allocated>>20)
		}
	}
}

func BenchmarkRefusal(b *testing.B) {
	for _, source := range costly {
		b.Run(source[max(len(source)-40, 0):], func(b *testing.B) {
			for b.Loop() {
				_, _ = expandExpression(source, Env{})
			}
		})
	}
}

func TestLargeOrdinaryWorkIsAllowed(t *testing.T) {
	env := Env{Strict: true, Vars: Map{
		"list": "[" + strings.Repeat(`{"name":"a-table","size":12,"tags":["x"]},`, 9999) + `{"name":"z","size":1}]`,
		"text": strings.Repeat("some words\n", 25000),
	}}
	for _, source := range []string{
		`toJson(map(1..10000, ({id: #, name: 'item-' + string(#)})))`,
		`let all = fromJSON(list); toJson(filter(all, .size > 1 && len(all) > 1))`,
		`fromJSON(list) | sortBy(.name) | map(.name) | join(',')`,
		`jsonpath(list, '$[?(@.size>5)].name')`, `jsonpath(list, '$..name')`,
		`let known = 1..1000; filter(1..1000, # in known)`, `uniq(1..1000)`,
		`reduce(1..10000, sprig.set(#acc, string(#), #), {})`,
		`sprig.regexReplaceAll('\\s+', text, '-')`, `text matches '(?i)error|warn(ing)?'`,
		`sprig.b64enc(sprig.indent(4, upper(text)))`, `split(text, '\n')`, `map(1..1000, sprig.mulf(#, 1.5))`, `sprig.until(100000)`,
		`sprig.seq(100000)`,
		`let d = {}; sprig.merge(d, {k: d}, {k: d})`,
	} {
		if _, err := expandExpression(source, env); err != nil {
			t.Error(err)
		}
	}
}

func TestOneBudgetCoversAWholeCall(t *testing.T) {
	env := Env{Vars: Map{"item": strings.Repeat("a", 1<<20)}}
	for _, text := range []string{"{{item}}", "{{=len(upper(item))}}"} {
		_, err := ExpandTree(strings.Fields(strings.Repeat(text+" ", 1000)), env)
		if _, ok := errors.AsType[*LimitError](err); !ok {
			t.Errorf("%s a thousand times: %v", text, err)
		}
	}
}

func TestTablesNameRealFunctions(t *testing.T) {
	names := append([]string{}, touchOneItem...)
	for name := range estimates {
		names = append(names, name)
	}
	for name := range refused {
		names = append(names, name)
	}
	for _, name := range names {
		if implementation(name) == nil {
			t.Errorf("there is no %s", name)
		}
	}
}
