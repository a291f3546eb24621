package conformance

import (
	"flag"
	"fmt"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"oarlock.dev/oarlock/controller/api"
	"oarlock.dev/oarlock/test/internal/client"
	"oarlock.dev/oarlock/test/internal/invariants"
	"oarlock.dev/oarlock/test/internal/rig"
)

var everyPipeline = flag.Bool("every-pipeline", false, "run every Kubeflow pipeline of the corpus")

// iterations is the length of every loop.
const iterations = 2

// driverStub answers as Kubeflow's driver does, with no cache hit. The executor that it patches in runs
// $FIRST_ATTEMPT, which fails by default, if it is a first attempt, and then $STEP. These, like $CONDITION, come from a
// ConfigMap that Kubeflow's pods read anyway.
var driverStub = fmt.Sprintf(`mkdir -p /tmp/outputs; index=-1
while [ $# -gt 0 ]; do case $1 in
--task) task=$2;;
--iteration_index) index=$2;;
--execution_id_path) echo 1 >$2;;
--cached_decision_path) echo false >$2;;
--condition_path) echo ${CONDITION:-true} >$2;;
--iteration_count_path) case $index$task in -1*Iterator\"*) echo %d >$2;; esac;;
--pod_spec_patch_path) cat >$2 <<'END'
{"containers": [{"name": "main", "image": "busybox", "command": ["sh", "-c", "[ -e /kfp-launcher/launch ] && { [ \"${NODE%%(0)}\" = \"$NODE\" ] || ${FIRST_ATTEMPT:-false}; } && ${STEP:-true}"],
"env": [{"name": "NODE", "valueFrom": {"fieldRef": {"fieldPath": "metadata.annotations['workflows.argoproj.io/node-name']"}}}]}]}
END
esac; shift; done`, iterations)

const (
	launcherStub = `[ "$1" != --copy ] || : >"$2"`
	stubSettings = "metadata-grpc-configmap"
)

// templateDefaults are those that Kubeflow Pipelines 2.17 sets in Argo's ConfigMap. They put a Retry node over every
// pod and DAG. Their policy also reaches a task's own retry strategy, which then no longer retries a failure.
func templateDefaults() map[string]any {
	return map[string]any{"retryStrategy": map[string]any{"limit": "2", "retryPolicy": "OnError"}}
}

// pipeline is a compiled pipeline, with nothing changed but the programs of Kubeflow's two images.
type pipeline struct {
	*unstructured.Unstructured
	templates map[string]map[string]any
	// hasDefaults says that the pipeline has templateDefaults, and that first attempts succeed.
	hasDefaults bool
}

func readPipeline(t *testing.T, name string) pipeline {
	p := pipeline{Unstructured: read(t, filepath.Join(shared(t, "corpus/kfp"), name+".yaml"))[0], templates: map[string]map[string]any{}}
	for _, template := range objects(p.Object, "spec", "templates") {
		p.templates[template["name"].(string)] = template
		containers := objects(template, "initContainers")
		if main, ok := template["container"].(map[string]any); ok {
			containers = append(containers, main)
		}
		for _, c := range containers {
			program := c["command"].([]any)[0]
			if stub := map[any]string{"driver": driverStub, "launcher-v2": launcherStub}[program]; stub != "" {
				c["command"] = []any{"sh", "-c", stub, program}
				c["envFrom"] = []any{map[string]any{"configMapRef": map[string]any{"name": stubSettings, "optional": true}}}
			}
		}
	}
	return p
}

// withDefaults sets templateDefaults in the spec, where the controller would merge them: the ConfigMap is shared with other tests.
func (p pipeline) withDefaults(t *testing.T) pipeline {
	rig.Check(t, unstructured.SetNestedMap(p.Object, templateDefaults(), "spec", "templateDefaults"))
	p.hasDefaults = true
	return p
}

func objects(tree map[string]any, path ...string) (found []map[string]any) {
	field, _, _ := unstructured.NestedFieldNoCopy(tree, path...)
	list, _ := field.([]any)
	for _, item := range list {
		found = append(found, item.(map[string]any))
	}
	return found
}

// executors counts, from the file alone, the pods other than drivers that a template runs when every condition holds.
func (p pipeline) executors(name string) (count int) {
	template := p.templates[name]
	switch {
	case strings.HasSuffix(name, "-driver"):
		return 0
	case template["retryStrategy"] != nil && !p.hasDefaults:
		return 2
	case template["container"] != nil:
		return 1
	}
	for _, task := range objects(template, "dag", "tasks") {
		times := 1
		if task["withSequence"] != nil {
			times = iterations
		}
		count += times * p.executors(task["template"].(string))
		if hook, found, _ := unstructured.NestedString(task, "hooks", "exit", "template"); found {
			count += p.executors(hook)
		}
	}
	return count
}

// executorsRun counts the pods other than drivers that the node has really started.
func executorsRun(pods []invariants.Pod) (count int) {
	for _, p := range pods {
		if !p.Started.IsZero() && !strings.Contains(p.Name, "-driver-") {
			count++
		}
	}
	return count
}

