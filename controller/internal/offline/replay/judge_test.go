package replay

import (
	"bytes"
	"fmt"
	"maps"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/yaml"

	"oarlock.dev/oarlock/controller/api"
	"oarlock.dev/oarlock/controller/internal/offline/records"
	"oarlock.dev/oarlock/controller/internal/offline/runner"
	"oarlock.dev/oarlock/internal/clientedit"
)

func TestOurOwnRunsComeOutTheSame(t *testing.T) {
	for seed := range uint64(150) {
		r := random(t, seed)
		if v := judge(t, r); !v.same() || v.Pods != len(r.Pods) {
			t.Errorf("seed %d, with %d pods: %v", seed, len(r.Pods), v)
		}
	}
}

// sameUnderArgo returns the records of Argo's that Oarlock has nothing to say of.
func sameUnderArgo(t *testing.T) (all []records.Record) {
	files, err := filepath.Glob("testdata/same-*.json")
	if check(t, err); len(files) == 0 {
		t.Fatal("there is no record")
	}
	for _, file := range files {
		eachIn(t, file, func(r records.Record) { all = append(all, r) })
	}
	return all
}

func TestArgosRunsComeOutTheSame(t *testing.T) {
	for _, r := range sameUnderArgo(t) {
		if v := judge(t, r); !v.same() {
			t.Error(v)
		}
	}
}

// alterations each change one thing in a record, and report whether the node had it.
var alterations = map[string]func(*api.Workflow, *api.Node) bool{
	"another input": func(_ *api.Workflow, n *api.Node) bool {
		if len(inputsOf(n).Parameters) > 0 {
			n.Inputs.Parameters[0].Value = new(api.Text("altered"))
		}
		return len(inputsOf(n).Parameters) > 0
	},
	"another phase": func(_ *api.Workflow, n *api.Node) bool {
		if n.Phase == api.Succeeded {
			n.Phase = api.Failed
		} else {
			n.Phase = api.Succeeded
		}
		return true
	},
	"a missing node": func(wf *api.Workflow, n *api.Node) bool {
		delete(wf.Status.Nodes, n.ID)
		return true
	},
	"another template": func(_ *api.Workflow, n *api.Node) bool {
		had := n.TemplateName != ""
		n.TemplateName += "-other"
		return had && n.Type == api.TypePod
	},
	"a node too many": func(wf *api.Workflow, n *api.Node) bool {
		more := *n
		more.ID, more.Name = "more", n.Name+"-more"
		wf.Status.Nodes[more.ID] = &more
		return true
	},
	"another phase of the workflow": func(wf *api.Workflow, n *api.Node) bool {
		wf.Status.Phase = map[bool]api.Phase{true: api.Failed, false: api.Succeeded}[wf.Status.Phase == api.Succeeded]
		return n.Name == wf.Name
	},
}

func TestEveryAlterationOfARecordIsCaught(t *testing.T) {
	for _, original := range append(sameUnderArgo(t), random(t, 1)) {
		original.Pods = nil
		for _, id := range slices.Sorted(maps.Keys(original.Workflow.Status.Nodes)) {
			for what, alter := range alterations {
				r := clone(t, original)
				n := r.Workflow.Status.Nodes[id]
				// The phase of a suspend node is a person's choice, and nothing else in a record has to agree with it.
				if alter(r.Workflow, n) && n.Type != api.TypeSuspend && len(judge(t, r).Differences) == 0 {
					t.Errorf("%s at %s: %v", what, n.Name, judge(t, r))
				}
			}
		}
	}
}

func TestAnImageThatAWebhookChangedIsNotJudged(t *testing.T) {
	r := ofArgo(t, "same-with-pods")
	containers := r.Pods[0].Spec.Containers
	containers[len(containers)-1].Image = "mirror.example/busybox"
	if v := judge(t, r); len(v.Differences) > 0 || !strings.Contains(fmt.Sprint(v.NotJudged), "image was changed after Argo had set it") {
		t.Error(v)
	}
}

