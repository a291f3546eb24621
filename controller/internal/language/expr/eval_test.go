package expr

import (
	"iter"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	reference "github.com/expr-lang/expr"
	"github.com/google/go-cmp/cmp"
)

func expandExpression(source string, env Env) (string, error) { return Expand("{{="+source+" }}", env) }

func TestExpressions(t *testing.T) {
	for source, want := range map[string]string{
		`asInt(workflow.parameters.a) * 10`:             "10",
		`asInt(inputs.parameters.id) + 1`:               "9007199254740994",
		`asFloat('1.5')`:                                "1.5",
		`steps['flip-coin'].outputs.result`:             "heads",
		`steps['flip-' + 'coin'].outputs`:               `{"result":"heads"}`,
		`workflow.labels['app.example.com/name']`:       "shop",
		`$env.workflow.name`:                            "wf",
		`workflow.name[0]`:                              "119",
		`keys(workflow.parameters)`:                     `["a","config","east-1"]`,
		`item`:                                          `{"app":"api"}`,
		`let item = 2; item + 1`:                        "3",
		`'zone' in item ? item['zone'] : 'anywhere'`:    "anywhere",
		`'app' in item ? item['app'] : 'anywhere'`:      "api",
		`steps.skipped.outputs.result ?? 'fallback'`:    "fallback",
		`(true ? tasks.a.id : 'b') ?? 'fallback'`:       "fallback",
		`steps.skipped.outputs.result == 'x'`:           "false",
		`tasks.unknown.id == nil`:                       "true",
		`[tasks?.unknown.id]`:                           "[null]",
		`sprig.default('d', inputs.parameters.missing)`: "d",

		`steps.skipped.status == 'Succeeded' ? steps.skipped.outputs.result : 'other'`: "other",
		`jsonpath(workflow.parameters.config, '$.people[?(@.age>40)].name')`:           `["Bo"]`,
		`toJson(filter([1, 3], {# > 1}))`:                                              "[3]",

		`jsonpath(item, '$.app') + fromJSON(workflow.parameters)[0].name`: "apia",
		`jsonpath('[{"id": 9007199254740993}]', '$[*].id')`:               "[9007199254740993]",
		`fromJSON('[-9007199254740993, 3, 1e30]') | map(type(#))`:         `["int","float","float"]`,
		`'id-' + string(fromJSON('20310704'))`:                            "id-20310704",

		`now()`:                                    "2026-03-04T23:30:00Z",
		`now().Local().Hour()`:                     "23",
		`now().In(timezone('Asia/Tokyo')).Day()`:   "5",
		`sprig.date('2006-01-02 15', sprig.now())`: "2026-03-04 23",
		`sprig.dateInZone('15', 0, 'Local')`:       "00",
		`sprig.ago(date('2026-03-04'))`:            "23h30m0s",
		`sprig.durationRound(date('2026-03-01'))`:  "3d",
		`sprig.toDate('2006', '2020').Unix()`:      "1577836800",
		`sprig.keys({b: 1, a: 2, c: 3})`:           `["a","b","c"]`,
		`sprig.values({b: 1, a: 2, c: 3})`:         `[2,1,3]`,
		`toPairs({b: 1, a: 2})`:                    `[["a",2],["b",1]]`,
	} {
		if got, err := expandExpression(source, testEnv()); got != want || err != nil {
			t.Errorf("%s = %q, %v; want %q", source, got, err, want)
		}
	}
}

// The rewriting must not change what an expression means.
func TestAgreesWithExprItself(t *testing.T) {
	for _, source := range []string{
		`1 < 2 < 3`, `-2 ** 2 + 7 % 4 / 2`, `not (1 in [2]) and 'a' not in {b: 1}`, `'abc' matches '^a' && 'abc' contains 'b'`,
		`[1, 2, 3][1:][0]`, `'abc'[:2]`, `let a = 1; let b = a + 1; [a, b]`, `if 1 > 2 { 'a' } else { 'b' }`, `nil ?? 1`, `false ?: 2`,
		`fromJSON('{}').a?.b.c`, `[1, fromJSON('{}').a?.b.Hour(), 2]`, `{('a' + 'b'): 1}`, `1..4 | map(# * #index) | sum()`,
		`reduce(1..4, #acc + #, 10)`, `sortBy([{a: 1}, {a: 2}], .a, 'desc')`, `groupBy(1..4, # % 2)`, `count([true, false])`,
		`[all(1..3, # > 0), one(1..3, # > 2), findLast(1..3, # < 3)]`, `flatten([[1], [[2]]])`, `concat([1], [2]) | reverse()`,
		`[len('né'), max(1, 2.5), get([1], 5), type(1), string(1.5), repeat('a', 2), trim('_a_', '_'), uniq([1, 1])]`,
		`date('2020-01-02') + duration('1h') > date('02/01/20', '02/01/06', 'Europe/Oslo')`, `duration('90m').Hours()`,
		`sprig.regexReplaceAll('(a*)b', 'aab b', '<$1>')`, `sprig.regexSplit('', 'né', -1)`, `sprig.regexFindAll('^a|$', 'aaa', -1)`,
		`sprig.mustMerge({a: 1}, {a: 2, b: [3]})`, `sprig.semver('1.2.3').Minor()`, `sprig.seq(5, -2, 1)`, `sprig.untilStep(0, 6, 2)`,
		`sprig.dig('a', 'b', 0, {a: {b: 2}})`, `sprig.list(1, nil)`, `sprig.nindent(2, 'a')`, `sprig.round(1.25, 1)`,
	} {
		want, err := reference.Eval(source, map[string]any{"sprig": sprigFunctions()})
		if err != nil {
			t.Fatalf("%s: %v", source, err)
		}
		if got, err := Eval(source, Env{}); err != nil || !cmp.Equal(got, want) {
			t.Errorf("%s = %#v, %v; want %#v", source, got, err, want)
		}
	}
}

