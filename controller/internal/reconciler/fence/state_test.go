package fence

import (
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"oarlock.dev/oarlock/controller/api"
	"oarlock.dev/oarlock/controller/internal/statustext"
)

var owner = Stamp{Lease: "lease", Epoch: 2}

// workflowAt returns a workflow of one step, which waits for its pod.
func workflowAt(generation int64) *api.Workflow {
	node := &api.Node{ID: "w", Name: "w", Type: api.TypePod, Phase: api.Pending, StartedAt: metav1.Now(), Message: statustext.PodQueued.Message()}
	return &api.Workflow{
		ObjectMeta: metav1.ObjectMeta{Name: "w", UID: "uid", Generation: generation, Annotations: map[string]string{}},
		Status:     api.Status{Phase: api.Running, Nodes: map[string]*api.Node{"w": node}},
	}
}

// createdBy returns the step's pod, as an owner creates it from a generation of the workflow.
func createdBy(by Stamp, generation int64) *corev1.Pod {
	return NewPodIndex(workflowAt(generation), by).Gate(&corev1.Pod{ObjectMeta: metav1.ObjectMeta{Name: "w", UID: "pod"}}, "w", "3", "")
}

// An event is something that happens to a workflow or its pod.
type event func(*api.Workflow, *corev1.Pod)

func givenAPod(wf *api.Workflow, _ *corev1.Pod) { wf.Status.Nodes["w"].Message = "" }
func listed(wf *api.Workflow, p *corev1.Pod) {
	wf.Annotations[api.AnnotationStarting] = "other," + string(p.UID)
}
func gateLost(_ *api.Workflow, p *corev1.Pod)       { p.Spec.SchedulingGates = nil }
func admitted(_ *api.Workflow, p *corev1.Pod)       { p.Annotations[api.AnnotationAdmitted] = "true" }
func deleted(_ *api.Workflow, p *corev1.Pod)        { p.DeletionTimestamp = new(metav1.Now()) }
func nodeEnded(wf *api.Workflow, _ *corev1.Pod)     { wf.Status.Nodes["w"].Phase = api.Failed }
func nodeRemoved(wf *api.Workflow, _ *corev1.Pod)   { clear(wf.Status.Nodes) }
func workflowEnded(wf *api.Workflow, _ *corev1.Pod) { wf.Status.Phase = api.Failed }

func TestOnlyAListedPodOfAnOpenNodeIsUngated(t *testing.T) {
	deposed := Stamp{Lease: "lease", Epoch: 1}
	for name, c := range map[string]struct {
		pod    *corev1.Pod
		events []event
		state  State
		ungate bool
		delete Deletion
	}{
		"just created":                   {createdBy(owner, 7), nil, Listable, false, Keep},
		"from an older snapshot":         {createdBy(owner, 6), nil, Obsolete, false, DeleteUnchanged},
		"by a deposed owner":             {createdBy(deposed, 7), nil, Obsolete, false, DeleteUnchanged},
		"its node has had another pod":   {createdBy(deposed, 6), []event{givenAPod}, Obsolete, false, DeleteUnchanged},
		"deleted before its commit":      {createdBy(owner, 7), []event{deleted}, Obsolete, false, Keep},
		"its workflow ended first":       {createdBy(owner, 7), []event{workflowEnded}, Obsolete, false, DeleteUnchanged},
		"a webhook took its gate":        {createdBy(owner, 7), []event{gateLost}, Unfenced, false, Keep},
		"committed":                      {createdBy(owner, 6), []event{givenAPod, listed}, Active, true, Keep},
		"committed by an earlier owner":  {createdBy(deposed, 6), []event{givenAPod, listed}, Active, true, Keep},
		"committed, and being deleted":   {createdBy(owner, 6), []event{givenAPod, listed, deleted}, Active, false, Keep},
		"ungated":                        {createdBy(owner, 6), []event{givenAPod, gateLost, admitted}, Active, false, Keep},
		"listed, but its node has ended": {createdBy(owner, 6), []event{givenAPod, listed, nodeEnded}, Recorded, false, DeleteNow},
		"listed, but its node waits":     {createdBy(owner, 6), []event{listed}, Detached, false, DeleteNow},
		"a retry removed its node":       {createdBy(owner, 6), []event{gateLost, admitted, nodeRemoved}, Detached, false, DeleteNow},
	} {
		wf := workflowAt(7)
		for _, happen := range c.events {
			happen(wf, c.pod)
		}
		index := NewPodIndex(wf, owner)
		state, action := index.State(c.pod), index.Action(c.pod, "3", time.Now())
		if state != c.state || action.Change.Ungate != c.ungate || action.Delete != c.delete {
			t.Errorf("%s: state %d, want %d; its action is %+v", name, state, c.state, action)
		}
	}
}

func TestWhichStampsMayBeALaterOwners(t *testing.T) {
	ours := Stamp{Lease: "lease", Epoch: 2, Workflow: "uid"}
	for text, want := range map[string]bool{
		"lease/1/uid": false, "lease/2/uid": false, "lease/3/uid": true, "lease/3/uid/9": true,
		"another/1/uid": true, "released/0/uid": true, "adopted/0/uid/0": false,
		"lease/3/copied": false, "lease/x/uid": false, "lease/3": false, "": false,
	} {
		object := &metav1.ObjectMeta{Annotations: map[string]string{api.AnnotationFence: text}}
		if got := StampOf(object).MayDepose(ours); got != want {
			t.Errorf("%q: %t, want %t", text, got, want)
		}
	}
}
