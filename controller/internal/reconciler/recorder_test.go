package reconciler

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"oarlock.dev/oarlock/controller/api"
	"oarlock.dev/oarlock/controller/internal/lastlines"
	"oarlock.dev/oarlock/controller/internal/reconciler/fence"
	"oarlock.dev/oarlock/controller/internal/stages"
	"oarlock.dev/oarlock/controller/internal/store"
)

// kubelet plays the part of the Kubernetes node that these tests lack.
type kubelet struct {
	// log is called for each container whose log is read.
	log func() string
}

func (k *kubelet) Events(context.Context, string) stages.EventList { return stages.EventList{} }

func (k *kubelet) Logs(_ context.Context, containers []store.Container, _ func() bool) (logs []string) {
	for range containers {
		logs = append(logs, k.log())
	}
	return logs
}

func (o *owner) withKubelet() *kubelet {
	k := &kubelet{log: func() string { return "last words" }}
	o.reconciler.Diagnostics = k
	return k
}

func (w *world) expectLines(step string) {
	w.Helper()
	if wf := w.workflow(); !slices.Equal(lastlines.Of(wf).Lines(w.nodeID(step)), []string{"last words"}) {
		w.Errorf("the workflow is %s (%s), with the lines %q", wf.Status.Phase, wf.Status.Message, wf.Annotations[api.AnnotationLastLines])
	}
}

// inspecting shows each commit to a function on its way, which may refuse it.
type inspecting struct {
	store.API
	admit func(body []byte) error
}

func (i inspecting) PutWorkflow(ctx context.Context, key store.Key, body []byte) (*store.Object, error) {
	if err := i.admit(body); err != nil {
		return nil, err
	}
	return i.API.PutWorkflow(ctx, key, body)
}

func TestAWorkflowThatJustFitsDoesWithoutItsRecord(t *testing.T) {
	t.Parallel()
	// The first run finds how large the workflow gets. The second is padded to within 500 bytes of the limit.
	run := func(padding int) (wf *api.Workflow, largest int) {
		o := submitSpec(t, with(`"arguments":{"parameters":[{"name":"p","value":"`+strings.Repeat("x", padding)+`"}]}`, twoSteps)).claim()
		o.withKubelet().log = func() string { return strings.Repeat(strings.Repeat("y", 95)+"\n", 20) }
		o.reconciler.API = inspecting{o, func(body []byte) error { largest = max(largest, len(body)); return nil }}
		for i, step := range []string{"a", "b"} {
			o.work()
			o.skew += 3 * time.Second
			o.exit(step, i)
		}
		o.work()
		return o.workflow(), largest
	}
	roomy, _ := run(0)
	compressed := *roomy
	compressed.Status.Nodes, compressed.Status.CompressedNodes = nil, api.CompressNodes(must(json.Marshal(roomy.Status.Nodes)))
	record := fence.RecordSize(roomy.Annotations)
	tight, largest := run(1<<20 - 500 - (len(must(json.Marshal(compressed))) - record))
	if record < 1900 || largest > 1<<20 || largest < 1<<20-1000 || fence.RecordSize(tight.Annotations) != 0 {
		t.Errorf("a commit had %d bytes, and the record has %d of its %d", largest, fence.RecordSize(tight.Annotations), record)
	}
	if tight.Status.Phase != api.Failed || len(tight.Status.Nodes) != len(roomy.Status.Nodes) {
		t.Errorf("it is %s (%s), with %d nodes", tight.Status.Phase, tight.Status.Message, len(tight.Status.Nodes))
	}
}

