package e2e

import (
	"cmp"
	"errors"
	"fmt"
	"math/rand/v2"
	"os"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"oarlock.dev/oarlock/controller/api"
	"oarlock.dev/oarlock/test/generate"
	"oarlock.dev/oarlock/test/internal/client"
	"oarlock.dev/oarlock/test/internal/invariants"
	"oarlock.dev/oarlock/test/internal/rig"
)

const (
	randomRuns    = 32
	actionsPerRun = 5
	// longestPause between actions is about one pod's life.
	longestPause = 800 * time.Millisecond
)

var (
	whileRunning = []client.Action{
		{Verb: client.Stop}, {Verb: client.Terminate}, {Verb: client.KFPTerminate}, {Verb: client.Suspend},
		{Verb: client.Resume}, {Verb: client.Resume}, {Verb: client.Resubmit},
	}
	onceFinished = []client.Action{
		{Verb: client.Retry}, {Verb: client.Retry}, {Verb: client.Retry, Parameter: "in=6"}, {Verb: client.Retry, Selector: "templateName=pod2"},
		{Verb: client.KFPRetry}, {Verb: client.KFPRecreate}, {Verb: client.Resubmit, Memoized: true},
	}
)

func TestRandomActions(t *testing.T) {
	t.Parallel()
	first, err := strconv.ParseUint(cmp.Or(os.Getenv("OARLOCK_TEST_SEED"), "0"), 10, 64)
	rig.Check(t, err)
	for seed := first; seed < first+randomRuns; seed++ {
		t.Run(fmt.Sprint(seed), func(t *testing.T) {
			ns := sideBySide(t)
			object := &unstructured.Unstructured{}
			rig.Check(t, object.UnmarshalJSON(generate.Workflow(seed, generate.Options{MaxPods: 6, Daemons: seed%2 == 0, Suspends: seed%3 == 0})))
			actAtRandom(t, ns, ns.Create(object), rand.New(rand.NewPCG(seed, 1)))
			for _, name := range ns.Names() {
				expectOwnResults(t, ns, resumeToTheEnd(ns, name))
			}
		})
	}
}

func actAtRandom(t *testing.T, ns *rig.Namespace, name string, random *rand.Rand) {
	for range actionsPerRun {
		time.Sleep(time.Duration(random.Int64N(int64(longestPause))))
		choice, lingers, deletes := random.IntN(len(whileRunning)), random.IntN(3) == 0, random.IntN(25) == 0
		if lingers {
			resumeToTheEnd(ns, name)
		}
		action := whileRunning[choice]
		if ns.Workflow(name).Status.Phase.Finished() {
			action = onceFinished[choice%len(onceFinished)]
		}
		if deletes {
			t.Log("delete", name)
			ns.Do(name, client.Action{Verb: client.Delete, Force: lingers})
			awaitDeletion(ns, name)
			return
		}
		follow, err := ns.Client.Do(t.Context(), name, action)
		t.Logf("%+v on %s: %v", action, name, err)
		if err != nil && !errors.Is(err, client.ErrRefused) {
			t.Fatalf("the client failed on %s", ns.Describe(name))
		}
		name = follow
		ns.CatchUp(name)
	}
}

// resumeToTheEnd plays the person that a workflow may wait for.
func resumeToTheEnd(ns *rig.Namespace, name string) invariants.Workflow {
	return ns.Await(name, "the end", func(wf invariants.Workflow) bool {
		if wf.Status.Phase.Finished() || !wf.Deleted.IsZero() {
			return true
		}
		waits := strings.Contains(string(wf.Spec), `"suspend":true`)
		for _, n := range wf.Status.Nodes {
			waits = waits || n.Type == api.TypeSuspend && n.Phase == api.Running
		}
		if waits {
			ns.Do(name, client.Action{Verb: client.Resume})
		}
		return false
	})
}

// expectOwnResults checks that the controller did not give up on a workflow, and that
// each step that succeeded shows the result of the last pod that ran for it.
func expectOwnResults(t *testing.T, ns *rig.Namespace, wf invariants.Workflow) {
	if strings.Contains(wf.Status.Message, "a bug in the controller") {
		t.Errorf("the controller gave up on %s", ns.Describe(wf.Name))
	}
	predicted := map[string]generate.Result{}
	for _, p := range ns.LatestPods(wf.Name) {
		if main := slices.IndexFunc(p.Spec.Containers, func(c corev1.Container) bool { return c.Name == "main" }); ungated(p) {
			predicted[p.Annotations[api.AnnotationNodeID]] = generate.Predict(p.Spec.Containers[main].Env)
		}
	}
	for id, n := range wf.Status.Nodes {
		want, ran := predicted[id]
		if n.Type != api.TypePod || n.Phase != api.Succeeded || want.Daemon {
			continue
		}
		if !ran || want.ExitCode != 0 || n.Outputs == nil || len(n.Outputs.Parameters) > 0 && output(n) != want.Output ||
			n.Outputs.Result != nil && *n.Outputs.Result != want.Stdout {
			t.Errorf("node %s does not show its pod's result, %+v, in %s", n.Name, want, ns.Describe(wf.Name))
		}
	}
}
