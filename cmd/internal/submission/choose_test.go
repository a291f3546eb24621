package submission

import (
	"fmt"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"oarlock.dev/oarlock/controller/api"
)

// argo returns an object whose spec is on its fourth line.
func argo(kind, name, spec string) string {
	return fmt.Sprintf("\napiVersion: argoproj.io/v1alpha1\nkind: %s\nmetadata: {name: %s}\nspec: %s\n", kind, name, spec)
}

func cron(name, workflowSpec string) string {
	return argo("CronWorkflow", name, "\n  schedules: ['0 0 * * *']\n  workflowSpec: "+workflowSpec)
}

const leaf = "{entrypoint: main, templates: [{name: main, container: {image: a, command: [a]}}]}"

func calling(name string) string {
	return "{entrypoint: main, templates: [{name: main, steps: [[{name: a, templateRef: {name: " + name + ", template: main}}]]}]}"
}

func TestWhatIsRunAndApplied(t *testing.T) {
	a, b := argo("WorkflowTemplate", "a", leaf), argo("WorkflowTemplate", "b", calling("a"))
	nightly, wf := cron("nightly", "{workflowTemplateRef: {name: b}}"), argo("Workflow", "w", leaf)
	for _, c := range []struct {
		options Options
		texts   []string
		want    string
	}{
		{Options{}, []string{a}, "a a-"},
		{Options{}, []string{a, b, library}, "a b library b-"},
		{Options{}, []string{nightly, a, b}, "a b nightly-"},
		{Options{}, []string{wf, nightly, a, b}, "nightly a b w"},
		{Options{}, []string{argo("WorkflowTemplate", "self", calling("self")), library}, "self library self-"},
		{Options{}, []string{a, strings.Replace(b, "entrypoint: main, ", "", 1)}, "a b a-"},
		{Options{Entrypoint: "call"}, []string{a, library}, "a library library-"},
		{Options{From: "WorkflowTemplate/a"}, []string{wf, nightly, a, b}, "a b a-"},
		{Options{From: "a"}, []string{wf, a, "\napiVersion: oarlock.dev/v1alpha1\nkind: Test\nmetadata: {name: t}\n"}, "a a-"},
		{Options{From: "cronwf/nightly"}, []string{cron("other", leaf), nightly, a, b}, "a b nightly-"},
		{Options{From: "workflows/w-"}, []string{wf, workflow, library}, "library w-"},
		{Options{}, []string{a, argo("ClusterWorkflowTemplate", "a", leaf), cron("c", leaf)},
			"the files hold 3 objects that can be run; choose one with --from: " +
				"workflowtemplate/a (file.yaml), clusterworkflowtemplate/a (file.yaml), cronworkflow/c (file.yaml)"},
	} {
		s, err := submit(t, c.options, c.texts...)
		got := fmt.Sprint(err)
		if err == nil {
			var names []string
			for _, d := range s.docs {
				names = append(names, writtenName(d))
			}
			got = strings.Join(names, " ")
		}
		if got != c.want {
			t.Errorf("got %q; want %q", got, c.want)
		}
	}
}

func TestWorkflowOfATemplate(t *testing.T) {
	for kind, label := range map[string]string{
		api.KindWorkflowTemplate: api.LabelWorkflowTemplate, api.KindClusterWorkflowTemplate: api.LabelClusterWorkflowTemplate,
	} {
		s, err := submit(t, Options{Parameters: map[string]string{"n": "1"}}, argo(kind, "a", leaf))
		if err != nil {
			t.Fatal(err)
		}
		ref := object{"name": "a"}
		if kind == api.KindClusterWorkflowTemplate {
			ref["clusterScope"] = true
		}
		want := object{
			"apiVersion": api.APIVersion, "kind": api.KindWorkflow, "metadata": object{"generateName": "a-", "labels": object{label: "a"}},
			"spec": object{"workflowTemplateRef": ref, "arguments": object{"parameters": []any{object{"name": "n", "value": "1"}}}},
		}
		if diff := cmp.Diff(want, parse(s.docs[s.workflow].JSON)); diff != "" {
			t.Error(diff)
		}
	}
}
