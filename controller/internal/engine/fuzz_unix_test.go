//go:build unix

package engine_test

import (
	"cmp"
	"encoding/json"
	"math/rand/v2"
	"os"
	"runtime/metrics"
	"slices"
	"syscall"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"oarlock.dev/oarlock/controller/api"
	"oarlock.dev/oarlock/controller/internal/config"
	"oarlock.dev/oarlock/controller/internal/engine"
	"oarlock.dev/oarlock/controller/internal/locks/permit"
	"oarlock.dev/oarlock/controller/internal/store"
)

// What one input may cost. Neither depends on what else the machine does. The limits let one decision make
// half a gigabyte of text, so these catch what has no bound, and not what is merely slow.
const (
	maxProcessorTime = 8 * time.Second
	maxAllocated     = 3 << 30
	// enoughAllocated ends an input early. A workflow may go on for ever, as long as each decision ends.
	enoughAllocated = 100 << 20
	maxReconciles   = 12
)

// The bits of an input's mode. The lowest three are how many reconciles are made before the edits.
const (
	modeUpdated = 8 << iota
	modeCompressed
	modeRestricted
	modeLimited
)

// FuzzWorkflowToPod takes a stored object to its pods and its commits, reconcile after reconcile. The edits change its values,
// also those of the status that it has after some reconciles. The text goes into those, its steps' outputs and its ConfigMaps.
func FuzzWorkflowToPod(f *testing.F) {
	seeds, random := fuzzSeeds(f), rand.NewChaCha8([32]byte{})
	for _, seed := range seeds {
		f.Add(seed, byte(0), []byte{}, "text")
		for _, text := range []string{"{{item}}", "[1, 2]", "{name: x, image: i}", "1e-999999999"} {
			input := make([]byte, 1+2*editLength)
			_, _ = random.Read(input)
			f.Add(seed, input[0], input[1:], text)
		}
	}
	// Setting these once took the square of their number.
	f.Add([]byte(`{"spec": {"workflowTemplateRef": {"name": "shared"}, "workflowMetadata": {"labels": `+string(jsonOf(multiplied(map[string]any{"a": ""}, 15_000)))+`}}}`), byte(0), []byte{}, "")
	f.Fuzz(func(t *testing.T, workflow []byte, mode byte, edits []byte, text string) {
		if !json.Valid(workflow) {
			workflow = seeds[len(workflow)%len(seeds)]
		}
		r := newFuzzRun(t, mode, text)
		if !r.store(workflow, 1) {
			return
		}
		for range mode % modeUpdated {
			r.reconcile()
		}
		generation := int64(1)
		if mode&modeUpdated != 0 {
			generation = 2
		}
		if workflow = edited(r.object.JSON, edits, text); mode&modeCompressed != 0 {
			workflow = withCompressedNodes(workflow)
		}
		if !r.store(workflow, generation) {
			return
		}
		cpu, memory := processorTime(t), allocated()
		r.enough = memory + enoughAllocated
		for i := 0; i < maxReconciles && r.reconcile(); {
			i++
		}
		if cpu, memory := processorTime(t)-cpu, allocated()-memory; cpu > maxProcessorTime || memory > maxAllocated {
			t.Errorf("it took %v and allocated %d MiB: %.5000s", cpu, memory>>20, workflow)
		}
	})
}

// Otherwise the fuzzer would try little but the refusal of a spec.
func TestEachFuzzSeedGetsPodsAndEnds(t *testing.T) {
	for i, seed := range fuzzSeeds(t) {
		r := newFuzzRun(t, 0, "text")
		r.store(seed, 1)
		for n := 0; n < maxReconciles && r.reconcile(); {
			n++
		}
		if status := store.Decode(r.object).Workflow.Status; r.built == 0 || !status.Phase.Finished() {
			t.Errorf("seed %d got %d pods, and is %s: %s", i, r.built, status.Phase, status.Message)
		}
	}
}

func fuzzSeeds(t testing.TB) (seeds [][]byte) {
	text, err := os.ReadFile("testdata/fuzz_seeds.yaml")
	if err != nil {
		t.Fatal(err)
	}
	var workflows []json.RawMessage
	parse(t, string(text), &workflows)
	for _, workflow := range workflows {
		seeds = append(seeds, workflow)
	}
	return seeds
}

func withCompressedNodes(workflow []byte) []byte {
	tree, _ := parseTree(workflow).(map[string]any)
	if status, ok := tree["status"].(map[string]any); ok {
		status["compressedNodes"] = api.CompressNodes(jsonOf(status["nodes"]))
		delete(status, "nodes")
	}
	return jsonOf(tree)
}

func processorTime(t *testing.T) time.Duration {
	var usage syscall.Rusage
	if err := syscall.Getrusage(syscall.RUSAGE_SELF, &usage); err != nil {
		t.Fatal(err)
	}
	return time.Duration(usage.Utime.Nano())
}

func allocated() uint64 {
	sample := []metrics.Sample{{Name: "/gc/heap/allocs:bytes"}}
	metrics.Read(sample)
	return sample[0].Value.Uint64()
}

