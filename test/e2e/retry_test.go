package e2e

import (
	"fmt"
	"os/exec"
	"testing"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"oarlock.dev/oarlock/controller/api"
	"oarlock.dev/oarlock/test/internal/client"
	"oarlock.dev/oarlock/test/internal/invariants"
	"oarlock.dev/oarlock/test/internal/rig"
)

var retries = []client.Verb{client.Retry, client.KFPRetry, client.KFPRecreate}

// eachRetry runs a test with steps and with a DAG, for each kind of retry.
func eachRetry(t *testing.T, test func(*testing.T, *rig.Namespace, chain, client.Action)) {
	t.Parallel()
	for shape, chain := range chains {
		for _, verb := range retries {
			t.Run(fmt.Sprint(shape, "/", verb), func(t *testing.T) { test(t, sideBySide(t), chain, client.Action{Verb: verb}) })
		}
	}
}

func TestRetryResumesWhereItFailed(t *testing.T) {
	eachRetry(t, func(t *testing.T, ns *rig.Namespace, chain chain, retry client.Action) {
		name := ns.Submit("resumes", "onExit: handler", chain("before", "flaky, "+passes("{{@.before.outputs.parameters.out}}"), "after"),
			rig.Shell("before", "echo made >/tmp/out", givesOut), rig.Shell("flaky", rig.FailOnce, takesIn),
			rig.Shell("after", ""), rig.Shell("handler", ""))
		ns.Expect(name, api.Failed)
		ns.Do(name, retry)
		wf := ns.Expect(name, api.Succeeded)
		ns.ExpectRuns(name, rig.Runs{"before": 1, "flaky": 2, "after": 1, "handler": 2})
		expectText(t, "the retried step's input", input(wf.Node("flaky")), "made")
		expectText(t, "the phase label", wf.Labels[api.LabelPhase], "Succeeded")
	})
}

func TestRetryOfALoopAndOfExhaustedAttempts(t *testing.T) {
	eachRetry(t, func(_ *testing.T, ns *rig.Namespace, chain chain, retry client.Action) {
		name := ns.Submit("loop", "", chain("item, withItems: [good, bad], "+passes("{{item}}"), "after"), rig.Shell("after", ""),
			rig.Shell("item", "[ {{inputs.parameters.in}} = good -o -e $MARK.fixed ]", takesIn, "retryStrategy: {limit: 1}"))
		ns.Expect(name, api.Failed)
		ns.ExpectRuns(name, rig.Runs{"item": 3})
		ns.Signal(name, "item", "fixed")
		ns.Do(name, retry)
		ns.Expect(name, api.Succeeded)
		ns.ExpectRuns(name, rig.Runs{"item": 4, "after": 1})
	})
}

func TestRetryAfterTerminate(t *testing.T) {
	eachRetry(t, func(_ *testing.T, ns *rig.Namespace, chain chain, retry client.Action) {
		// The old pod is still there after the retry, and ends in failure while its name is wanted again.
		name := ns.Submit("stopped", "", chain("before", "work"), rig.Shell("before", ""),
			rig.Shell("work", rig.FailOnce+" && exit; trap '' TERM; "+rig.Sleep, `podSpecPatch: '{"terminationGracePeriodSeconds": 3}'`))
		awaitAlive(ns, name, "work")
		terminate := client.KFPTerminate
		if retry.Verb == client.Retry {
			terminate = client.Terminate
		}
		ns.Do(name, client.Action{Verb: terminate})
		ns.Expect(name, api.Failed)
		ns.Do(name, retry)
		ns.Expect(name, api.Succeeded)
		ns.ExpectRuns(name, rig.Runs{"before": 1, "work": 2})
	})
}

