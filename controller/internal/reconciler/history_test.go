package reconciler

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"oarlock.dev/oarlock/controller/api"
	"oarlock.dev/oarlock/controller/internal/store"
)

// manifest is the workflow as its author wrote it.
func (w *world) manifest(spec string) *unstructured.Unstructured {
	u := &unstructured.Unstructured{}
	w.check(u.UnmarshalJSON(fmt.Appendf(nil, `{"apiVersion":%q,"kind":"Workflow","metadata":{"name":%q},"spec":%s}`, api.APIVersion, w.key.Name, spec)))
	return u
}

// saved is the workflow as it is stored.
func (w *world) saved() *unstructured.Unstructured {
	u := &unstructured.Unstructured{}
	w.check(u.UnmarshalJSON(w.request(http.MethodGet, "application/json", "")))
	return u
}

// replace does what `kubectl replace` does.
func (w *world) replace(u *unstructured.Unstructured) {
	u.SetResourceVersion(w.workflow().ResourceVersion)
	w.request(http.MethodPut, "application/json", string(must(u.MarshalJSON())))
}

func (w *world) check(err error) {
	w.Helper()
	if err != nil {
		w.Fatal(err)
	}
}

// complete ends a step well, and has the owner go on and let its pod go.
func (o *owner) complete(step string) {
	o.exit(step, 0)
	o.work()
	o.skew += time.Second
	o.work()
}

// expectEnded checks that the workflow has ended for a cause, having let no more pods run, and that none is left to run.
func (o *owner) expectEnded(cause string, runs int) {
	o.Helper()
	o.work()
	if status := o.workflow().Status; status.Phase != api.Error || !strings.Contains(status.Message, cause) || len(o.admitted) != runs {
		o.Errorf("%s (%s) after %d runs, want Error (%s) after %d", status.Phase, status.Message, len(o.admitted), cause, runs)
	}
	for _, p := range o.pods() {
		if p.Status.Phase == corev1.PodPending && p.DeletionTimestamp == nil && p.Spec.ActiveDeadlineSeconds == nil {
			o.Errorf("pod %s is left to run", p.Name)
		}
	}
}

// with adds fields to a spec.
func with(fields, spec string) string { return "{" + fields + "," + spec[1:] }

const (
	collected = `"podGC":{"strategy":"OnPodCompletion","deleteDelayDuration":"0s"}`
	// pausing has a Suspend node between its two steps.
	pausing = `{"entrypoint":"main","templates":[
		{"name":"main","steps":[[{"name":"a","template":"say"}],[{"name":"wait","template":"wait"}],[{"name":"c","template":"say"}]]},
		{"name":"wait","suspend":{}},{"name":"say","container":{"image":"busybox","command":["true"]}}]}`
)

func (w *world) resume() {
	w.patch(fmt.Sprintf(`{"status":{"nodes":{%q:{"phase":"Succeeded"}}}}`, api.NodeID(w.key.Name, w.key.Name+"[1].wait")))
}

// submitSpec is submit for another spec, which it has from its first generation.
func submitSpec(t *testing.T, spec string) *world {
	w := submit(t)
	w.recreate(w.manifest(spec))
	return w
}

// recreate deletes the workflow and creates u, which gets a new UID.
func (w *world) recreate(u *unstructured.Unstructured) {
	w.request(http.MethodDelete, "application/json", "{}")
	w.create(u)
}

func (w *world) create(u *unstructured.Unstructured) {
	u.SetResourceVersion("")
	w.key = must(kube.CreateWorkflow(w.Context(), w.key.Namespace, must(u.MarshalJSON()))).Key()
}

