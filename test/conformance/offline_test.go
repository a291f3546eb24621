package conformance

import (
	"bytes"
	"cmp"
	"encoding/json"
	"flag"
	"fmt"
	"io"
	"math/rand/v2"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	diff "github.com/google/go-cmp/cmp"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"oarlock.dev/oarlock/controller/api"
	"oarlock.dev/oarlock/controller/manifest"
	"oarlock.dev/oarlock/controller/offline"
	"oarlock.dev/oarlock/test/generate"
	"oarlock.dev/oarlock/test/internal/client"
	"oarlock.dev/oarlock/test/internal/invariants"
	"oarlock.dev/oarlock/test/internal/rig"
)

var (
	firstSeed = flag.Uint64("first", 0, "the first seed of the random workflows")
	seeds     = flag.Uint64("seeds", 16, "how many random workflows to run")
)

func TestRandomWorkflowsComeOutTheSameOffline(t *testing.T) {
	for seed := *firstSeed; seed < *firstSeed+*seeds; seed++ {
		t.Run(fmt.Sprint(seed), func(t *testing.T) {
			t.Parallel()
			ns, object := cluster.Namespace(t), &unstructured.Unstructured{}
			rig.Check(t, object.UnmarshalJSON(generate.Workflow(seed, generate.Options{Daemons: seed%2 == 0, Suspends: seed%3 == 0})))
			name := ns.Create(object)
			wf := ns.Await(name, "its end", func(wf invariants.Workflow) bool {
				for _, n := range wf.Status.Nodes {
					if n.Type == api.TypeSuspend && n.Phase == api.Running {
						ns.Do(name, client.Action{Verb: client.Resume})
						break
					}
				}
				return wf.Status.Phase.Finished()
			})
			expectTheSameOffline(t, ns, []*unstructured.Unstructured{object}, wf.Workflow)
		})
	}
}

// expectTheSameOffline holds `oarlock test` and `oarlock replay` to what a cluster has made of some objects.
func expectTheSameOffline(t *testing.T, ns *rig.Namespace, objects []*unstructured.Unstructured, wf *api.Workflow) {
	pods := ns.LatestPods(wf.Name)
	expectTheSameUnderTest(t, documents(t, objects), wf, pods)

	record := []any{wf}
	for _, o := range objects {
		if o.GetKind() != api.KindWorkflow {
			record = append(record, o)
		}
	}
	for _, p := range pods {
		pod := *p.Pod
		pod.APIVersion, pod.Kind = "v1", "Pod"
		record = append(record, &pod)
	}
	text, err := json.Marshal(map[string]any{"apiVersion": "v1", "kind": "List", "items": record})
	rig.Check(t, err)
	replayed := 0
	open := func(string) (io.ReadCloser, error) { return io.NopCloser(bytes.NewReader(text)), nil }
	rig.Check(t, offline.Replayer{}.Files([]string{"record.json"}, open, func(r offline.Record) {
		replayed++
		verdict := r.Replay()
		if shown, _ := json.Marshal(verdict); verdict.Differences != nil {
			t.Errorf("the replay differs: %s", shown)
		} else if verdict.NotJudged != nil {
			t.Logf("the replay does not judge all: %s", shown)
		}
	}))
	if replayed != 1 {
		t.Errorf("%d workflows were replayed", replayed)
	}
}

func documents[T any](t *testing.T, objects []T) []manifest.Document {
	text, err := json.Marshal(map[string]any{"kind": "List", "items": objects})
	rig.Check(t, err)
	docs, problems := manifest.Read("objects.json", bytes.NewReader(text))
	if problems.Failed() {
		t.Fatal(problems)
	}
	return docs
}

// A mock is what one pod did, in the form that a test takes.
type mock struct {
	Name       string             `json:"name"`
	ExitCode   int32              `json:"exitCode"`
	Containers map[string]int32   `json:"containers,omitempty"`
	Result     *string            `json:"result,omitempty"`
	Outputs    map[string]*string `json:"outputs,omitempty"`
	Seconds    int                `json:"duration"`
}

// maxTimings bounds the search for the order in which the controller saw the pods end, which no pod can tell.
const maxTimings = 300