func TestAPolicyThatRefusesTheRecordHoldsNothingUp(t *testing.T) {
	const webhook = `admission webhook "annotations.example.com" denied the request: `
	for name, c := range map[string]struct {
		refusal error
		tries   int
	}{
		"a webhook":       {apierrors.NewBadRequest(webhook + api.AnnotationTimeline + " is not allowed"), 1},
		"a terse webhook": {apierrors.NewBadRequest(webhook + "no"), refusalsPerTry},
		"a policy":        {apierrors.NewForbidden(schema.GroupResource{}, "w", errors.New("ValidatingAdmissionPolicy 'p' denied request")), 1},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			o := submit(t).claim()
			o.reconciler.API = inspecting{o, func(body []byte) error {
				if bytes.Contains(body, []byte(api.AnnotationTimeline)) {
					return c.refusal
				}
				return nil
			}}
			for _, step := range []string{"a", "b"} {
				o.work()
				o.exit(step, 0)
				if o.try(c.tries); !o.workflow().Status.Nodes[o.nodeID(step)].Phase.Finished() {
					t.Fatalf("the end of step %s is not stored", step)
				}
			}
			if o.finish(); !o.reconciler.memoryOf(o.key).record.givenUp {
				t.Error("each commit is still refused at first")
			}
		})
	}
}

// try reconciles past a number of back-offs.
func (o *owner) try(times int) {
	for range times {
		_ = o.seeWorkflow().seePods().reconcile()
		o.skew += 6 * time.Second
	}
}

func TestARefusalForAnotherCauseCostsNoneOfTheRecord(t *testing.T) {
	t.Parallel()
	o := submit(t).claim()
	o.withKubelet()
	o.work()
	o.exit("a", 1)
	o.reconciler.API = inspecting{o, func([]byte) error { return apierrors.NewBadRequest(`admission webhook "freeze" denied the request`) }}
	o.try(refusalsPerTry + 1)
	o.reconciler.API = o
	o.work()
	o.expectLines("a")
}

func TestAPanicInTheRecordChangesNoResult(t *testing.T) {
	t.Parallel()
	o := submitSpec(t, strings.Replace(twoSteps, `"name":"a",`, `"name":"a","continueOn":{"failed":true},`, 1)).claim()
	o.withKubelet().log = func() string { panic("a bug") }
	o.work()
	o.exit("a", 1)
	o.work()
	if o.pod("b") == nil {
		t.Fatal(o.workflow().Status.Message)
	}
	o.finish("b")
}

// The commit that comes before a PVC is deleted already has the step's failure.
func TestLastLinesAreInTheFirstCommitThatFailsTheirStep(t *testing.T) {
	t.Parallel()
	o := submitSpec(t, with(`"volumeClaimGC":{"strategy":"OnWorkflowCompletion"},"volumeClaimTemplates":[{"metadata":{"name":"v"},`+
		`"spec":{"accessModes":["ReadWriteOnce"],"resources":{"requests":{"storage":"1Mi"}}}}]`, twoSteps)).claim()
	o.withKubelet()
	o.work()
	o.exit("a", 1)
	o.faults["commit"] = loseReply
	_ = o.seePods().reconcile()
	o.claim().work()
	o.expectLines("a")
}

func TestAStopWaitsForNoLog(t *testing.T) {
	for _, stop := range []string{`"shutdown":"Terminate"`, `"shutdown":"Stop"`, `"activeDeadlineSeconds":0`} {
		t.Run(stop, func(t *testing.T) {
			t.Parallel()
			o := submitSpec(t, strings.Replace(twoSteps, `}],[{`, `},{`, 1)).claim()
			o.withKubelet().log = func() string { t.Error("a log is read while a pod has yet to be stopped"); return "" }
			o.work()
			o.exit("a", 1)
			o.patch(fmt.Sprintf(`{"spec":{%s}}`, stop))
			if err := o.seeWorkflow().seePods().reconcile(); err != nil || !o.firstNode().Phase.Finished() {
				t.Errorf("the step is %s: %v", o.firstNode().Phase, err)
			}
		})
	}
}

func TestAStepThatRunsOutOfTimeKeepsItsLastLines(t *testing.T) {
	t.Parallel()
	o := submitSpec(t, with(`"activeDeadlineSeconds":100,`+collected, twoSteps)).claim()
	o.withKubelet()
	o.work()
	o.bind("a")
	o.patchPod("a", `{"status":{"phase":"Running","containerStatuses":[{"name":"main","state":{"running":{}}}]}}`, "status")
	o.skew += 200 * time.Second
	o.work()
	o.expectLines("a")
}
