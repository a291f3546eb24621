package artifactgc

import (
	"context"
	"fmt"
	"maps"
	"net/http"
	"slices"
	"strings"
	"testing"

	"sigs.k8s.io/yaml"

	"oarlock.dev/oarlock/controller/api"
	"oarlock.dev/oarlock/controller/internal/store"
)

func TestEachStrategyDeletesItsOwn(t *testing.T) {
	outputs := podNode("w", artifact("early", "artifactGC: {"+onCompletion+"}"), artifact("late", "artifactGC: {"+onDeletion+"}"),
		artifact("never", "artifactGC: {strategy: Never}"), artifact("unknown", "artifactGC: {strategy: OnWorkflowSuccess}"),
		artifact("inherits"))
	for rule, want := range map[string]struct{ onCompletion, onDeletion []string }{
		"":                {[]string{"early"}, []string{"late"}},
		"strategy: Never": {[]string{"early"}, []string{"late"}},
		onCompletion:      {[]string{"early", "inherits"}, []string{"late"}},
		onDeletion:        {[]string{"early"}, []string{"late", "inherits"}},
	} {
		t.Run(rule, func(t *testing.T) {
			t.Parallel()
			w := finished(t, rule, outputs)
			w.expectDeletes(want.onCompletion...)
			w.expectMarked("w", want.onCompletion...)
			if polls := w.work(); polls || !w.held() {
				t.Errorf("while it awaits its deletion, polled: %t, held: %t", polls, w.held())
			}
			w.delete()
			w.expectDeletes(want.onDeletion...)
			w.expectClean()
		})
	}
}

func TestWhatTheWorkflowDidNotStoreIsNeverDeleted(t *testing.T) {
	t.Parallel()
	w := finished(t, onCompletion,
		podNode("own", artifact("own"), "{name: missing, optional: true}", artifact("gone", "deleted: true")),
		"reader: {type: Pod, inputs: {artifacts: ["+artifact("input")+"]}}",
		"hit: {type: Pod, memoizationStatus: {hit: true}, outputs: {artifacts: ["+artifact("cached")+"]}}",
		"resubmitted: {type: Skipped, outputs: {artifacts: ["+artifact("the-original's")+"]}}",
		"parent: {type: DAG, outputs: {artifacts: ["+artifact("passed-on")+", "+artifact("own")+"]}}")
	w.patch("status: {outputs: {artifacts: [" + artifact("global") + ", " + artifact("own") + "]}}")
	w.expectDeletes("own")
	w.expectMarked("parent", "own")
	if global := w.workflow().Status.Outputs.Artifacts; global[0].Deleted || !global[1].Deleted {
		t.Errorf("the workflow's outputs are %s", encode(global))
	}
	w.expectClean()
}

func TestOnlyAFolderOfItsOwnIsEmptied(t *testing.T) {
	t.Parallel()
	const unpacked = "archive: {none: {}}"
	w := finished(t, onCompletion, podNode("w-1", artifact("w/w-1/out", unpacked), artifact("w/w-1", unpacked),
		artifact("named/", unpacked),
		artifact("shared", unpacked), artifact("w/w-12/out", unpacked), artifact("w/w-1/out.tgz")))
	var folders []string
	for _, a := range jobOf(w.start()) {
		if a.Unpacked() {
			folders = append(folders, a.Key())
		}
	}
	if want := []string{"w/w-1/out", "w/w-1", "named/"}; !slices.Equal(folders, want) {
		t.Errorf("all below %q is deleted, want %q", folders, want)
	}
}

func TestTheSameKeyInAnotherBucketIsAnotherArtifact(t *testing.T) {
	t.Parallel()
	w := finished(t, onCompletion, podNode("a", artifact("key")),
		podNode("b", "{name: out, s3: {endpoint: store.example, bucket: other, key: key}, artifactGC: {strategy: Never}}"))
	if got := jobOf(w.start()); len(got) != 1 || got[0].S3.Bucket != "shared" {
		t.Errorf("the pod deletes %s", encode(got))
	}
	w.expectDeletes("key")
	w.expectMarked("a", "key")
	w.expectMarked("b")
}

func TestAWorkflowIsLeftAloneUnlessItIsFinishedAndHeld(t *testing.T) {
	for name, change := range map[string]func(*world){
		"retried":           func(w *world) { w.patch("metadata: {labels: {" + api.LabelCompleted + ": null}}") },
		"with no finalizer": func(w *world) { w.patch("metadata: {finalizers: null}") },
		"replaced":          func(w *world) { w.key.UID = "an-earlier-one" },
		"being handed back": func(w *world) { w.cfg.Finishing = true },
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			w := finished(t, onCompletion, podNode("w", artifact("key")))
			change(w)
			before := w.version()
			if w.work(); len(w.pods()) > 0 || w.version() != before {
				t.Errorf("%d pods were made, and version %s became %s", len(w.pods()), before, w.version())
			}
		})
	}
}

