package simulation

import (
	"fmt"
	"maps"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"oarlock.dev/oarlock/test/simulation/internal/apimodel"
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

func (p *plan) addEdit(d dice) {
	p.Edit, p.Steps = pick(d, edits...), max(p.Steps, 2)
	if p.Edit == workflowRestored || p.Edit == parameterEdited {
		p.Contest = contest{}
	}
}

// planParameter submits two steps in turn that read one parameter from a ConfigMap.
func (w *world) planParameter() {
	w.must(w.api.Create(administrator, apimodel.ConfigMaps, &corev1.ConfigMap{
		ObjectMeta: metav1.ObjectMeta{Namespace: namespace, Name: parameters.Name, Labels: map[string]string{"workflows.argoproj.io/configmap-type": "Parameter"}},
		Data:       map[string]string{"p": "old"},
	}))
	w.submit(w.newUser(namespace), "w0", withFields(stepsWithParameter, w.podGC()), nil)
}

var stepsWithParameter = compact(`{"entrypoint": "main",
	"arguments": {"parameters": [{"name": "p", "valueFrom": {"configMapKeyRef": {"name": "parameters", "key": "p"}}}]},
	"templates": [
		{"name": "pod1", "container": {"image": "i", "command": ["c"], "env": [{"name": "PARAMETER", "value": "{{workflow.parameters.p}}"}]}},
		{"name": "main", "steps": [[{"name": "a", "template": "pod1"}], [{"name": "b", "template": "pod1"}]]}]}`)

// checkParameter checks, as a container starts, that it is given what the earlier steps of the same run were.
func (w *world) checkParameter(l *life) {
	value := l.variable("PARAMETER")
	for _, earlier := range l.story.lives {
		if value == "" || earlier == l || earlier.started.IsZero() || earlier.retries != l.retries {
			continue
		}
		if other := earlier.variable("PARAMETER"); other != value {
			w.fail(steadyParameters, "pod %s was given %q, and pod %s %q", earlier.key.Name, other, l.key.Name, value)
		}
		if w.api.Get(parameters).(*corev1.ConfigMap).Data["p"] != value {
			w.Counts[parametersKept]++
		}
	}
}

// considerEdit may make the run's one edit, soon after a replica's commit.
func (w *world) considerEdit(s *story) {
	edit := w.plan.Edit
	if edit == "" || s.wf.Namespace != namespace || len(s.lives) == 0 || !w.chance(50) {
		return
	}
	// What a client has made anew for a retry is no manifest: putting it back asks for that retry again.
	if edit == workflowReplaced && s.manifest.Fields["status"] != nil {
		return
	}
	w.after(w.between(w.plan.Latency/10, w.plan.StepTime+5*w.plan.Latency), func() {
		// A manifest would take a halt back, and the copy of a halted workflow has nothing to go on with.
		if w.plan.Edit == "" || s.over() || s.controls.halted() || s.retries > 0 {
			return
		}
		w.plan.Edit = ""
		w.noteFault(edit, s.key().String())
		switch edit {
		case workflowReplaced:
			w.replace(s)
		case workflowRestored:
			w.restore(s)
		case annotationsCleared:
			w.clearAnnotations(s.lives[len(s.lives)-1])
		case parameterEdited:
			w.must(w.api.Patch(administrator, parameters, types.MergePatchType, []byte(`{"data":{"p":"new"}}`)))
		}
	})
}

// replace is `kubectl replace` with the file that the workflow was created from. The status goes, and all that was added to the metadata.
func (w *world) replace(s *story) {
	manifest := s.manifest.DeepCopyObject().(*apimodel.Custom)
	manifest.ResourceVersion = s.wf.ResourceVersion
	s.rewrite()
	for _, l := range s.lives {
		l.replacedEarly = s.wf.Generation <= 2
	}
	w.must(w.api.Update(editor, apimodel.Workflows, manifest))
}

// leftNoTrace reports whether nothing but an owner's memory tells that the pod ran. With one commit and its pod gone,
// a replaced workflow looks like one that failed validation, which may start.
func (l *life) leftNoTrace() bool { return l.erased && l.replacedEarly }

// editor is the one user whose writes give no node a new attempt.
const editor = "kubectl"

// rewrite notes that a workflow may now end in Error for what was done to it. No step may run twice all the same.
func (s *story) rewrite() { s.rewritten, s.disturbed[""] = true, true }

func (w *world) clearAnnotations(l *life) {
	if !l.removed {
		l.story.disturbed[l.nodeID] = true
		w.must(w.api.Patch(editor, l.key, types.MergePatchType, []byte(`{"metadata":{"annotations":null}}`)))
	}
}

// restore saves a workflow, deletes it with `--cascade=orphan`, and creates it from what was saved. A backup may leave the status out.
func (w *world) restore(s *story) {
	key := s.key()
	saved := w.api.Get(key).DeepCopyObject().(*apimodel.Custom)
	if saved.ResourceVersion = ""; w.chance(20) {
		delete(saved.Fields, "status")
	}
	s.rewrite()
	w.must(w.api.Patch(editor, key, types.MergePatchType, fmt.Appendf(nil, `{"metadata":{"finalizers":[%q]}}`, metav1.FinalizerOrphanDependents)))
	w.must(nil, w.api.Delete(editor, key, metav1.DeleteOptions{}))
	for _, l := range s.lives {
		l.handedBack, l.unguarded, s.disturbed[l.nodeID] = true, true, true
	}
	w.after(w.hop(), func() {
		w.orphanDependents(s)
		w.after(w.between(w.plan.Latency/10, time.Second), func() {
			if w.api.Get(key) == nil {
				w.restoring = s
				w.must(w.api.Create(editor, apimodel.Workflows, saved))
				// The copy lacks a halt that came after it was saved.
				for _, l := range s.lives {
					if l.overdue {
						w.after(w.stepTime(), func() { w.runToEnd(l) })
					}
				}
			}
		})
	})
}

// orphanDependents does what the garbage collector does for its finalizer.
func (w *world) orphanDependents(s *story) {
	for _, resource := range []string{apimodel.Pods, apimodel.TaskResults} {
		for _, o := range w.api.All(resource) {
			if slices.ContainsFunc(o.GetOwnerReferences(), func(owner metav1.OwnerReference) bool { return owner.UID == s.wf.UID }) {
				w.must(w.api.Patch(garbageCollector, apimodel.KeyOf(resource, o), types.MergePatchType, []byte(`{"metadata":{"ownerReferences":null}}`)))
			}
		}
	}
	if !s.removed {
		w.must(w.api.Patch(garbageCollector, s.key(), types.MergePatchType, []byte(`{"metadata":{"finalizers":null}}`)))
	}
}

// succeed gives a restored workflow the past of the one that it is a copy of, and the pods that were orphaned.
func (s *story) succeed(original *story) {
	s.rewrite()
	s.attempts, s.flaked = original.attempts, original.flaked
	maps.Copy(s.disturbed, original.disturbed)
	for _, l := range original.lives {
		if len(l.pod.OwnerReferences) == 0 {
			l.story, s.lives = s, append(s.lives, l)
		}
	}
}