// expectTheSameUnderTest tells a test what each pod did and how long it took. If the nodes then differ, it tries again
// with each pod up to a few seconds slower, as a real controller's delays may decide a race between two of them.
func expectTheSameUnderTest(t *testing.T, objects []manifest.Document, wf *api.Workflow, pods []invariants.Pod) {
	var mocks []mock
	for _, p := range pods {
		if n := wf.Status.Nodes[p.Annotations[api.AnnotationNodeID]]; n != nil {
			mocks = append(mocks, mockOf(p, pathOf(wf, n), cmp.Or(n.Outputs, &api.Outputs{})))
		}
	}
	// Only in a random workflow is there a person, who resumes whatever waits.
	var actions []any
	if strings.HasPrefix(wf.Name, "random-") {
		actions = slices.Repeat([]any{map[string]string{"do": "resume"}}, len(wf.Status.Nodes))
	}
	tester := &offline.Tester{Read: func(...string) ([]manifest.Document, manifest.Problems) { return nil, nil }}
	random, timed, first := rand.New(rand.NewPCG(1, 1)), slices.Clone(mocks), ""
	for timing := range maxTimings {
		test := documents(t, []any{map[string]any{
			"apiVersion": "oarlock.dev/v1alpha1", "kind": "Test", "metadata": map[string]string{"name": "same"},
			"spec": map[string]any{"workflows": []any{map[string]string{"name": wf.Name}}, "steps": timed, "actions": actions},
		}})
		result := tester.Run(test[0], objects)
		if len(result.Workflows) != 1 {
			t.Fatal(result.Problems)
		}
		difference := diff.Diff(outline(wf), outline(result.Workflows[0]))
		if difference == "" {
			t.Logf("%d nodes are the same under test, with timing %d", len(wf.Status.Nodes), timing)
			return
		}
		first = cmp.Or(first, fmt.Sprintf("%s\nwith %s", difference, test[0].JSON))
		for i := range timed {
			timed[i].Seconds = mocks[i].Seconds + random.IntN(2+timing%5)
		}
	}
	t.Errorf("the nodes differ (- on the cluster, + under test):\n%s", first)
}

// mockOf reads a pod's exit codes from its status. What it wrote is known only from its node's outputs.
func mockOf(p invariants.Pod, path string, written *api.Outputs) mock {
	m := mock{Name: path, Result: written.Result, Outputs: map[string]*string{}, Containers: map[string]int32{}}
	for _, output := range written.Parameters {
		m.Outputs[output.Name] = (*string)(output.Value)
	}
	// A pod that was stopped would have run on. The test's own engine must stop it.
	m.Seconds = int(time.Hour.Seconds())
	took := max(1, int(p.Exited.Sub(p.Created).Round(time.Second).Seconds()))
	for _, c := range slices.Concat(p.Status.InitContainerStatuses, p.Status.ContainerStatuses) {
		exit := cmp.Or(c.State.Terminated, &corev1.ContainerStateTerminated{ExitCode: 137})
		switch {
		case exit.ExitCode == 137 || exit.ExitCode == 143:
		case c.Name == "main":
			m.ExitCode, m.Seconds = exit.ExitCode, took
		case exit.ExitCode != 0:
			m.Containers[c.Name], m.Seconds = exit.ExitCode, took
		}
	}
	return m
}

var groupIndex = regexp.MustCompile(`\[\d+\]\.`)

func pathOf(wf *api.Workflow, n *api.Node) string {
	return cmp.Or(strings.TrimPrefix(groupIndex.ReplaceAllString(strings.TrimPrefix(n.Name, wf.Name), "."), "."), wf.Name)
}

// outline returns, by name, what must be the same of each node.
func outline(wf *api.Workflow) map[string]string {
	nodes := map[string]string{"": string(wf.Status.Phase) + values(nil, wf.Status.Outputs)}
	// A pod's address is the cluster's choice, so each is replaced by the name of its node.
	var addresses []string
	for _, n := range wf.Status.Nodes {
		if n.PodIP != "" && n.Type == api.TypePod {
			addresses = append(addresses, `"`+n.PodIP+`"`, "the address of "+n.Name)
		}
	}
	for _, n := range wf.Status.Nodes {
		nodes[n.Name] = strings.NewReplacer(addresses...).Replace(fmt.Sprint(n.Type, " ", n.Phase, values(n.Inputs, n.Outputs)))
	}
	return nodes
}

func values(in *api.Inputs, out *api.Outputs) string {
	in, out = cmp.Or(in, &api.Inputs{}), cmp.Or(out, &api.Outputs{})
	var text strings.Builder
	show := func(kind, name string, value *string) {
		if value != nil {
			fmt.Fprintf(&text, ", %s%s=%q", kind, name, *value)
		}
	}
	for _, p := range in.Parameters {
		show("input ", p.Name, (*string)(p.Value))
	}
	for _, p := range out.Parameters {
		show("output ", p.Name, (*string)(p.Value))
	}
	for _, a := range slices.Concat(in.Artifacts, out.Artifacts) {
		fmt.Fprintf(&text, ", artifact %s=%t", a.Name, a.Given())
	}
	show("result", "", out.Result)
	// Whether a stopped pod's code is recorded depends on whether the kubelet or the controller meets a deadline first.
	if code := out.ExitCode; code != nil && *code != "137" && *code != "143" {
		show("exit code", "", code)
	}
	return text.String()
}