const fuzzTemplate = `{"entrypoint": "main", "arguments": {"parameters": [{"name": "p", "value": "shared"}]}, "podMetadata": {"labels": {"a": "b"}}, "templates": [
	{"name": "main", "steps": [[{"name": "a", "templateRef": {"name": "other", "template": "t"}}, {"name": "b", "template": "t"}]]},
	{"name": "t", "container": {"image": "i", "command": ["{{workflow.parameters.p}}"]}}]}`

// fuzzRun stands in for the reconciler and the cluster. Unlike world, it loads the workflow anew for each reconcile, and expects nothing of it.
type fuzzRun struct {
	t      *testing.T
	cfg    *config.Config
	text   string
	now    time.Time
	object *store.Object
	pods   map[string]*fakePod
	built  int
	// enough is the value of allocated at which to stop.
	enough uint64

	wf       *api.Workflow
	answered map[engine.Need]bool
}

func newFuzzRun(t *testing.T, mode byte, text string) *fuzzRun {
	settings := map[string]string{}
	if mode&modeRestricted != 0 && mode&modeLimited != 0 {
		settings["workflowRestrictions"] = "templateReferencing: Secure"
	} else if mode&modeLimited != 0 {
		settings["parallelism"], settings["workflowDefaults"] = "1", "spec: {templateDefaults: {metadata: {labels: {a: b}}}}"
	}
	cfg, _, err := config.Parse(settings, config.Settings{HelperImage: "helper", Plugins: true, WorkflowPlugins: true})
	if err != nil {
		t.Fatal(err)
	}
	return &fuzzRun{t: t, cfg: cfg, text: text, now: epoch, pods: map[string]*fakePod{}, enough: allocated() + enoughAllocated}
}

// store reports whether the API server would take the workflow.
func (r *fuzzRun) store(workflow []byte, generation int64) bool {
	o := &store.Object{}
	if len(workflow) > maxObject || json.Unmarshal(workflow, o) != nil || workflow[0] != '{' {
		return false
	}
	o.Namespace, o.Name, o.UID, o.Generation, o.CreationTimestamp = "ns", "w", "uid", generation, metav1.NewTime(epoch)
	r.object = o
	return true
}

// reconcile reports whether to make another.
func (r *fuzzRun) reconcile() bool {
	doc := store.Decode(r.object)
	r.wf, r.answered, r.now = doc.Workflow, map[engine.Need]bool{}, r.now.Add(time.Minute)
	permit.Possible(r.wf)
	run := engine.Load(r.wf, r.cfg)
	for _, p := range r.pods {
		p.advance(r.now)
	}
	if doc.Damage != nil {
		run.Abort(r.now, api.Error, doc.Damage.Error())
	}
	for round := 0; round < 32 && r.carryOut(run.Decide(r.now, r)) && allocated() < r.enough; {
		round++
	}
	commit, err := doc.Encode()
	if err != nil || !json.Valid(commit.JSON) {
		r.t.Fatalf("the commit is no JSON: %v", err)
	}
	return commit.Oversize() == nil && r.store(commit.JSON, r.object.Generation+1) && !r.wf.Status.Phase.Finished() && allocated() < r.enough
}

// carryOut reports whether there was anything to do.
func (r *fuzzRun) carryOut(d engine.Decision) bool {
	for _, need := range d.Needs {
		r.answered[need.Need] = true
	}
	for _, start := range d.Start {
		if _, err := start.Pod.Marshal(); err != nil {
			r.t.Fatal(err)
		}
		b := scripted(start.Pod)
		b.stdout, b.output = r.text, r.text
		r.pods[start.NodeID] = newFakePod(start.Pod, "1-"+start.NodeID, r.now, b)
		r.built++
	}
	return len(d.Needs)+len(d.Start) > 0
}

func (r *fuzzRun) Room() int { return 500 }

func (r *fuzzRun) PhasesDue() time.Time { return time.Time{} }

func (r *fuzzRun) Pod(id string) engine.PodFact {
	if p := r.pods[id]; p != nil {
		return p.fact
	}
	return engine.PodFact{Gone: !cmp.Or(r.wf.Status.Nodes[id], &api.Node{}).AwaitsPod()}
}

// Answer gives every kind of need what it asks for.
func (r *fuzzRun) Answer(need engine.Need) (engine.Answer, bool) {
	values := corev1.ConfigMap{
		ObjectMeta: metav1.ObjectMeta{Name: "values", Labels: map[string]string{api.LabelConfigMapType: "Parameter"}},
		Data: map[string]string{
			"text": r.text, "repository": "s3: {bucket: b, endpoint: e}\nmore: " + r.text,
			"sidecar.container": "{name: p, image: i, ports: [{containerPort: 1}], resources: {requests: {cpu: 1}, limits: {cpu: 1}}, securityContext: {}, args: [" + r.text + "]}",
		},
	}
	return engine.Answer{
		Template: &api.WorkflowTemplate{Spec: []byte(fuzzTemplate)}, ConfigMap: &values, ConfigMaps: []corev1.ConfigMap{values},
		Image: config.Image{Cmd: []string{"c"}}, Verdict: permit.Verdict{Granted: true},
		NotFound: slices.Contains([]engine.NeedKind{engine.NeedReport, engine.NeedServiceAccount}, need.Kind),
	}, r.answered[need]
}