func TestADifferenceIsReportedWhereItBegins(t *testing.T) {
	r := ran(t, workflowOf(fmt.Sprintf(`[[%s], [{name: b, template: say, when: "{{steps.a.outputs.result}} == go"}], [%s]]`,
		saying("a", "go"), saying("c", "{{steps.b.status}}")), "onExit: say"), &runner.Files{}, nil)
	node(r, "a").Outputs.Result = new("wait")
	const want = `[{"node":"w[1].b","template":"say","cause":"phase","recorded":"Succeeded","replayed":"Skipped"}]`
	if got := judge(t, r).String(); !strings.Contains(got, `"differences":`+want) {
		t.Errorf("got %s", got)
	}
}

func TestTasksThatWouldNotHaveWaitedAreCaught(t *testing.T) {
	r := ran(t, []byte(`{metadata: {name: w}, spec: {entrypoint: main, templates: [`+say+`,
		{name: main, dag: {tasks: [{name: a, template: say}, {name: b, template: say, depends: a}]}}]}}`), &runner.Files{}, nil)
	r.Workflow.Spec = bytes.Replace(r.Workflow.Spec, []byte(`"depends":"a",`), nil, 1)
	if v := judge(t, r); len(v.Differences) == 0 || v.Differences[0].Cause != string(edges) || v.Differences[0].Listed != "" {
		t.Error(v)
	}
}

func TestNothingInARecordExcusesAnAlteredInput(t *testing.T) {
	blaming := failingOnce(t)
	node(blaming, "a").Message = `main: Error (exit code 1): pods "x" is forbidden: exceeded quota`
	for name, r := range map[string]records.Record{
		"a step's own message": blaming,
		"the workflow's UID":   ran(t, workflowOf("[["+saying("a", "{{workflow.uid}}")+"]]", ""), &runner.Files{}, nil),
	} {
		node(r, "a").Inputs.Parameters[0].Value = new(api.Text("altered"))
		if v := judge(t, r); len(v.Differences) != 1 || v.Differences[0].Listed != "" {
			t.Errorf("%s: %v", name, v)
		}
	}
}

func TestWhatOnlyTheRecordedPodHasCountsIfTheWorkflowNamesIt(t *testing.T) {
	r := ran(t, workflowOf("[["+saying("a", "x")+"]]", "podMetadata: {annotations: {note: priorityClassName}}"), &runner.Files{}, nil)
	r.Pods[0].Spec.PriorityClassName, r.Pods[0].Spec.RuntimeClassName = "high", new("sandboxed")
	if v := judge(t, r); len(v.Differences) != 1 || v.Differences[0].Cause != "pod spec.priorityClassName" {
		t.Error(v)
	}
}

func TestPodsAreCompared(t *testing.T) {
	for cause, edit := range map[string]func(*corev1.Pod){
		"pod spec.containers[main].image":          func(p *corev1.Pod) { p.Spec.Containers[0].Image = "other" },
		"pod spec.containers[main].command":        func(p *corev1.Pod) { p.Spec.Containers[0].Command = []string{"c", "more"} },
		"pod spec.containers[main].env[SAY].value": func(p *corev1.Pod) { p.Spec.Containers[0].Env[0].Value = "other" },
		"pod spec.nodeSelector.pool":               func(p *corev1.Pod) { p.Spec.NodeSelector = nil },
		"pod metadata.labels.pool":                 func(p *corev1.Pod) { p.Labels["pool"] = "named in the spec" },
		"": func(p *corev1.Pod) { // These are a webhook's.
			p.Labels["mesh"], p.Spec.DNSPolicy = "yes", corev1.DNSClusterFirst
			p.Spec.Containers[0].Env = append(p.Spec.Containers[0].Env, corev1.EnvVar{Name: "AWS_ROLE_ARN", Value: "x"})
			p.Spec.Containers = append(p.Spec.Containers, corev1.Container{Name: "proxy", Image: "proxy"})
		},
	} {
		r := ran(t, workflowOf("[["+saying("a", "x")+"]]", "nodeSelector: {pool: gpu}"), &runner.Files{}, nil)
		edit(r.Pods[0])
		var got []string
		for _, d := range judge(t, r).Differences {
			got = append(got, d.Cause)
		}
		if strings.Join(got, ", ") != cause {
			t.Errorf("got %q, want %q", got, cause)
		}
	}
}