func TestRetryTakesNoResultFromAnOldPodOfTheSameName(t *testing.T) {
	eachRetry(t, func(t *testing.T, ns *rig.Namespace, chain chain, retry client.Action) {
		name := ns.Submit("reused", "", chain("work"), rig.Shell("work", "echo run $(wc -l <$MARK) >/tmp/out; "+rig.FailOnce, givesOut))
		ns.Expect(name, api.Failed)
		old := ns.AwaitPod(name, "the pod's release", func(p invariants.Pod) bool { return len(p.Finalizers) == 0 })
		setFinalizers := func(list string) {
			_, err := ns.PodAPI.Patch(t.Context(), old.Name, types.JSONPatchType,
				[]byte(`[{"op": "add", "path": "/metadata/finalizers", "value": `+list+`}]`), metav1.PatchOptions{})
			rig.Check(t, err)
		}
		setFinalizers(`["example.com/slow"]`)
		ns.Do(name, retry)
		awaitMessage(ns, name, "work", "Waiting to create pod:")
		time.Sleep(time.Second) // Time enough to go wrong.
		if ns.Workflow(name).Node("work").Phase.Finished() {
			t.Errorf("the step did not wait for its pod's name: %s", ns.Describe(name))
		}
		setFinalizers(`[]`)
		expectText(t, "the output", output(ns.Expect(name, api.Succeeded).Node("work")), "run 2")
		ns.ExpectRuns(name, rig.Runs{"work": 2})
	})
}

func TestRetryStartsTheDaemonAgain(t *testing.T) {
	if _, err := exec.LookPath("busybox"); err != nil && cluster.Embedded() {
		rig.Missing(t, "busybox")
	}
	eachRetry(t, func(t *testing.T, ns *rig.Namespace, chain chain, retry client.Action) {
		// The server answers with the number of its run.
		const serve = "mkdir /tmp/www; echo run $(wc -l <$MARK) >/tmp/www/run; exec busybox httpd -f -p 8080 -h /tmp/www"
		const call = "for try in $(seq 50); do busybox wget -qO /tmp/out http://{{inputs.parameters.in}}:8080/run && break; sleep 0.2; done; "
		name := ns.Submit("daemon", "", chain("server", "before", "client, "+passes("{{@.server.ip}}")),
			rig.Shell("server", serve, "daemon: true"), rig.Shell("before", ""), rig.Shell("client", call+rig.FailOnce, takesIn, givesOut))
		expectText(t, "the first answer", output(ns.Expect(name, api.Failed).Node("client")), "run 1")
		ns.Do(name, retry)
		wf := ns.Expect(name, api.Succeeded)
		expectText(t, "the second answer", output(wf.Node("client")), "run 2")
		ns.ExpectRuns(name, rig.Runs{"server": 2, "before": 1, "client": 2})
		if phase := wf.Node("server").Phase; phase != api.Succeeded {
			t.Errorf("the daemon ended %s", phase)
		}
	})
}

func TestRetryWithASelector(t *testing.T) {
	t.Parallel()
	for shape, chain := range chains {
		t.Run(shape, func(t *testing.T) {
			ns := sideBySide(t)
			name := ns.Submit("again", "", chain("first", "second", "third, "+passes("{{@.second.outputs.parameters.out}}")),
				rig.Shell("first", ""), rig.Shell("second", "echo run $(wc -l <$MARK) >/tmp/out", givesOut), rig.Shell("third", "", takesIn))
			ns.Expect(name, api.Succeeded)
			ns.Do(name, client.Action{Verb: client.Retry, Selector: "displayName=second"})
			expectText(t, "the last step's input", input(ns.Expect(name, api.Succeeded).Node("third")), "run 2")
			ns.ExpectRuns(name, rig.Runs{"first": 1, "second": 2, "third": 2})
		})
	}
}

func TestRetryWithANewParameter(t *testing.T) {
	t.Parallel()
	for shape, chain := range chains {
		t.Run(shape, func(t *testing.T) {
			ns := sideBySide(t)
			name := ns.Submit("mended", "arguments: {parameters: [{name: mode, value: broken}]}",
				chain("before", "work, "+passes("{{workflow.parameters.mode}}")),
				rig.Shell("before", ""), rig.Shell("work", "[ {{inputs.parameters.in}} = mended ]", takesIn))
			ns.Expect(name, api.Failed)
			ns.Do(name, client.Action{Verb: client.Retry, Parameter: "mode=mended"})
			ns.Expect(name, api.Succeeded)
			ns.ExpectRuns(name, rig.Runs{"before": 1, "work": 2})
		})
	}
}
