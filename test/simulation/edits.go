package simulation

import (
	"maps"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"oarlock.dev/oarlock/internal/apimodel"
)

// What a person may do with kubectl, in good faith, to a workflow that is running.
const (
	workflowReplaced   Fault = "workflow replaced by its manifest"
	workflowRestored   Fault = "workflow restored beside its orphaned pods"
	annotationsCleared Fault = "pod's annotations cleared"
	parameterEdited    Fault = "parameter's ConfigMap edited"
)

var edits = []Fault{workflowReplaced, workflowRestored, annotationsCleared, parameterEdited}

var parameters = apimodel.Key{Resource: apimodel.ConfigMaps, Namespace: namespace, Name: "parameters"}

func (p *plan) addEdit(r random) {
	p.Edit, p.Steps = pick(r, edits...), max(p.Steps, 2)
	if p.Edit == workflowRestored || p.Edit == parameterEdited {
		p.SharedLimit = sharedLimit{}
	}
}

// planParameter submits two steps in turn that read one parameter from a ConfigMap.
func (w *world) planParameter() {
	w.must(w.api.Create(administrator, apimodel.ConfigMaps, &corev1.ConfigMap{
		ObjectMeta: metav1.ObjectMeta{
			Namespace: namespace, Name: parameters.Name, Labels: map[string]string{"workflows.argoproj.io/configmap-type": "Parameter"},
		},
		Data: map[string]string{"p": "old"},
	}))
	w.submit(w.newUser(namespace), "w0", withFields(stepsWithParameter, w.podGC()), nil)
}

var stepsWithParameter = compact(`{"entrypoint": "main",
	"arguments": {"parameters": [{"name": "p", "valueFrom": {"configMapKeyRef": {"name": "parameters", "key": "p"}}}]},
	"templates": [
		{"name": "pod1", "container": {"image": "i", "command": ["c"], "env": [{"name": "PARAMETER", "value": "{{workflow.parameters.p}}"}]}},
		{"name": "main", "steps": [[{"name": "a", "template": "pod1"}], [{"name": "b", "template": "pod1"}]]}]}`)

// checkParameter checks, as a container starts, that it gets the same value as the earlier steps of the same run.
func (w *world) checkParameter(ph *podHistory) {
	value := ph.variable("PARAMETER")
	for _, earlier := range ph.workflow.pods {
		if value == "" || earlier == ph || earlier.started.IsZero() || earlier.retries != ph.retries {
			continue
		}
		if other := earlier.variable("PARAMETER"); other != value {
			w.fail(steadyParameters, "pod %s was given %q, and pod %s %q", earlier.key.Name, other, ph.key.Name, value)
		}
		if w.api.Get(parameters).(*corev1.ConfigMap).Data["p"] != value {
			w.Counts[parametersKept]++
		}
	}
}

// considerEdit may make the run's one edit, soon after a replica's commit.
func (w *world) considerEdit(wh *workflowHistory) {
	edit := w.plan.Edit
	if edit == "" || wh.wf.Namespace != namespace || len(wh.pods) == 0 || !w.chance(50) {
		return
	}
	// A workflow that a client created for a retry has a status, so it is no manifest. Putting it back would ask for the
	// retry again.
	if edit == workflowReplaced && wh.manifest.Fields["status"] != nil {
		return
	}
	w.after(w.between(w.plan.Latency/10, w.plan.StepTime+5*w.plan.Latency), func() {
		// Skip a workflow that is shut down: its manifest would undo the shutdown, and its copy would have nothing left to
		// do.
		if w.plan.Edit == "" || wh.over() || wh.controls.isShutDown() || wh.retries > 0 {
			return
		}
		w.plan.Edit = ""
		w.noteFault(edit, wh.key().String())
		switch edit {
		case workflowReplaced:
			w.replace(wh)
		case workflowRestored:
			w.restore(wh)
		case annotationsCleared:
			w.clearAnnotations(wh.pods[len(wh.pods)-1])
		case parameterEdited:
			w.patch(administrator, parameters, `{"data":{"p":"new"}}`)
		}
	})
}