func objectsOf(t *testing.T, byKind map[string]string) *runner.Files {
	files := &runner.Files{}
	for kind, text := range byKind {
		data, err := yaml.YAMLToJSON([]byte(text))
		check(t, err)
		check(t, files.Add(kind, data))
	}
	return files
}

func around(t *testing.T, value string) *runner.Files {
	return objectsOf(t, map[string]string{
		api.KindWorkflowTemplate: `{metadata: {name: library}, spec: {entrypoint: say, templates: [` + say + `]}}`,
		"ConfigMap":              `{metadata: {name: values, labels: {workflows.argoproj.io/configmap-type: Parameter}}, data: {key: ` + value + `}}`,
	})
}

const fromConfigMap = `valueFrom: {configMapKeyRef: {name: values, key: key}}`

// editing returns what has a client edit a workflow once, when a condition first holds.
func editing(t *testing.T, when func(*runner.Workflow) bool, edit func(*api.Workflow, metav1.Time) error) func(*runner.Cluster, *runner.Workflow) {
	done := false
	return func(c *runner.Cluster, w *runner.Workflow) {
		if !done && when(w) {
			done = true
			c.Advance(c.Now.Add(time.Minute))
			check(t, c.Edit(w, func(wf *api.Workflow) error { return edit(wf, metav1.NewTime(c.Now.Truncate(time.Second))) }))
		}
	}
}

func asks(w *runner.Workflow) bool { return node(records.Record{Workflow: w.Workflow}, "ask") != nil }

func answered(t *testing.T) records.Record {
	steps := "[[{name: ask, template: ask}], [" + saying("b", "{{steps.ask.outputs.parameters.answer}}") + "]]"
	return ran(t, workflowOf(steps, ""), &runner.Files{}, editing(t, asks, func(wf *api.Workflow, now metav1.Time) error {
		check(t, clientedit.SetOutput(wf, "", "answer", "yes"))
		return clientedit.Resume(wf, "", now)
	}))
}

func stopped(t *testing.T) records.Record {
	return ran(t, workflowOf("[["+saying("a", "x")+"], [{name: ask, template: ask}]]", "onExit: say"), &runner.Files{},
		editing(t, asks, func(wf *api.Workflow, _ metav1.Time) error { return clientedit.ShutDown(wf, "Stop") }))
}

func TestTheRecordStandsInForWhatIsGone(t *testing.T) {
	for name, r := range map[string]records.Record{
		"a templateRef":         ran(t, workflowOf(`[[{name: a, templateRef: {name: library, template: say}}]]`, ""), around(t, "x"), nil),
		"a workflowTemplateRef": ran(t, []byte(`{metadata: {name: w}, spec: {workflowTemplateRef: {name: library}}}`), around(t, "x"), nil),
		"an input's ConfigMap": ran(t, []byte(`{metadata: {name: w}, spec: {entrypoint: t, templates: [
			{name: t, inputs: {parameters: [{name: p, `+fromConfigMap+`}]}, container: {image: i, command: [c]}}]}}`), around(t, "x"), nil),
		"a person's answer": answered(t),
		"a deadline":        ran(t, workflowOf("[[{name: ask, template: ask}]]", "activeDeadlineSeconds: 90"), &runner.Files{}, nil),
	} {
		if v := judge(t, r); !v.same() || len(r.Workflow.Status.Nodes) == 0 {
			t.Errorf("%s: %v", name, v)
		}
	}
}

