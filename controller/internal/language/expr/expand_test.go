package expr

import (
	"encoding/json"
	"errors"
	"reflect"
	"strings"
	"testing"
	"time"
)

var testVars = Map{
	"workflow.name":                        "wf",
	"workflow.parameters":                  `[{"name":"a","value":"1"}]`,
	"workflow.parameters.a":                "1",
	"workflow.parameters.east-1":           "ohio",
	"workflow.parameters.config":           `{"people":[{"name":"Ada","age":36},{"name":"Bo","age":43}]}`,
	"workflow.labels.app.example.com/name": "shop",
	"inputs.parameters.region":             "east",
	"inputs.parameters.tag":                "{{workflow.name}}",
	"inputs.parameters.name":               "workflow.name",
	"inputs.parameters.raw":                "\x1b[1m\"q\"\\\x00\n",
	"inputs.parameters.id":                 "9007199254740993",
	"item":                                 `{"app":"api"}`,
	"item.app":                             "api",
	"steps.skipped.status":                 "Skipped",
	"steps.flip-coin.status":               "Succeeded",
	"steps.flip-coin.outputs.result":       "heads",
}

func testEnv() Env {
	return Env{Vars: testVars, Now: time.Date(2026, 3, 4, 23, 30, 0, 0, time.UTC), Seed: 7, Strict: true}
}

func TestExpand(t *testing.T) {
	for text, want := range map[string]string{
		"a {{workflow.name}} {{ item.app }}": "a wf api",
		"{{workflow.parameters}} {{item}}":   `[{"name":"a","value":"1"}] {"app":"api"}`,
		"{{inputs.parameters.raw}}":          testVars["inputs.parameters.raw"],
		"{{=inputs.parameters.raw}}":         testVars["inputs.parameters.raw"],

		// A value is never scanned again.
		"{{inputs.parameters.tag}} {{=inputs.parameters.tag}}": "{{workflow.name}} {{workflow.name}}",
		"{{ {{inputs.parameters.name}} }}":                     "{{ workflow.name }}",

		// Inner tags build a name.
		"{{workflow.parameters.{{inputs.parameters.region}}-1}}!":                        "ohio!",
		"{{workflow.parameters.{{inputs.parameters.region}}-{{workflow.parameters.a}}}}": "ohio",
		"{{ jinja({{workflow.name}}) }}":                                                 "{{ jinja(wf) }}",
		"unclosed {{ and {{workflow.name}}":                                              "unclosed {{ and wf",
		`{"a":{"b":{{workflow.parameters.a}}}}`:                                          `{"a":{"b":1}}`,
	} {
		if got, err := Expand(text, testEnv()); got != want || err != nil {
			t.Errorf("Expand(%q) = %q, %v; want %q", text, got, err, want)
		}
	}
}

func TestForeignTagsStay(t *testing.T) {
	for _, text := range []string{
		"{{$.inputs.parameters['x']}}", "{{ user.name | upper }}", "{{.Values.x}}", "{{retries}}", "{{=retries}}",
		"{{}}", "{{", "}}", "}}{{", "{{{workflow.name}}}", "{{{{workflow.name}}}}", "{{=cronworkflow.name}}",
		"{{=<% %>=}}", "{{=nosuch(workflow.name)}}", "{{=sprig.nosuch(1)}}",
	} {
		if got, err := Expand(text, testEnv()); got != text || err != nil {
			t.Errorf("Expand(%q) = %q, %v", text, got, err)
		}
	}
}

func TestAFunctionThatArgoWouldRunIsNeverLeftAsText(t *testing.T) {
	if got, err := Expand("{{=sprig.bcrypt('a')}}", Env{}); err == nil {
		t.Errorf("got %q", got)
	}
}

