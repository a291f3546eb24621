package reconciler

import (
	"fmt"
	"net/http"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"

	"oarlock.dev/oarlock/controller/api"
	"oarlock.dev/oarlock/controller/internal/reconciler/fence"
	"oarlock.dev/oarlock/controller/internal/reconciler/history"
	"oarlock.dev/oarlock/controller/internal/store"
)

// workAll is work for every workflow that the pods name, as a real owner's watches would have it.
func (o *owner) workAll() {
	o.Helper()
	for _, p := range o.pods() {
		if key := store.WorkflowOf(p); key != o.key && p.Labels[api.LabelShard] != "" {
			_, err := o.seePods().reconciler.Reconcile(o.Context(), key)
			o.check(err)
		}
	}
	o.work()
}

func (w *world) podNamed(name string) *corev1.Pod {
	return must(kube.GetPod(w.Context(), w.key.Namespace, name))
}

func (w *world) patchPodNamed(name, patch string, subresource ...string) {
	must(admin.CoreV1().Pods(w.key.Namespace).Patch(w.Context(), name, types.MergePatchType, []byte(patch), metav1.PatchOptions{}, subresource...))
}

const succeeded = `{"status":{"phase":"Succeeded","containerStatuses":[{"name":"main","state":{"terminated":{"exitCode":0}}}]}}`

func TestAPodWhoseMetadataIsChangedIsStillItsNodes(t *testing.T) {
	const otherOwner = `"ownerReferences":[{"apiVersion":"argoproj.io/v1alpha1","kind":"Workflow","name":%q,"uid":%q}]`
	for _, change := range []string{
		`"annotations":null`, `"labels":null`, `"ownerReferences":null`, `"annotations":null,"labels":null`,
		`"annotations":null,"ownerReferences":null`, `"labels":null,"ownerReferences":null`, `"annotations":null,"labels":null,"ownerReferences":null`,
		`"annotations":{"workflows.argoproj.io/node-id":"other"}`, `"annotations":{"oarlock.dev/fence":"lease/1/other/1"}`,
		`"annotations":{"oarlock.dev/fence":"lease/1/other/1"},"ownerReferences":null`, `"labels":{"workflows.argoproj.io/workflow":"other"},"ownerReferences":null`,
		otherOwner,
	} {
		for _, handOver := range []bool{false, true} {
			t.Run(fmt.Sprint(change, " ", handOver), func(t *testing.T) {
				t.Parallel()
				o := submit(t).claim()
				o.work()
				o.bind("a")
				before, change := o.pod("a"), change
				if change == otherOwner {
					// It exists, so that no garbage collector takes the pod.
					other := submit(t).key
					change = fmt.Sprintf(otherOwner, other.Name, other.UID)
				}
				if o.patchPodNamed(before.Name, `{"metadata":{`+change+`}}`); handOver {
					o = o.claim()
				} else {
					o.reconciler.PodSeen(o.podNamed(before.Name))
				}
				o.work()
				if p := o.podNamed(before.Name); store.WorkflowOf(p) != o.key || p.Labels[api.LabelShard] != "0" || o.firstNode().Phase.Finished() {
					t.Fatalf("the node is %s (%s), and its pod has %+v", o.firstNode().Phase, o.firstNode().Message, p.ObjectMeta)
				} else if id := p.Annotations[api.AnnotationNodeID]; !handOver && id != o.nodeID("a") {
					t.Errorf("the pod's node is given as %q", id)
				}
				o.patchPodNamed(before.Name, succeeded, "status")
				o.finish("b")
			})
		}
	}
}

func TestAPodThatIsCompletedForAnotherWorkflowIsHeldAgain(t *testing.T) {
	o := submit(t).claim()
	o.work()
	name := o.pod("a").Name
	o.patchPodNamed(name, `{"metadata":{"annotations":null,"ownerReferences":null}}`)
	o.workAll()
	if p := o.podNamed(name); !fence.HasResultFinalizer(p) || p.Labels[api.LabelCompleted] != "false" {
		t.Errorf("the pod has %+v", p.ObjectMeta)
	}
	o.finish("a", "b")
}

func TestAPodThatCannotBeJudgedWithoutItsAnnotationsIsStopped(t *testing.T) {
	o := submitSpec(t, strings.Replace(twoSteps, `"name":"say",`, `"name":"say","outputs":{"parameters":[{"name":"x","value":"1"}]},`, 1)).claim()
	o.work()
	o.bind("a")
	name := o.pod("a").Name
	o.patchPodNamed(name, `{"metadata":{"annotations":null}}`)
	o.claim().work()
	if n := o.firstNode(); n.Phase != api.Error || !strings.Contains(n.Message, "lost its annotations") || o.podNamed(name).Spec.ActiveDeadlineSeconds == nil {
		t.Errorf("the node is %s (%s), and its pod has %+v", n.Phase, n.Message, o.podNamed(name).Spec)
	}
}

func TestAPodWithNoMarkAtAllIsNeitherTouchedNorCalledDeleted(t *testing.T) {
	o := submit(t).claim()
	o.work()
	name := o.pod("a").Name
	o.patchPodNamed(name, `{"metadata":{"annotations":null,"labels":null,"ownerReferences":null,"finalizers":null}}`)
	version := o.podNamed(name).ResourceVersion
	o.claim().work()
	if n := o.firstNode(); n.Phase != api.Error || !strings.Contains(n.Message, name+" exists") || o.podNamed(name).ResourceVersion != version {
		t.Errorf("the node is %s (%s), and the pod has %+v", n.Phase, n.Message, o.podNamed(name).ObjectMeta)
	}
}