func TestWhatARecordCannotDecideIsNotJudged(t *testing.T) {
	plain := func(text string) records.Record {
		return ran(t, workflowOf("[["+saying("a", text)+"]]", ""), &runner.Files{}, nil)
	}
	edited := func(r records.Record, edit func(*api.Workflow)) records.Record { edit(r.Workflow); return r }
	global := ran(t, workflowOf("[["+saying("a", "{{workflow.parameters.p}}")+"]]", "arguments: {parameters: [{name: p, "+fromConfigMap+"}]}"),
		around(t, "then"), nil)
	failing := workflowOf(`[[`+saying("a", "x")+`], [{name: b, template: say, arguments: {parameters: [{name: code, value: "1"}]}}]]`, "")
	lenient := clusterWith(t, &runner.Files{})
	lenient.Config.TransientErrorPattern = "exit code 1"
	transient := []byte(`{metadata: {name: w}, spec: {entrypoint: t, templates: [{name: t, retryStrategy: {limit: 1, retryPolicy: OnTransientError},
		container: {image: i, command: [c], env: [{name: CODE, value: "1"}]}}]}}`)
	for _, c := range []struct {
		record  records.Record
		present *runner.Files
		want    string
	}{
		{record: plain("{{=sprig.randInt(0, 1)}}"), want: "it uses random values"},
		{record: ofArgo(t, "random-values"), want: "it uses random values"},
		{record: ofArgo(t, "times"), want: "say: input parameter text depends on what is not recorded"},
		{record: ofArgo(t, "refused-pod"), want: "its cluster refused or lacked something"},
		{record: global, want: `it reads ConfigMap "values"`},
		{record: global, present: around(t, "now"), want: "say: input parameter text depends on"},
		{
			record: edited(ran(t, workflowOf(`[[{name: a, templateRef: {name: library, template: say}}]]`, ""), around(t, "x"), nil),
				func(wf *api.Workflow) { wf.Status.StoredTemplates = nil }),
			want: "library",
		},
		{record: stopped(t), want: "a client stopped or terminated it"},
		{
			record: ran(t, failing, &runner.Files{}, editing(t, (*runner.Workflow).Finished, func(wf *api.Workflow, now metav1.Time) error {
				_, err := clientedit.Retry(wf, "", "", now)
				return err
			})),
			want: "a client retried it",
		},
		{record: edited(plain("x"), func(wf *api.Workflow) { wf.Spec, wf.Status.Nodes = []byte("{}"), nil }), want: "only summaries"},
		{record: ranOn(t, lenient, transient, nil), want: "depends on what is not recorded"},
		{record: edited(plain("x"), func(wf *api.Workflow) { wf.Status.Phase = api.Running }), want: "it has not finished"},
		{
			record: edited(plain("x"), func(wf *api.Workflow) { wf.Status.Nodes, wf.Status.OffloadNodeStatusVersion = nil, "v" }),
			want:   "offloaded",
		},
	} {
		if c.present == nil {
			c.present = &runner.Files{}
		}
		v := Judge(c.record, settings(t), c.present)
		if len(v.Differences) > 0 || !strings.Contains(strings.Join(v.NotJudged, "\n"), c.want) {
			t.Errorf("want %q, got %v", c.want, v)
		}
	}
}

func TestWhatEndedBeforeAStopIsStillJudged(t *testing.T) {
	r := stopped(t)
	node(r, "a").Inputs.Parameters[0].Value = new(api.Text("altered"))
	if v := judge(t, r); len(v.Differences) != 1 || v.Differences[0].Cause != "input parameter text" {
		t.Error(v)
	}
}

func TestAReplayThatLeavesItsRecordBehindEnds(t *testing.T) {
	r := ran(t, workflowOf("[["+saying("a", "x")+"]]", ""), &runner.Files{}, nil)
	r.Workflow.Spec = []byte(`{"entrypoint": "main", "templates": [{"name": "t", "container": {"image": "i", "command": ["c"]}},
		{"name": "main", "steps": [[{"name": "a", "template": "t"}], [{"name": "b", "template": "main"}, {"name": "c", "template": "main"}]]}]}`)
	if v := judge(t, r); len(v.Differences) == 0 {
		t.Error(v)
	}
}

func TestALoopThatQueuesForALockShowsNoDifference(t *testing.T) {
	for more, notJudged := range map[string]int{"": 0, "activeDeadlineSeconds: 20": 1} {
		r := ran(t, fmt.Appendf(nil, `{metadata: {name: w}, spec: {entrypoint: main, templates: [
			{name: main, steps: [[{name: a, template: t, withSequence: {count: 105}}]]},
			{name: t, synchronization: {mutexes: [{name: m}]}, container: {image: i, command: [c]}}], %s}}`, more), &runner.Files{}, nil)
		metav1.SetMetaDataAnnotation(&r.Workflow.ObjectMeta, api.AnnotationFence, "ours")
		if v := judge(t, r); len(v.Differences) > 0 || len(v.NotJudged) != notJudged {
			t.Errorf("with %q: %.600s", more, v)
		}
	}
}