func kubeflowNamespace(t *testing.T, settings map[string]string) *rig.Namespace {
	if !cluster.Embedded() {
		t.Skip("the stubs stand in for images on the embedded node only")
	}
	t.Parallel()
	ns, core, create := cluster.Namespace(t), cluster.Kube.CoreV1(), metav1.CreateOptions{}
	_, err := core.ServiceAccounts(ns.Name).Create(t.Context(), &corev1.ServiceAccount{ObjectMeta: metav1.ObjectMeta{Name: "pipeline-runner"}}, create)
	rig.Check(t, err)
	_, err = core.Secrets(ns.Name).Create(t.Context(), &corev1.Secret{ObjectMeta: metav1.ObjectMeta{Name: "test-secret-name"}, StringData: map[string]string{"ca.crt": ""}}, create)
	rig.Check(t, err)
	_, err = core.ConfigMaps(ns.Name).Create(t.Context(), &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Name: stubSettings}, Data: settings}, create)
	rig.Check(t, err)
	_, err = core.ConfigMaps(ns.Name).Create(t.Context(), &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Name: "test-configmap-name"}, Data: map[string]string{"test-configmap-key": ""}}, create)
	rig.Check(t, err)
	return ns
}

func TestKubeflowPipelines(t *testing.T) {
	runPipelines(t, []string{"local_execution_pipeline_with_retry", "local_execution_pipeline_with_exit_handler", "pipeline_with_condition", "loop_consume_upstream"},
		func(t *testing.T, file string) (pipeline, *rig.Namespace) {
			return readPipeline(t, file), kubeflowNamespace(t, nil)
		})
}

func TestKubeflowPipelinesWithTemplateDefaults(t *testing.T) {
	runPipelines(t, []string{"local_execution_pipeline_with_exit_handler"},
		func(t *testing.T, file string) (pipeline, *rig.Namespace) {
			return readPipeline(t, file).withDefaults(t), kubeflowNamespace(t, map[string]string{"FIRST_ATTEMPT": "true"})
		})
}

// runPipelines runs the given files, or with -every-pipeline the whole corpus.
func runPipelines(t *testing.T, files []string, prepare func(t *testing.T, file string) (pipeline, *rig.Namespace)) {
	if *everyPipeline {
		files = find(t, shared(t, "corpus/kfp"), ".yaml")
	}
	var total atomic.Int64
	t.Cleanup(func() { t.Logf("%d pipelines ran %d executors", len(files), total.Load()) })
	for _, file := range files {
		t.Run(file, func(t *testing.T) {
			p, ns := prepare(t, file)
			name := ns.Create(p.Unstructured)
			root := ns.Expect(name, api.Succeeded).Status.Nodes[name]
			if p.hasDefaults && root.Type != api.TypeRetry {
				t.Errorf("templateDefaults had no effect on %s", ns.Describe(name))
			}
			want := p.executors("entrypoint")
			ns.Await(name, fmt.Sprintf("%d executors", want), func(invariants.Workflow) bool { return executorsRun(ns.Pods(name)) == want })
			total.Add(int64(want))
		})
	}
}

func TestKubeflowConditionsThatFailSkipTheirTasks(t *testing.T) {
	p, ns := readPipeline(t, "pipeline_with_condition"), kubeflowNamespace(t, map[string]string{"CONDITION": "false"})
	name := ns.Create(p.Unstructured)
	ns.Expect(name, api.Succeeded)
	if got := executorsRun(ns.LatestPods(name)); got == 0 || got >= p.executors("entrypoint") {
		t.Errorf("%d executors ran in %s", got, ns.Describe(name))
	}
}

func TestKubeflowTerminatesAndRetries(t *testing.T) {
	t.Parallel()
	for name, p := range map[string]pipeline{
		"plain":            readPipeline(t, "add_numbers"),
		"templateDefaults": readPipeline(t, "add_numbers").withDefaults(t),
	} {
		t.Run(name, func(t *testing.T) { terminateAndRetry(t, p) })
	}
}

func terminateAndRetry(t *testing.T, p pipeline) {
	ns := kubeflowNamespace(t, map[string]string{"FIRST_ATTEMPT": "true", "STEP": "sleep 1000"})
	name := ns.Create(p.Unstructured)
	ns.Await(name, "the executor", func(invariants.Workflow) bool { return executorsRun(ns.Pods(name)) == 1 })
	ns.Do(name, client.Action{Verb: client.KFPTerminate})
	ns.Expect(name, api.Failed)
	quick := &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Name: stubSettings}, Data: map[string]string{"FIRST_ATTEMPT": "true"}}
	_, err := cluster.Kube.CoreV1().ConfigMaps(ns.Name).Update(t.Context(), quick, metav1.UpdateOptions{})
	rig.Check(t, err)
	ns.Do(name, client.Action{Verb: client.KFPRetry})
	ns.Expect(name, api.Succeeded)
	ns.Await(name, "one more executor", func(invariants.Workflow) bool { return executorsRun(ns.Pods(name)) == 2 })
}