// backup is a workflow whose step b runs, and that step's pod, as Velero would restore them.
type backup struct {
	workflow *unstructured.Unstructured
	pod      *corev1.Pod
}

// loseCluster takes a backup, and deletes the workflow and its pods.
func loseCluster(t *testing.T) (*world, backup) {
	o := submit(t).claim()
	o.work()
	o.complete("a")
	b := backup{o.saved(), must(admin.CoreV1().Pods(o.key.Namespace).Get(t.Context(), o.pod("b").Name, metav1.GetOptions{}))}
	b.pod.ResourceVersion, b.pod.OwnerReferences = "", nil
	o.deletePod("a")
	o.patchPod("b", `{"metadata":{"finalizers":null}}`)
	o.deletePod("b")
	o.request(http.MethodDelete, "application/json", "{}")
	return o.world, b
}

func (w *world) restorePod(b backup) {
	must(admin.CoreV1().Pods(w.key.Namespace).Create(w.Context(), b.pod, metav1.CreateOptions{}))
}

func TestARestoredWorkflowAdoptsItsPodOrEnds(t *testing.T) {
	// Each restores both, and returns an owner that has seen all there is to see.
	for order, restore := range map[string]func(*world, backup) *owner{
		"with no owner": func(w *world, b backup) *owner {
			w.restorePod(b)
			w.create(b.workflow)
			return w.claim()
		},
		"the pod first": func(w *world, b backup) *owner {
			o := w.claim()
			w.restorePod(b)
			o.work()
			w.create(b.workflow)
			return o
		},
		"the pod last": func(w *world, b backup) *owner {
			w.create(b.workflow)
			o := w.claim()
			o.work()
			w.restorePod(b)
			return o
		},
	} {
		t.Run("with its status, "+order, func(t *testing.T) {
			t.Parallel()
			o := restore(loseCluster(t))
			o.workAll()
			p := o.pod("b")
			if store.WorkflowOf(p) != o.key || !store.HasWorkflowOwner(p) || fence.StampOf(p).Workflow != o.key.UID ||
				!fence.HasResultFinalizer(p) || p.Labels[api.LabelShard] != "0" {
				t.Errorf("the pod has %+v", p.ObjectMeta)
			}
			o.finish("b")
		})
		t.Run("without its status, "+order, func(t *testing.T) {
			t.Parallel()
			w, b := loseCluster(t)
			delete(b.workflow.Object, "status")
			o := restore(w, b)
			o.workAll()
			o.expectEnded("but its status was not", 2)
		})
	}
}

func TestARestoredWorkflowWaitsOnlySoLongForItsPod(t *testing.T) {
	w, b := loseCluster(t)
	w.create(b.workflow)
	w.skew += history.RestoreTimeout
	o := w.claim()
	o.work()
	if n := o.workflow().Status.Nodes[o.nodeID("b")]; n.Phase != api.Error || !strings.Contains(n.Message, "restored from a copy") {
		t.Errorf("the node is %s (%s)", n.Phase, n.Message)
	}
	o.restorePod(b)
	if o.workAll(); o.pod("b") != nil || len(o.admitted) != 2 {
		t.Errorf("the late pod is left, or there were %d runs", len(o.admitted))
	}
}

func TestANewWorkflowAdoptsTheOrphansThatHaveItsPodsNames(t *testing.T) {
	o := submit(t).claim()
	o.work()
	o.complete("a")
	for _, step := range []string{"a", "b"} {
		o.patchPod(step, `{"metadata":{"ownerReferences":null}}`)
	}
	o.request(http.MethodDelete, "application/json", "{}")
	o.work()
	o.create(o.manifest(twoSteps))
	o.finish("b")
}

func TestANameThatIsTakenIsWaitedForOnlyIfItWillComeFree(t *testing.T) {
	take := func(w *world, owners ...metav1.OwnerReference) {
		wf := &api.Workflow{ObjectMeta: metav1.ObjectMeta{Name: w.key.Name}}
		must(kube.CreatePod(w.Context(), &corev1.Pod{
			ObjectMeta: metav1.ObjectMeta{
				Namespace: w.key.Namespace, Name: wf.PodName(&api.Node{ID: w.nodeID("a"), TemplateName: "say"}), OwnerReferences: owners,
			},
			Spec: corev1.PodSpec{Containers: []corev1.Container{{Name: "main", Image: "busybox"}}},
		}))
	}
	w := submit(t)
	take(w)
	if w.claim().work(); w.firstNode().Phase != api.Error || !strings.Contains(w.firstNode().Message, "does not belong to this workflow") {
		t.Errorf("beside a namesake, the node is %+v", w.firstNode())
	}

	// The finalizer keeps the earlier workflow's pod, whatever the garbage collector does.
	o := submit(t).claim()
	o.work()
	earlier := o.key
	o.recreate(o.manifest(twoSteps))
	o.admitted = nil
	if o.work(); !strings.Contains(o.firstNode().Message, "has yet to go") || store.WorkflowOf(o.pod("a")) != earlier {
		t.Fatalf("beside an earlier workflow's pod, the node is %+v", o.firstNode())
	}
	o.deletePod("a")
	o.skew += maxNameWait
	o.workAll()
	o.finish("a", "b")
}
