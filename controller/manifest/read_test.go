package manifest

import (
	"bytes"
	"encoding/json"
	"fmt"
	"reflect"
	"strings"
	"testing"

	"golang.org/x/text/encoding/unicode"
	"sigs.k8s.io/yaml"
)

func read(t *testing.T, name, text string) []Document {
	t.Helper()
	docs, problems := Read(name, strings.NewReader(text))
	if problems.Failed() {
		t.Fatalf("%s: %v", name, problems)
	}
	return docs
}

func sameJSON(a, b []byte) bool {
	parse := func(data []byte) (v any) {
		dec := json.NewDecoder(bytes.NewReader(data))
		dec.UseNumber()
		if err := dec.Decode(&v); err != nil {
			return err
		}
		return v
	}
	return reflect.DeepEqual(parse(a), parse(b))
}

func TestValuesAreThoseThatKubectlSends(t *testing.T) {
	for _, text := range []string{
		"v: [y, No, on, OFF, tRue, 'yes', ~, Null, '', =, <<]",
		"v: [0, -0, +1, 017, 0o17, 0x1F, 0b11, -0b11, 089, 1_000, 1:30, 9223372036854775807, 18446744073709551615]",
		"v: [1.0, 3.10, .5, -.5, 1., 1e3, 1e-7, 1e400, 1.2.3, 0x1p4, +, -a, ., .a, _1, 1_, +Inf, NaN, 1_0.5]",
		"v: [2001-01-01, 2001-01-01T00:00:00Z, !!str 1, !!int '1', !!float 1, !!binary aGk=, !custom 1]",
		"v: {1: a, true: b, y2: c, 1.5: d, '<<': e}",
		"v: |+\n  a <b> &\n\nw: >-\n  c\n  d\nx: \"\\e\\u2028\"",
		"a: &a {p: 1, q: 1}\nb: &b {<<: *a, q: 2, r: 2}\nc: {<<: [*b, {r: 3, s: 3}], p: 4}\nd: {q: 5, <<: *a}\ne: [*a, &s x, *s]",
	} {
		want, err := yaml.YAMLToJSON([]byte(text))
		if err != nil {
			t.Fatal(text, err)
		}
		if got := read(t, "f", text)[0].JSON; !sameJSON(got, want) {
			t.Errorf("%s\ngot  %s\nwant %s", text, got, want)
		}
	}
	const large = `{"v":123456789012345678901234567890}`
	for _, text := range []string{large, "v: 123456789012345678901234567890"} {
		if got := read(t, "f", text)[0].JSON; string(got) != large {
			t.Errorf("%s lost digits: %s", text, got)
		}
	}
}

func TestFilesAsPeopleSaveThem(t *testing.T) {
	const (
		clean  = "kind: K\nmetadata:\n  name: a\ndata: |\n  é/😀\n  b\n"
		asJSON = "{\n\t\"kind\": \"K\",\n\t\"metadata\": {\"name\": \"a\"},\n\t\"data\": \"\\u00e9\\/\\ud83d\\ude00\\nb\\n\"\n}\n"
	)
	utf16 := func(order unicode.Endianness, text string) string {
		encoded, _ := unicode.UTF16(order, unicode.UseBOM).NewEncoder().String(text)
		return encoded
	}
	want := read(t, "clean", clean)[0]
	for name, text := range map[string]string{
		"CRLF":            strings.ReplaceAll(clean, "\n", "\r\n"),
		"BOM":             "\ufeff" + clean,
		"UTF-16LE":        utf16(unicode.LittleEndian, clean),
		"UTF-16BE JSON":   utf16(unicode.BigEndian, asJSON),
		"JSON":            "\t" + asJSON,
		"flow":            `{kind: K, metadata: {name: a}, data: "é/😀\nb\n"}`,
		"empty documents": "# a\n---\n---\n" + clean + "...\n---\n# b\n",
		"List":            `{"kind": "List", "items": [{"kind": "KList", "items": [` + asJSON + `]}]}`,
	} {
		docs := read(t, name, text)
		if len(docs) != 1 || docs[0].Kind != "K" || docs[0].Name != "a" || !sameJSON(docs[0].JSON, want.JSON) {
			t.Errorf("%s: got %+v", name, docs)
		}
	}
	for _, text := range []string{clean + "---\n" + clean, asJSON + asJSON, `{"a": 1}` + "\n---\n" + clean} {
		if docs := read(t, "two", text); len(docs) != 2 {
			t.Errorf("%d documents in %q", len(docs), text)
		}
	}
}