func TestAStatusThatIsRemovedOrRolledBackRunsNoStepTwice(t *testing.T) {
	// early is the workflow as it was while step a ran.
	type write func(w *world, spec string, early *unstructured.Unstructured)
	patch := func(body string) write {
		return func(w *world, _ string, _ *unstructured.Unstructured) { w.patch(body) }
	}
	for name, c := range map[string]struct {
		write write
		cause string
	}{
		"replace":     {func(w *world, spec string, _ *unstructured.Unstructured) { w.replace(w.manifest(spec)) }, "it was removed"},
		"status":      {patch(`{"status":null}`), "it was removed"},
		"nodes":       {patch(`{"status":{"nodes":null}}`), "it was removed"},
		"an old copy": {func(w *world, _ string, early *unstructured.Unstructured) { w.replace(early) }, "an older one"},
		"an old copy without its annotations": {func(w *world, _ string, early *unstructured.Unstructured) {
			early.SetAnnotations(nil)
			w.replace(early)
		}, "an older one"},
		"an old status": {func(w *world, _ string, early *unstructured.Unstructured) {
			now := w.saved()
			now.Object["status"] = early.Object["status"]
			w.replace(now)
		}, "an older one"},
	} {
		for gc, spec := range map[string]string{"kept": twoSteps, "collected": with(collected, twoSteps)} {
			begin := func(t *testing.T) *owner {
				o := submitSpec(t, spec).claim()
				o.work()
				early := o.saved()
				o.complete("a")
				c.write(o.world, spec, early)
				return o
			}
			t.Run(name+", with pods "+gc+", is put back by the owner", func(t *testing.T) {
				t.Parallel()
				o := begin(t)
				o.finish("b")
				if n := o.firstNode(); n.Phase != api.Succeeded {
					t.Errorf("the first step is %s", n.Phase)
				}
			})
			t.Run(name+", with pods "+gc+", is ended by a new owner", func(t *testing.T) {
				t.Parallel()
				begin(t).claim().expectEnded(c.cause, 2)
			})
			// A hand-back takes every test's workflow, so it runs alone.
			t.Run(name+", with pods "+gc+", is ended by a complete", func(t *testing.T) {
				o := begin(t)
				o.handBack()
				if status := o.workflow().Status; status.Phase != api.Error || !strings.Contains(status.Message, c.cause) {
					t.Errorf("it is handed to Argo as %q (%s)", status.Phase, status.Message)
				}
			})
		}
	}
}

func TestAWorkflowThatIsReplacedWhileItHasNoPod(t *testing.T) {
	spec := with(collected, pausing)
	begin := func(t *testing.T) *owner {
		t.Parallel()
		o := submitSpec(t, spec).claim()
		o.work()
		if o.complete("a"); len(o.pods()) > 0 {
			t.Fatal("the pod was not collected")
		}
		return o
	}
	t.Run("goes on waiting", func(t *testing.T) {
		o := begin(t)
		o.replace(o.manifest(spec))
		if o.work(); o.workflow().Status.Phase != api.Running || o.firstNode().Phase != api.Succeeded || len(o.admitted) != 1 {
			t.Errorf("%+v after %d runs", o.workflow().Status, len(o.admitted))
		}
	})
	t.Run("is ended by a new owner", func(t *testing.T) {
		o := begin(t)
		o.replace(o.manifest(spec))
		o.claim().expectEnded("it was removed", 1)
	})
	t.Run("is ended if an older copy is put back for a new owner", func(t *testing.T) {
		o := begin(t)
		early := o.saved()
		o.resume()
		o.work()
		o.exit("c", 0)
		o.work()
		o.replace(early)
		o.claim().expectEnded("may be an older one", 2)
	})
	for name, seen := range map[string]bool{"goes on after edits that its owner saw": true, "goes on after edits that end with a resume": false} {
		t.Run(name, func(t *testing.T) {
			o := begin(t)
			for i := range 4 {
				if o.patch(fmt.Sprintf(`{"spec":{"parallelism":%d}}`, i+1)); seen {
					o.work()
				}
			}
			if seen {
				o = o.claim()
				o.work()
			}
			o.resume()
			o.claim().finish("c")
		})
	}
	t.Run("is ended though it was applied to first", func(t *testing.T) {
		o := begin(t)
		must(admin.CoreV1().RESTClient().Patch("application/apply-patch+yaml").AbsPath(workflowsPath+o.key.Name).
			Param("fieldManager", "gitops").Body(must(o.manifest(spec).MarshalJSON())).DoRaw(t.Context()))
		o.replace(o.manifest(spec))
		o.claim().expectEnded("it was removed", 1)
	})
}

