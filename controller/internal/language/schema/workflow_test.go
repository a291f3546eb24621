package schema

import (
	"bytes"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"sigs.k8s.io/yaml"

	"oarlock.dev/oarlock/controller/manifest"
)

// readFolder returns the documents below a folder, and the problems of reading them.
func readFolder(t *testing.T, folder string) (docs []manifest.Document, problems manifest.Problems) {
	root := filepath.Join(repository, folder)
	if _, err := os.Stat(root); err != nil && os.Getenv("CI") != "true" {
		t.Skipf("the public test files are missing: %v", err)
	}
	must(t, filepath.WalkDir(root, func(name string, _ fs.DirEntry, err error) error {
		if err != nil || !slices.Contains([]string{".yaml", ".yml", ".json"}, filepath.Ext(name)) {
			return err
		}
		text, err := os.ReadFile(name)
		found, failed := manifest.Read(name, bytes.NewReader(text))
		docs, problems = append(docs, found...), append(problems, failed...)
		return err
	}))
	return docs, problems
}

func TestWhatLintAcceptsFitsTheSchema(t *testing.T) {
	validate := validator(t, Workflow)
	for _, folder := range []string{"examples", "../shared/cases", "../shared/corpus"} {
		t.Run(filepath.Base(folder), func(t *testing.T) {
			docs, problems := readFolder(t, folder)
			refused := map[string]bool{}
			for _, p := range append(problems, manifest.Lint(docs, manifest.Options{})...) {
				refused[p.File] = refused[p.File] || !p.Warning
			}
			docs = slices.DeleteFunc(docs, func(d manifest.Document) bool { return refused[d.File] })
			for _, d := range docs {
				if err := validate(d.JSON); err != nil {
					t.Errorf("%s: %v", d.File, err)
				}
			}
			if t.Logf("%d documents", len(docs)); len(docs) == 0 {
				t.Error("lint accepts nothing")
			}
		})
	}
}

func TestTheSchemaAndLintAgree(t *testing.T) {
	validate := validator(t, Workflow)
	const head = "apiVersion: argoproj.io/v1alpha1\nmetadata: {name: a}\n"
	spec := func(fields, template string) string {
		return "{entrypoint: t, templates: [{name: t, script: {image: i, source: s}, " + template + "}], " + fields + "}"
	}
	workflow := func(fields string) string { return head + "kind: Workflow\nspec: " + spec(fields, "") }
	template := func(fields string) string { return head + "kind: WorkflowTemplate\nspec: " + spec("", fields) }
	cron := func(fields, inner string) string {
		return head + "kind: CronWorkflow\nspec: {schedule: '@daily', workflowSpec: " + spec(inner, "") + ", " + fields + "}"
	}
	// Each text is right with the first word in the place of WORD, and wrong with the second.
	for _, c := range []struct{ text, right, wrong string }{
		{workflow("WORD: 2"), "parallelism", "paralelism"},
		{workflow("WORD: 2"), "podPriority", "PodPriority"},
		{workflow("parallelism: WORD"), "null", "'2'"},
		{workflow("suspend: WORD"), "yes", "'{{workflow.name}}'"},
		{workflow("podGC: {strategy: WORD}"), "OnPodSuccess", "OnPodSucces"},
		{workflow("podGC: {strategy: WORD}"), "''", "3"},
		{workflow("arguments: {parameters: [{name: WORD, value: 1.5, enum: [1.5, true]}]}"), "a", "1"},
		{workflow("nodeSelector: {a: WORD}"), "b", "true"},
		{workflow("volumes: [{name: v, emptyDir: {sizeLimit: WORD}}]"), "0.5", "true"},
		{workflow("synchronization: {mutex: WORD}"), "{name: a}", "[{name: a}]"},
		{workflow("") + "\nWORD: {phase: Running}", "status", "statos"},
		{strings.Replace(workflow(""), "{name: a}", "{name: a, creationTimestamp: null, WORD: b}", 1), "clusterName", "cluster"},
		{strings.Replace(template("WORD: 1m"), "WorkflowTemplate", "ClusterWorkflowTemplate", 1), "timeout", "timeOut"},
		{template("retryStrategy: {limit: WORD}"), "'{{workflow.parameters.n}}'", "1.5"},
		{template("retryStrategy: {limit: 2, retryPolicy: WORD}"), "OnError", "OnErrors"},
		{template("sidecars: [{name: s, image: i, mirrorVolumeMounts: true, WORD: [a]}]"), "args", "arg"},
		{template("sidecars: [{name: s, image: i, ports: [{containerPort: WORD}]}]"), "80", "http"},
		{template("memoize: {key: k, cache: {configMap: {name: c, WORD: k}}}"), "key", "keys"},
		{template("metrics: {prometheus: [{name: m, help: h, gauge: {value: WORD, operation: Set}}]}"), "'1'", "1"},
		{template("metrics: {prometheus: [{name: m, help: h, histogram: {value: '1', buckets: [1.5, WORD]}}]}"), "'2'", "{}"},
		{template("}, {name: u, steps: WORD"), "[[{name: s, template: t, withItems: [1, {a: b}]}]]", "[{name: s, template: t}]"},
		{template("}, {name: u, dag: {tasks: [{name: s, inline: {WORD: {}}}]}"), "suspend", "suspended"},
		{cron("concurrencyPolicy: WORD", ""), "Forbid", "Never"},
		{cron("WORD: UTC", ""), "timezone", "entrypoint"},
		{cron("", "WORD: a"), "serviceAccountName", "serviceAccount"},
		{"kind: List\nitems:\n- " + strings.ReplaceAll(workflow("WORD: 2"), "\n", "\n  "), "priority", "priorty"},
		{strings.Replace(workflow(""), "argoproj.io/v1alpha1", "WORD", 1), "argoproj.io/v1", "v1alpha1"},
		{"apiVersion: v1\nWORD: ConfigMap\ndata: {a: b}", "kind", "kin"},
	} {
		for word, want := range map[string]bool{c.right: true, c.wrong: false} {
			text := strings.Replace(c.text, "WORD", word, 1)
			docs, problems := manifest.Read("", strings.NewReader(text))
			problems = append(problems, manifest.Lint(docs, manifest.Options{})...)
			data, err := yaml.YAMLToJSON([]byte(text))
			must(t, err)
			if err := validate(data); (err == nil) != want || problems.Failed() == want {
				t.Errorf("%s\nthe schema says %v\nlint says %v", text, err, problems)
			}
		}
	}
}
