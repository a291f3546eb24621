package replay

import (
	"encoding/json"
	"fmt"
	"io"
	"os"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/yaml"

	"oarlock.dev/oarlock/controller/api"
	"oarlock.dev/oarlock/controller/internal/config"
	"oarlock.dev/oarlock/controller/internal/offline/records"
	"oarlock.dev/oarlock/controller/internal/offline/runner"
	"oarlock.dev/oarlock/internal/argoversion"
	"oarlock.dev/oarlock/test/generate"
)

// This file makes the records that the tests replay.

var noon = time.Date(2030, 5, 1, 12, 0, 0, 0, time.UTC)

func check(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func settings(t testing.TB) *config.Config {
	cfg, err := runner.NewConfig(nil, argoversion.Rules{}, "argo")
	check(t, err)
	return cfg
}

func judge(t testing.TB, r records.Record) Verdict { return Judge(r, settings(t), &runner.Files{}) }

func (v Verdict) String() string {
	text, _ := json.Marshal(v)
	return string(text)
}

func (v Verdict) same() bool { return len(v.Differences)+len(v.NotJudged) == 0 }

// eachIn visits the records in a file.
func eachIn(t testing.TB, file string, visit records.Visitor) {
	files, err := records.OpenFiles([]string{file}, func(name string) (io.ReadCloser, error) { return os.Open(name) })
	check(t, err)
	check(t, files.Each(records.Filter{Selector: labels.Everything()}, visit))
}

// ofArgo returns what Argo's controller made of a workflow. The files are as test/recordings writes them, less some unread fields.
func ofArgo(t testing.TB, name string) (r records.Record) {
	eachIn(t, "testdata/"+name+".json", func(found records.Record) { r = found })
	return r
}

// predicted has a pod do what package generate says of its variables, and take from one to four seconds.
func predicted(step *runner.Step) (runner.Behaviour, error) {
	var env []corev1.EnvVar
	for _, c := range step.Pod.Spec.Containers {
		env = append(env, c.Env...)
	}
	result := generate.Predict(env)
	if result.Daemon {
		return runner.Behaviour{Duration: runner.Forever}, nil
	}
	return runner.Behaviour{
		Duration: time.Second + time.Duration(step.Node.ID[len(step.Node.ID)-1]%7)*500*time.Millisecond,
		Exit:     runner.Exit{Code: int32(result.ExitCode)}, Result: &result.Stdout, Outputs: map[string]string{"out": result.Output},
	}, nil
}

// ran returns the record of a run on the runner. between, if not nil, is called whenever nothing more happens at a time.
func ran(t testing.TB, workflow []byte, objects runner.Objects, between func(*runner.Cluster, *runner.Workflow)) records.Record {
	t.Helper()
	return ranOn(t, clusterWith(t, objects), workflow, between)
}

func clusterWith(t testing.TB, objects runner.Objects) *runner.Cluster {
	return runner.New(runner.Options{Config: settings(t), Objects: objects, Start: noon, Behave: predicted})
}

func ranOn(t testing.TB, c *runner.Cluster, workflow []byte, between func(*runner.Cluster, *runner.Workflow)) (r records.Record) {
	t.Helper()
	wf := &api.Workflow{}
	check(t, yaml.Unmarshal(workflow, wf))
	wf.Kind, wf.Namespace, wf.UID = api.KindWorkflow, "team", types.UID("uid-"+wf.Name)
	w, earlier := c.Submit(wf), len(c.Steps)
	for rounds := 0; !w.Finished(); rounds++ {
		c.Advance(c.Next())
		if check(t, c.Settle()); between != nil {
			between(c, w)
		}
		if rounds > 10_000 {
			t.Fatalf("%s does not end: %v", wf.Name, w.Waits())
		}
	}
	r.Workflow = w.Workflow
	for _, step := range c.Steps[earlier:] {
		p := step.Pod.DeepCopy()
		p.Kind = "Pod"
		r.Pods = append(r.Pods, p)
	}
	return r
}

func random(t testing.TB, seed uint64) records.Record {
	return ran(t, generate.Workflow(seed, generate.Options{MaxPods: 12, Daemons: seed%4 == 0}), &runner.Files{}, nil)
}

// say is a template that prints its input, and exits with its input code.
const say = `{name: say, inputs: {parameters: [{name: text, default: ""}, {name: code, default: "0"}]}, container: {image: i, command: [c], env: [
  {name: SAY, value: "{{inputs.parameters.text}}"}, {name: CODE, value: "{{inputs.parameters.code}}"}]}}`

// workflowOf returns a workflow whose entrypoint has these steps. more are other fields of its spec.
func workflowOf(steps, more string) []byte {
	return fmt.Appendf(nil, `{metadata: {name: w}, spec: {entrypoint: main, templates: [{name: main, steps: %s}, %s, %s], %s}}`,
		steps, say, `{name: ask, suspend: {}, outputs: {parameters: [{name: answer, valueFrom: {supplied: {}}}]}}`, more)
}

// saying is a step that calls say.
func saying(name, text string) string {
	return fmt.Sprintf(`{name: %s, template: say, arguments: {parameters: [{name: text, value: %q}]}}`, name, text)
}

// failingOnce returns the record of a workflow whose one step, a, has exited with 1.
func failingOnce(t testing.TB) records.Record {
	return ran(t, workflowOf(`[[{name: a, template: say, arguments: {parameters: [{name: code, value: "1"}]}}]]`, ""), &runner.Files{}, nil)
}

// clone returns a copy of a record whose workflow can be edited.
func clone(t testing.TB, r records.Record) records.Record {
	data, err := json.Marshal(r.Workflow)
	check(t, err)
	r.Workflow = &api.Workflow{}
	check(t, json.Unmarshal(data, r.Workflow))
	return r
}

func node(r records.Record, displayName string) *api.Node {
	for _, n := range r.Workflow.Status.Nodes {
		if n.DisplayName == displayName {
			return n
		}
	}
	return nil
}