func TestAMalformedBareExpressionIsAnError(t *testing.T) {
	for source, want := range map[string]string{`1 +`: "unexpected token", `nosuch(1)`: "no function nosuch"} {
		if _, err := Eval(source, testEnv()); !IsMalformed(err) || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: %v; want %q", source, err, want)
		}
	}
}

func TestErrorsNameTheCause(t *testing.T) {
	for source, want := range map[string]string{
		`nil`:                        "gives nil",
		`asInt('x')`:                 "int(x)",
		`sprig.env('HOME')`:          "sprig.env is not available",
		`sprig.getHostByName('x')`:   "sprig.getHostByName is not available",
		`sprig.genPrivateKey('rsa')`: "sprig.genPrivateKey is not available",
		`let f = sprig.env; f('x')`:  "called by its name",
		`sprig.trim()`:               "sprig.trim takes 1 argument(s), and got 0",
		`sprig.trunc('a', 'b')`:      "argument 1 of sprig.trunc must be int, and is string",
		`sprig.fail('no way')`:       "no way",
		`sprig.div(1, 0)`:            "divide by zero",
		`fromJSON('1 2')`:            "after top-level value",
		`jsonpath('{', '$')`:         "not JSON",
	} {
		if _, err := expandExpression(source, testEnv()); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: %v; want %q", source, err, want)
		}
	}
}

func TestEvalBoolAndText(t *testing.T) {
	if holds, err := EvalBool(`steps.skipped.status == "Skipped"`, testEnv()); !holds || err != nil {
		t.Errorf("got %v, %v", holds, err)
	}
	if _, err := EvalBool(`"true"`, testEnv()); err == nil {
		t.Error("a string passed for a condition")
	}
	for source, want := range map[string]string{`[1, 2]`: "[1 2]", `fromJSON('20310704')`: "20310704", `3 / 2`: "1.5"} {
		if text, err := EvalText(source, testEnv()); text != want || err != nil {
			t.Errorf("%s = %q, %v; want %q", source, text, err, want)
		}
	}
}

func TestChanceFollowsTheSeed(t *testing.T) {
	const text = "{{=sprig.uuidv4()}} {{=sprig.uuidv4()}} {{=sprig.randAlpha(9)}} {{=sprig.randInt(5, 6)}} {{=sprig.shuffle('abcdef')}}"
	first, err := Expand(text, Env{Seed: 1, Strict: true})
	again, _ := Expand(text, Env{Seed: 1})
	other, _ := Expand(text, Env{Seed: 2})
	shape := regexp.MustCompile(`^([0-9a-f-]{14}4[0-9a-f-]{21} ){2}[a-zA-Z]{9} 5 [a-f]{6}$`)
	if words := strings.Fields(first); err != nil || !shape.MatchString(first) || words[0] == words[1] || first != again || first == other {
		t.Errorf("got %q (%v), %q and %q", first, err, again, other)
	}
}

func TestMachineZoneIsIgnored(t *testing.T) {
	defer func(zone *time.Location) { time.Local = zone }(time.Local)
	time.Local = time.FixedZone(localZone, 9*3600)
	TestExpressions(t)
	TestWhen(t)
}

func TestVariables(t *testing.T) {
	got, err := Variables(`let x = item; steps[x].id + sprig.trim(tasks['a-b'].outputs.result) + now().Format(item)`)
	if want := []string{"item", "steps", "tasks.a-b.outputs.result"}; err != nil || !slices.Equal(got, want) {
		t.Errorf("got %q, %v", got, err)
	}
}

type recordedVars struct {
	Map
	prefixes *[]string
}

func (v recordedVars) Names(prefix string) iter.Seq[string] {
	*v.prefixes = append(*v.prefixes, prefix)
	return v.Map.Names(prefix)
}

func TestReadsOnlyWhatItNames(t *testing.T) {
	var prefixes []string
	_, err := Eval(`steps[item.app == 'api' ? 'skipped' : 'x'].status`, Env{Vars: recordedVars{testVars, &prefixes}})
	if want := []string{"item.app.", "steps.skipped.status."}; err != nil || !slices.Equal(prefixes, want) {
		t.Errorf("listed %q, %v", prefixes, err)
	}
}

func TestCompilesOnce(t *testing.T) {
	e := newEvaluation(Env{})
	first, _ := e.compile("item + 1")
	if second, _ := e.compile("item + 1"); first == nil || first != second {
		t.Error("compiled twice")
	}
}