func TestTheGarbageCollectorGoesFirst(t *testing.T) {
	for _, policy := range []string{"Foreground", "Orphan"} {
		t.Run(policy, func(t *testing.T) {
			t.Parallel()
			w := finished(t, onDeletion, podNode("w", artifact("key")))
			deleting := &store.Object{}
			w.check(deleting.UnmarshalJSON(w.request(http.MethodDelete, "workflows/w", "propagationPolicy: "+policy)))
			if NeedsReconcile(deleting) {
				t.Errorf("a pod would be made under finalizers %q", deleting.Finalizers)
			}
		})
	}
}

func TestManyArtifactsGoInBatchesOneAtATime(t *testing.T) {
	for name, c := range map[string]struct{ count, keyLength, pods int }{"many": {2*maxBatch + 1, 5, 3}, "long": {100, 1000, 2}} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			var outputs, want, got []string
			for i := range c.count {
				want = append(want, fmt.Sprintf("%0*d", c.keyLength, i))
				outputs = append(outputs, artifact(want[i]))
			}
			w := finished(t, onCompletion, podNode("w", outputs...))
			for range c.pods {
				p := w.start()
				if w.work(); len(w.pods()) != 1 {
					t.Fatalf("there are %d pods", len(w.pods()))
				}
				got = append(got, keysOf(jobOf(p))...)
				w.succeed(p)
			}
			if w.expectClean(); !slices.Equal(got, want) {
				t.Errorf("%d keys were deleted, want each of %d once", len(got), len(want))
			}
			w.expectMarked("w", want...)
		})
	}
}

func TestEachArtifactIsDeletedAsItsRuleSays(t *testing.T) {
	t.Parallel()
	w := finished(t, onCompletion+`, serviceAccountName: team, podMetadata: {labels: {a: team, b: team}}, podSpecPatch: '{"nodeName": "near"}'`,
		podNode("w", artifact("usual"), artifact("special", "artifactGC: {serviceAccountName: own, podMetadata: {labels: {b: own}}}")))
	w.addAccount("team")
	w.addAccount("own")
	for _, want := range []string{"usual team team team", "special own team own"} {
		p := w.start()
		got := strings.Join(append(keysOf(jobOf(p)), p.Spec.ServiceAccountName, p.Labels["a"], p.Labels["b"]), " ")
		if got != want || !strings.Contains(encode(p.Spec.Affinity), "near") {
			t.Errorf("got %q with affinity %s, want %q", got, encode(p.Spec.Affinity), want)
		}
		w.succeed(p)
	}
	w.expectClean()
}

func TestOthersFinalizersStay(t *testing.T) {
	t.Parallel()
	const theirs = "example.com/backup"
	w := finished(t, onDeletion, podNode("w", artifact("key")))
	w.patch("metadata: {finalizers: [" + theirs + ", " + api.FinalizerArtifactGC + "]}")
	w.delete()
	if w.expectDeletes("key"); !slices.Equal(w.workflow().Finalizers, []string{theirs}) {
		t.Errorf("the finalizers are %q", w.workflow().Finalizers)
	}
}

// offloads holds the versions of one workflow's nodes, and is down while it has an error.
type offloads struct {
	versions map[string][]byte
	err      error
}

func (o *offloads) SaveNodes(_ context.Context, _ store.Key, nodes []byte) (string, error) {
	version := fmt.Sprint("version-", len(o.versions))
	o.versions[version] = nodes
	return version, o.err
}

func (o *offloads) LoadNodes(_ context.Context, _ store.Key, version string) ([]byte, error) {
	return o.versions[version], o.err
}

// offloaded is finished for a workflow with the artifact "key", whose nodes are in the database.
func offloaded(t *testing.T, rule string) (*world, *offloads) {
	w := finished(t, rule)
	database := &offloads{versions: map[string][]byte{"first": must(yaml.YAMLToJSON([]byte(podNode("w", artifact("key")))))}}
	w.controller.Offloads = database
	w.patch("status: {offloadNodeStatusVersion: first}")
	return w, database
}

func TestOffloadedNodesStayOffloaded(t *testing.T) {
	t.Parallel()
	w, database := offloaded(t, onCompletion)
	w.expectDeletes("key")
	w.expectClean()
	status := w.workflow().Status
	if saved := string(database.versions[status.OffloadNodeStatusVersion]); len(status.Nodes) > 0 ||
		!strings.Contains(saved, `"deleted":true`) {
		t.Errorf("the workflow has nodes %q, and the database %s", slices.Collect(maps.Keys(status.Nodes)), saved)
	}
}