// replace is `kubectl replace` with the file that the workflow was created from. That removes the status, and everything
// that was added to the metadata.
func (w *world) replace(wh *workflowHistory) {
	manifest := wh.manifest.DeepCopyObject().(*apimodel.Custom)
	manifest.ResourceVersion = wh.wf.ResourceVersion
	wh.rewrite()
	for _, ph := range wh.pods {
		ph.replacedEarly = wh.wf.Generation <= 2
	}
	w.must(w.api.Update(editor, apimodel.Workflows, manifest))
}

// leftNoTrace reports whether only the owner's memory shows that the pod ran. If a workflow is replaced after one commit and
// its pod is gone, it looks like a workflow that failed validation, and that may be started.
func (ph *podHistory) leftNoTrace() bool { return ph.erased && ph.replacedEarly }

// editor is the user who makes these edits. Unlike a retry, they never give a node a new attempt.
const editor = "kubectl"

// rewrite records that the workflow may now end in Error because of the edit. Even so, no step may run twice.
func (wh *workflowHistory) rewrite() { wh.rewritten, wh.disturbed[""] = true, true }

func (w *world) clearAnnotations(ph *podHistory) {
	if !ph.removed {
		ph.workflow.disturbed[ph.nodeID] = true
		w.patch(editor, ph.key, `{"metadata":{"annotations":null}}`)
	}
}

// restore saves a workflow, deletes it with `--cascade=orphan`, and creates it from what was saved. A backup may leave the status out.
func (w *world) restore(wh *workflowHistory) {
	key := wh.key()
	saved := w.api.Get(key).DeepCopyObject().(*apimodel.Custom)
	saved.ResourceVersion = ""
	if w.chance(20) {
		delete(saved.Fields, "status")
	}
	wh.rewrite()
	w.patch(editor, key, `{"metadata":{"finalizers":[%q]}}`, metav1.FinalizerOrphanDependents)
	w.must(nil, w.api.Delete(editor, key, metav1.DeleteOptions{}))
	for _, ph := range wh.pods {
		ph.handedBack, ph.unguarded, wh.disturbed[ph.nodeID] = true, true, true
	}
	w.after(w.hop(), func() {
		w.orphanDependents(wh)
		w.after(w.between(w.plan.Latency/10, time.Second), func() {
			if w.api.Get(key) == nil {
				w.restoring = wh
				w.must(w.api.Create(editor, apimodel.Workflows, saved))
				// The copy lacks a shutdown that came after the backup, so the pods that it kept running may end.
				for _, ph := range wh.pods {
					if ph.overdue {
						w.after(w.stepTime(), func() { w.runToEnd(ph) })
					}
				}
			}
		})
	})
}

// orphanDependents does what the garbage collector does for the finalizer "orphan".
func (w *world) orphanDependents(wh *workflowHistory) {
	for _, resource := range []string{apimodel.Pods, apimodel.TaskResults} {
		for _, o := range w.api.All(resource) {
			if slices.ContainsFunc(o.GetOwnerReferences(), func(owner metav1.OwnerReference) bool { return owner.UID == wh.wf.UID }) {
				w.must(w.api.Patch(garbageCollector, apimodel.KeyOf(resource, o),
					types.MergePatchType, []byte(`{"metadata":{"ownerReferences":null}}`)))
			}
		}
	}
	if !wh.removed {
		w.patch(garbageCollector, wh.key(), `{"metadata":{"finalizers":null}}`)
	}
}

// inherit gives a restored workflow the history of its original, and the pods that were orphaned.
func (wh *workflowHistory) inherit(original *workflowHistory) {
	wh.rewrite()
	wh.attempts, wh.flaked = original.attempts, original.flaked
	maps.Copy(wh.disturbed, original.disturbed)
	for _, ph := range original.pods {
		if len(ph.pod.OwnerReferences) == 0 {
			ph.workflow, wh.pods = wh, append(wh.pods, ph)
		}
	}
}