func TestBadFiles(t *testing.T) {
	for text, want := range map[string]string{
		"a: 1\nb: c: d\n":                          "f:2:1: not valid YAML: mapping values are not allowed",
		"a: 1\nb:\n\tc: d\n":                       "f:3:1: not valid YAML: found character that cannot start any token; indent with spaces",
		"x\n---\nb:\n  - c: 1\n    d: 1\n  e: 2\n": "f:6:1: not valid YAML: did not find expected '-' indicator",
		"a: 1\nb: 2\nc: {{x}} y\n":                 "f:3:1: not valid YAML: did not find expected key; put a value that starts with {{ in quotes",
		"a: 1\nb: c\n\td: e\n":                     "f:3:1: not valid YAML: found a tab character that violates indentation; indent with spaces",
		"a: 1\nb: |\n  c\n  \td\n\te\n":            "f:5:1: not valid YAML: found a tab character where",
		"a: 1\nb: *gone\n":                         "f:2:4: not valid YAML: unknown anchor",
		"a: 1\nb: é\x1b[2J\n":                      "f:2:5: not valid YAML: control characters",
		"a: 1\nb: \xe9\n":                          "f:2:4: the file is not UTF-8 text",
		"{\"a\": 1,\n \"b\": [1}":                  "f:2:9: not valid JSON: invalid character '}'",
		"{\"a\": 1,\n \"b\": [1":                   "f:2:9: not valid JSON: unexpected",
		"a: 1\nb: 2\na: 3\n":                       `f:3:1: duplicate key "a", first given on line 1`,
		"{\"a\": 1,\n \"a\": 2}":                   `f:2:2: duplicate key "a", first given on line 1`,
		"a: {{inputs.parameters.x}}":               "f:1:5: a key must be plain text; if this is a {{tag}}, put the whole value in quotes",
		"{{- if .Values.on }}\na: 1":               "f:1:2: not valid YAML or JSON: it starts with {{",
		"a: .inf":                                  "f:1:4: JSON has no number .inf",
		"a: {<<: 1}":                               "f:1:9: << takes a mapping",
		"a: &a {b: 1}\nc: {b: 2, <<: *a}":          `f:2:5: warning: the << below replaces "b"`,
		"a: &a [*a]":                               "f:1:8: values are nested more than 512 deep, or an alias holds itself",
		"a: &a {<<: *a}":                           "f:1:12: values are nested more than 512 deep, or an alias holds itself",
	} {
		if _, problems := Read("f", strings.NewReader(text)); len(problems) != 1 || !strings.HasPrefix(problems[0].String(), want) {
			t.Errorf("%q: got %v, want %s", text, problems, want)
		}
	}
}

// bomb doubles a value many times over, through aliases.
func bomb(seed, double string) string {
	text := "a0: &a0 " + seed + "\n"
	for i := range 60 {
		text += fmt.Sprintf("a%d: &a%[1]d "+double+"\n", i+1, i)
	}
	return text
}

var oversized = map[string]struct{ text, want string }{
	"size":        {"a: " + strings.Repeat("x", maxFileSize), "larger than the limit of 8 MiB"},
	"values":      {"[" + strings.Repeat("a,", maxMarks) + "]", "too many values"},
	"documents":   {strings.Repeat("---\n", maxDocuments+1), "more than 10000 documents"},
	"YAML depth":  {strings.Repeat("[", 600) + strings.Repeat("]", 600), "nested more than 512 deep"},
	"block depth": {strings.Repeat("- ", 100_000), "max depth"},
	"JSON depth":  {strings.Repeat(`{"a":`, 100_000), "nested more than 512 deep"},
	"aliases":     {bomb("[]", "[*a%d, *a%[2]d]"), "with its aliases expanded"},
	"merges":      {bomb("{}", "{<<: [*a%d, *a%[2]d]}"), "with its aliases expanded"},
	"long alias":  {bomb(strings.Repeat("x", 1<<20), "[*a%d, *a%[2]d]"), "with its aliases expanded"},
}

func TestLimits(t *testing.T) {
	for name, c := range oversized {
		if docs, problems := Read("f", strings.NewReader(c.text)); len(docs) > 0 || len(problems) != 1 || !strings.Contains(problems[0].Cause, c.want) {
			t.Errorf("%s: got %d documents and %v", name, len(docs), problems)
		}
	}
}

func BenchmarkRefusal(b *testing.B) {
	for name, c := range oversized {
		b.Run(name, func(b *testing.B) {
			b.ReportAllocs()
			for b.Loop() {
				Read("f", strings.NewReader(c.text))
			}
		})
	}
}

func FuzzRead(f *testing.F) {
	f.Add(faultyWorkflow)
	f.Add("a: &a {b: [1, !!binary aGk=]}\nc: {<<: [*a]}\n---\nkind: List\nitems: [{kind: Workflow}, 1]")
	f.Add(`{"apiVersion": "argoproj.io/v1alpha1", "kind": "WorkflowTemplate", "metadata": {"labels": {"\u001b": 1}}, "spec": null}`)
	f.Fuzz(func(t *testing.T, text string) {
		docs, problems := Read("f", strings.NewReader(text))
		for i, d := range docs {
			if !json.Valid(d.JSON) {
				t.Fatalf("not JSON: %s", d.JSON)
			}
			docs[i] = d.Override("", map[string]string{"a": "b"})
		}
		for _, p := range append(problems, Lint(docs, Options{})...) {
			if p.Line < 1 || p.Column < 1 || strings.ContainsFunc(p.Path+p.Cause, func(r rune) bool { return r < ' ' }) {
				t.Fatalf("bad problem: %#v", p)
			}
		}
	})
}
