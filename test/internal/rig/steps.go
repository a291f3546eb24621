package rig

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"syscall"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/yaml"

	"oarlock.dev/oarlock/controller/api"
)

// Scripts for Shell. They talk to the test through files in a hostPath volume, so what a test learns from them does not
// depend on Kubernetes or the controller.
const (
	// StayAlive makes Alive true until the step's last process has died.
	StayAlive = `[ -p $MARK.alive ] || mkfifo $MARK.alive; exec 3<>$MARK.alive; `
	// Sleep runs until it is killed.
	Sleep = StayAlive + `sleep 1000`
	// Block runs until the Signal "go".
	Block = StayAlive + `until [ -e $MARK.go ]; do sleep 0.2; done`
	// FailOnce fails on the step's first run only.
	FailOnce = `[ $(wc -l <$MARK) -gt 1 ]`
)

// Shell returns a container template that counts its run and then runs a script. Fields are more of the template, in YAML.
func Shell(name, script string, fields ...string) string {
	return fmt.Sprintf(`{name: %s, container: {image: busybox, command: [sh, -c, %q],
		env: [{name: MARK, value: "/marks/{{workflow.name}}.%[1]s"}], volumeMounts: [{name: marks, mountPath: /marks}]}, %[3]s}`,
		name, "echo >>$MARK; "+script, strings.Join(fields, ", "))
}

// Object returns a workflow that starts at its template "main". Settings are more of the spec, in YAML.
func (n *Namespace) Object(name, settings string, templates ...string) *unstructured.Unstructured {
	n.t.Helper()
	data, err := yaml.YAMLToJSON(fmt.Appendf(nil, `{apiVersion: %s, kind: Workflow, metadata: {name: %s},
		spec: {entrypoint: main, volumes: [{name: marks, hostPath: {path: %q}}], templates: [%s], %s}}`,
		api.APIVersion, name, n.marks, strings.Join(templates, ", "), settings))
	Check(n.t, err)
	object := &unstructured.Unstructured{}
	Check(n.t, object.UnmarshalJSON(data))
	return object
}

// Submit creates the workflow that Object returns, and returns its name.
func (n *Namespace) Submit(name, settings string, templates ...string) string {
	n.t.Helper()
	return n.Create(n.Object(name, settings, templates...))
}

func (n *Namespace) mark(workflow, template string) string {
	return filepath.Join(n.marks, workflow+"."+template)
}

// Runs returns how often a workflow's Shell template has really started.
func (n *Namespace) Runs(workflow, template string) int {
	marks, _ := os.ReadFile(n.mark(workflow, template)) // There is no file before the first run.
	return len(marks)
}

// Runs is how often each of some Shell templates runs.
type Runs map[string]int

// ExpectRuns fails the test unless the templates ran as often as given.
func (n *Namespace) ExpectRuns(workflow string, want Runs) {
	n.t.Helper()
	for template, count := range want {
		if got := n.Runs(workflow, template); got != count {
			n.t.Errorf("%s ran %d times, want %d, in %s", template, got, count, n.Describe(workflow))
		}
	}
}

// Alive reports whether a process of a step that ran StayAlive still lives.
func (n *Namespace) Alive(workflow, template string) bool {
	// Opening a FIFO in this way fails unless some process has it open for reading.
	fifo, err := os.OpenFile(n.mark(workflow, template)+".alive", os.O_WRONLY|syscall.O_NONBLOCK, 0)
	if err == nil {
		fifo.Close()
	}
	return err == nil
}

// Signal makes the file $MARK.word appear to a workflow's Shell template.
func (n *Namespace) Signal(workflow, template, word string) {
	n.t.Helper()
	Check(n.t, os.WriteFile(n.mark(workflow, template)+"."+word, nil, 0o644))
}