func TestAFinishedWorkflowThatIsReplacedDoesNotRunAgain(t *testing.T) {
	for name, spec := range map[string]string{"kept": twoSteps, "collected": with(collected, twoSteps)} {
		for _, old := range []bool{false, true} {
			t.Run(fmt.Sprint("its pods are ", name, ", by an old copy: ", old), func(t *testing.T) {
				t.Parallel()
				o := submitSpec(t, spec).claim()
				file, cause := o.manifest(spec), "it was removed"
				if o.work(); old {
					file, cause = o.saved(), "an older one"
				}
				o.complete("a")
				o.complete("b")
				o.replace(file)
				o.expectEnded(cause, 2)
			})
		}
	}
}

func TestAReplaceWithAnotherSpecEndsWithWhatHasRun(t *testing.T) {
	o := submit(t).claim()
	o.work()
	o.complete("a")
	o.replace(o.manifest(strings.ReplaceAll(twoSteps, "busybox", "alpine")))
	if o.expectEnded("a different spec", 2); o.firstNode().Phase != api.Succeeded {
		t.Errorf("the first step is %s", o.firstNode().Phase)
	}
}

func TestAReplaceKeepsTheDefaultsAndMaySuspend(t *testing.T) {
	w := submit(t)
	w.cfg.WorkflowDefaults = json.RawMessage(`{"metadata":{"labels":{"team":"x"},"finalizers":["example.com/f"]},"spec":{"podMetadata":{"labels":{"team":"x"}}}}`)
	o := w.claim()
	o.work()
	o.replace(o.manifest(with(`"suspend":true`, twoSteps)))
	if o.complete("a"); o.pod("b") != nil {
		t.Fatal("the suspended workflow went on")
	}
	o.patch(`{"spec":{"suspend":null}}`)
	o.finish("b")
	if wf := o.workflow(); o.pod("b").Labels["team"] != "x" || wf.Labels["team"] != "x" || len(wf.Finalizers) != 1 {
		t.Errorf("the pod has the labels %v, and the workflow %v and %v", o.pod("b").Labels, wf.Labels, wf.Finalizers)
	}
}

func TestADeposedOwnerPutsNothingBack(t *testing.T) {
	old := submit(t).claim()
	old.work()
	old.claim().complete("a")
	old.replace(old.manifest(twoSteps))
	old.writes = nil
	if err := old.seeWorkflow().reconcile(); !errors.Is(err, ErrFenced) || len(old.writes) > 0 {
		t.Errorf("its reconcile gave %v after the writes %v", err, old.writes)
	}
}

func TestAWorkflowThatOnlyLosesItsMetadataGoesOn(t *testing.T) {
	for _, lost := range []string{`"annotations":null`, `"annotations":null,"labels":null`} {
		for _, podNames := range []string{"v1", "v2"} {
			for _, handOver := range []bool{false, true} {
				t.Run(fmt.Sprint(lost, " ", podNames, " ", handOver), func(t *testing.T) {
					t.Parallel()
					w := submitSpec(t, with(collected, twoSteps))
					w.cfg.PodNames = podNames
					o := w.claim()
					o.work()
					o.complete("a")
					if o.patch(`{"metadata":{` + lost + `}}`); handOver {
						o = o.claim()
					}
					o.finish("b")
				})
			}
		}
	}
}

