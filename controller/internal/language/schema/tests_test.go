package schema

import (
	"os"
	"strings"
	"testing"

	"github.com/tidwall/gjson"
	"sigs.k8s.io/yaml"

	"oarlock.dev/oarlock/controller/internal/offline/testspec"
)

func TestTheSchemaAndTheParserOfTestsAgree(t *testing.T) {
	validate := validator(t, Test)
	// Each spec is right with the first word in the place of WORD, and wrong with the second.
	for _, c := range []struct{ spec, right, wrong string }{
		{"WORD: [a.yaml]", "files", "file"},
		{"files: WORD", "null", "a.yaml"},
		{"WORD: {a: 1, b: [c], d: true}", "parameters", "Parameters"},
		{"now: WORD", "'2030-03-31T03:00:00+02:00'", "2030"},
		{"steps: [{template: a, exitCode: WORD}]", "1", "'1'"},
		{"steps: [{template: a, fault: WORD}]", "Evicted", "'{{item}}'"},
		{"steps: [{template: a, duration: WORD}]", "1h0.5m", "5 minutes"},
		{"steps: [{template: a, duration: WORD, pending: 7d}]", "90", "1.5"},
		{"actions: [{do: WORD}]", "resume", "Resume"},
		{"expect: {phase: WORD}", "Failed", "Failure"},
		{"expect: {nodes: {a: WORD}}", "Omitted", "Done"},
		{"expect: {nodes: {a: {phase: Failed, WORD: 1}}}", "exitCode", "exit"},
		{"expect: {nodes: {a: {pod: {spec: {WORD: {gpu: true}}}}}}", "nodeSelector", "nodeSelectors"},
		{"expect: {nodes: {a: {container: {args: WORD}}}}", "[a, 1]", "a"},
	} {
		for word, want := range map[string]bool{c.right: true, c.wrong: false} {
			spec := strings.Replace(c.spec, "WORD", word, 1)
			data, err := yaml.YAMLToJSON([]byte("{apiVersion: oarlock.dev/v1alpha1, kind: Test, metadata: {name: a}, spec: {" + spec + "}}"))
			must(t, err)
			_, problems := testspec.Parse(data)
			if err := validate(data); (err == nil) != want || (len(problems) == 0) != want {
				t.Errorf("%s\nthe schema says %v\nthe parser says %v", spec, err, problems)
			}
		}
	}
}

func TestTheExamplesFitTheSchemaOfTests(t *testing.T) {
	validate := validator(t, Test)
	docs, _ := readFolder(t, "examples")
	for _, d := range docs {
		if err := validate(d.JSON); err != nil {
			t.Errorf("%s: %v", d.File, err)
		}
	}
}

func TestDocCommentsDescribeTheFieldsOfTests(t *testing.T) {
	data, err := Test(os.DirFS(repository))
	must(t, err)
	// Mock embeds the struct that has this field.
	if got := gjson.GetBytes(data, `definitions.testspec\.Mock.properties.template.description`).Str; !strings.HasPrefix(got, "template is ") {
		t.Errorf("got %q", got)
	}
}