func TestMissingVariables(t *testing.T) {
	lenient := testEnv()
	lenient.Strict = false
	for text, name := range map[string]string{
		"{{steps.skipped.outputs.result}}":             "steps.skipped.outputs.result",
		"{{=steps.skipped.outputs.result}}":            "steps.skipped.outputs.result",
		"{{=sprig.trim(inputs.parameters.typo)}}":      "inputs.parameters.typo",
		"{{=steps.later.status == 'Running'}}":         "steps.later.status",
		"{{=steps.x.id ?? tasks.y.id}}":                "tasks.y.id",
		"{{workflow.parameters.{{workflow.missing}}}}": "workflow.missing",
	} {
		_, err := Expand(text, testEnv())
		if missing, ok := errors.AsType[*MissingError](err); !ok || missing.Name != name {
			t.Errorf("Expand(%q): %v; want %s to be missing", text, err, name)
		}
		if got, err := Expand(text, lenient); got != text || err != nil {
			t.Errorf("lenient Expand(%q) = %q, %v", text, got, err)
		}
	}
}

func TestTags(t *testing.T) {
	got := Tags("{{ a.b }} {{= 1 + 2 }} {{steps.{{item}}.id}} {{")
	want := []Tag{{Body: "a.b"}, {Body: "1 + 2", Expression: true}, {Body: "steps.", Partial: true}, {Body: "item"}}
	if !reflect.DeepEqual(got, want) {
		t.Errorf("got %+v", got)
	}
}

func TestExpandTree(t *testing.T) {
	type name string
	type tree struct {
		Name   *name
		Labels map[string]string
		Args   []string
		Plain  []string
		Any    any
		Raw    json.RawMessage
		hidden string
	}
	build := func(text, raw string) *tree {
		return &tree{
			Name: new(name(text)), Labels: map[string]string{text: text}, Args: []string{"x", text},
			Plain: []string{"y"}, Any: []any{text, 1, nil}, Raw: json.RawMessage(raw), hidden: "{{item}}",
		}
	}
	const raw = `{"z": 9007199254740993, "{{item.app}}": ["{{inputs.parameters.raw}}", "\u0041"]}`
	in := build("{{workflow.name}}", raw)
	got, err := ExpandTree(in, testEnv())
	want := build("wf", `{"z": 9007199254740993, "api": ["\u001b[1m\"q\"\\\u0000\n", "\u0041"]}`)
	if err != nil || !reflect.DeepEqual(got, want) {
		t.Fatalf("got %+v (%s), %v", got, got.Raw, err)
	}
	if !reflect.DeepEqual(in, build("{{workflow.name}}", raw)) {
		t.Error("the original was changed")
	}
	if &got.Plain[0] != &in.Plain[0] {
		t.Error("a part without tags was copied")
	}
	if _, err := ExpandTree(build("{{pod.name}}", "1"), testEnv()); err == nil {
		t.Error("a missing variable was not reported")
	}
}

func FuzzExpand(f *testing.F) {
	for _, seed := range []string{"a{{item}}b", "{{steps.{{item.app}}.id}}", "{{=map(1..3, # * 2)}}", "{{{{ {{}}}", "{{=sprig.trim(item?.app ?? '')}}"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		var joined strings.Builder
		for p := range pieces(text) {
			joined.WriteString(p.source)
		}
		if joined.String() != text {
			t.Fatalf("the pieces make %q", joined.String())
		}
		first, _ := Expand(text, testEnv())
		if second, _ := Expand(text, testEnv()); first != second {
			t.Fatalf("%q, then %q", first, second)
		}
		if got, err := Expand("{{item}}", Env{Vars: Map{"item": text}}); got != text || err != nil {
			t.Fatalf("as a value it became %q, %v", got, err)
		}
	})
}

func BenchmarkExpandLoopItem(b *testing.B) {
	for b.Loop() {
		if _, err := Expand("{{item.app}} {{=asInt(workflow.parameters.a) + 1}}", testEnv()); err != nil {
			b.Fatal(err)
		}
	}
}