func TestAPodThatLostItsListingIsNotCalledDeleted(t *testing.T) {
	begin := func(t *testing.T) *owner {
		o := submit(t).claim()
		o.faults["ungate"] = lose
		_ = o.reconcile()
		o.patch(`{"metadata":{"annotations":null}}`)
		return o
	}
	begin(t).finish("a", "b")
	o := begin(t).claim()
	if o.work(); !strings.Contains(o.firstNode().Message, "lost its annotation "+api.AnnotationStarting) {
		t.Errorf("the node says %q", o.firstNode().Message)
	}
}

// listing is an API that counts lists of pods.
type listing struct {
	store.API
	lists int
}

func (l *listing) ListPods(ctx context.Context, key store.Key) ([]*corev1.Pod, error) {
	l.lists++
	return l.API.ListPods(ctx, key)
}

func TestAWorkflowThatHasRunNothingStartsHoweverItWasEdited(t *testing.T) {
	toggle := func(w *world) {
		for range 3 {
			w.patch(`{"spec":{"suspend":true}}`)
			w.patch(`{"spec":{"suspend":null}}`)
		}
	}
	for name, begin := range map[string]func(*testing.T) *owner{
		"before its first reconcile": func(t *testing.T) *owner {
			w := submit(t)
			toggle(w)
			w.replace(w.manifest(with(`"parallelism":1`, twoSteps)))
			return w.claim()
		},
		"while its first step ran, with no owner": func(t *testing.T) *owner {
			o := submitSpec(t, with(collected, twoSteps)).claim()
			o.work()
			toggle(o.world)
			return o.claim()
		},
		"to mend its spec": func(t *testing.T) *owner {
			o := submitSpec(t, `{"entrypoint":"none"}`).claim()
			o.work()
			o.replace(o.manifest(twoSteps))
			return o.claim()
		},
		"while it was suspended from the start": func(t *testing.T) *owner {
			o := submitSpec(t, with(`"suspend":true`, twoSteps)).claim()
			for i := range 3 {
				o.work()
				o.replace(o.manifest(with(fmt.Sprintf(`"suspend":%t`, i < 2), twoSteps)))
			}
			return o
		},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			begin(t).finish("a", "b")
		})
	}
}

func TestEditsAndHandOversCostNoListOfPods(t *testing.T) {
	w, counter := submit(t), &listing{API: kube}
	w.patch(`{"spec":{"parallelism":1}}`)
	o := w.claim()
	o.API = counter
	o.work()
	for i := range 3 {
		o.patch(fmt.Sprintf(`{"spec":{"parallelism":%d}}`, i+2))
		o.work()
	}
	o.complete("a")
	o.patch(`{"spec":{"parallelism":9}}`)
	o = o.claim()
	o.API = counter
	if o.finish("b"); counter.lists > 0 {
		t.Errorf("pods were listed %d times", counter.lists)
	}
}

func TestACopyOfARunningWorkflowUnderAnotherNameRuns(t *testing.T) {
	o := submit(t).claim()
	o.work()
	file := o.saved()
	delete(file.Object, "status")
	file.SetName(o.key.Name + "-copy")
	o.create(file)
	o.admitted = nil
	o.claim().finish("a", "b")
}

// Argo's controller may end a workflow without a hand-back, and leaves the checkpoint as it was.
func TestARetryOfWhatArgoFinishedIsNotTakenForAnOlderCopy(t *testing.T) {
	t.Parallel()
	o := submit(t).claim()
	o.work()
	o.patchPod("a", `{"metadata":{"finalizers":null}}`)
	o.deletePod("a")
	o.patch(`{"metadata":{"labels":{"workflows.argoproj.io/completed":"true"}},"status":{"phase":"Failed"}}`)
	o.patch(fmt.Sprintf(`{"metadata":{"labels":{"workflows.argoproj.io/completed":null}},
		"status":{"phase":null,"nodes":{%q:null},"conditions":[{"type":"Completed","status":"False"}]}}`, o.nodeID("a")))
	o.admitted = nil
	o.claim().finish("a", "b")
}
