package findings

import (
	"encoding/json"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/tidwall/gjson"
	"pgregory.net/rapid"

	"oarlock.dev/oarlock/controller/manifest"
)

var inSubfolder = Checkout{root: "/repo", dir: "/repo/flows"}

func TestAnnotations(t *testing.T) {
	for want, p := range map[string]manifest.Problem{
		"::error file=flows/a.yaml,line=3,col=7::flows/a.yaml:3: spec.x: unknown": {
			File: "./a.yaml", Line: 3, Column: 7, Path: "spec.x", Cause: "unknown",
		},
		"::warning file=a%2Cline=9%3A%3A%250A%0A,line=1::a,line=9::%250A%0A:1: 5%25, a: b%0Ac\\r": {
			File: "/repo/a,line=9::%0A\n", Line: 1, Cause: "5%, a: b\nc\r", Warning: true,
		},
		"::error file=/other/a.yaml,line=1::/other/a.yaml:1: x": {File: "../../other/a.yaml", Line: 1, Cause: "x"},
		"::error::Workflow/team/a: spec.x: unknown":             {File: "Workflow/team/a", Path: "spec.x", Cause: "unknown"},
	} {
		var out strings.Builder
		if err := inSubfolder.WriteGitHub(&out, manifest.Problems{p}); err != nil || out.String() != want+"\n" {
			t.Errorf("error %v\n got %q\nwant %q", err, out.String(), want)
		}
	}
}

func TestUsersTextStartsNoCommand(t *testing.T) {
	pieces := rapid.SliceOf(rapid.SampledFrom([]string{":", "::", "#", "##[", "[", "\n", "\r", " ", "\t", "\u00a0", "\u0085", "\x1b[0m", "%0A", ",", "a"}))
	rapid.Check(t, func(t *rapid.T) {
		text := strings.Join(pieces.Draw(t, "text"), "")
		for line := range strings.FieldsFuncSeq(Inert(text), func(r rune) bool { return r == '\n' || r == '\r' }) {
			if strings.HasPrefix(strings.TrimSpace(line), "::") || strings.Contains(line, "##[") {
				t.Fatalf("%q is a command", line)
			}
		}
		var out strings.Builder
		_ = inSubfolder.WriteGitHub(&out, manifest.Problems{{File: text, Line: 4, Column: 2, Path: text, Cause: text}})
		line := strings.TrimSuffix(out.String(), "\n")
		head, _, _ := strings.Cut(line[len("::"):], "::")
		if _, rest, _ := strings.Cut(head, ","); rest != "line=4,col=2" || strings.ContainsAny(line, "\r\n\x1b") {
			t.Fatalf("%q is not one annotation", line)
		}
	})
}

func TestSARIF(t *testing.T) {
	var out strings.Builder
	err := inSubfolder.WriteSARIF(&out, manifest.Problems{
		{File: "../c:é #1?%.yaml", Line: 3, Column: 7, Path: "spec.a[0]", Cause: "{{item}} [see](https://example.com)"},
		{File: "/other/a b.yaml", Line: 1, Cause: "odd", Warning: true},
		{File: "Workflow/team/a", Cause: "odd"},
	})
	if err != nil || !json.Valid([]byte(out.String())) {
		t.Fatal(err, out.String())
	}
	const place = ".locations.0.physicalLocation"
	for path, want := range map[string]string{
		"tool.driver.rules.#.id":                      `["invalid-workflow","likely-mistake"]`,
		"results.#.ruleId":                            `["invalid-workflow","likely-mistake","invalid-workflow"]`,
		"results.#.level":                             `["error","warning","error"]`,
		"results.#.message.text":                      `["spec.a[0]: {{{{item}}}} [see] (https://example.com)","odd","Workflow/team/a: odd"]`,
		"results.#" + place + ".artifactLocation.uri": `["c%3A%C3%A9%20%231%3F%25.yaml","file:///other/a%20b.yaml"]`,
		"results.#" + place + ".region":               `[{"startLine":3,"startColumn":7},{"startLine":1}]`,
	} {
		if got := gjson.Get(out.String(), "runs.0."+path+"|@ugly").Raw; got != want {
			t.Errorf("%s is %s, want %s", path, got, want)
		}
	}
}

func TestPathsStartAtTheRepository(t *testing.T) {
	root := t.TempDir()
	for _, folder := range []string{".git", "flows/etl"} {
		if err := os.MkdirAll(filepath.Join(root, folder), 0o755); err != nil {
			t.Fatal(err)
		}
	}
	t.Chdir(filepath.Join(root, "flows/etl"))
	if got := Here().path("../a.yaml"); got != "flows/a.yaml" {
		t.Errorf("got %s", got)
	}
}
