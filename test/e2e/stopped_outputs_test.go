package e2e

import (
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"oarlock.dev/oarlock/controller/api"
	"oarlock.dev/oarlock/test/internal/client"
	"oarlock.dev/oarlock/test/internal/invariants"
	"oarlock.dev/oarlock/test/internal/rig"
)

func TestStepsThatAreCutShortListWhatTheyStored(t *testing.T) {
	ns := withStore(t)
	const settings = "archiveLogs: true"
	file := outputs("{name: file, path: /marks/file, optional: true}")
	work := func(fields ...string) string { return rig.Shell("work", rig.Sleep, append(fields, file)...) }
	ns.Submit("stopped", settings, steps("work"), work())
	ns.Submit("stubborn", settings, steps("work"), rig.Shell("work", "trap '' TERM; "+rig.Sleep, `podSpecPatch: '{"terminationGracePeriodSeconds": 8}'`))
	ns.Submit("deleted", settings, steps("work"), work())
	ns.Submit("daemon", settings, steps("work", "use"), work("daemon: true"), rig.Shell("use", "until [ -e /marks/go ]; do sleep 0.1; done"))
	for _, name := range []string{"stopped", "stubborn", "deleted", "daemon"} {
		awaitAlive(ns, name, "work")
	}
	ns.AwaitEnd(ns.Submit("go", "", rig.Shell("main", "echo | tee /marks/file /marks/go")))

	ns.Do("stopped", client.Action{Verb: client.Stop})
	ns.Do("stubborn", client.Action{Verb: client.Terminate})
	victim := ns.AwaitPod("deleted", "its pod", func(invariants.Pod) bool { return true })
	rig.Check(t, ns.PodAPI.Delete(t.Context(), victim.Name, metav1.DeleteOptions{}))
	for name, phase := range map[string]api.Phase{"stopped": api.Failed, "stubborn": api.Failed, "deleted": api.Error, "daemon": api.Succeeded} {
		n := ns.AwaitEnd(name).Node("work")
		log, file := artifact(n, "main-logs"), artifact(n, "file")
		if n.Phase != phase || log == nil || name != "stubborn" && (file == nil || !file.Given()) {
			t.Error(ns.Describe(name))
		} else if cluster.Embedded() && len(cluster.StoredKeys(t, log.Key())) == 0 {
			t.Errorf("%s lists a log that is not in the store", name)
		}
	}
}

// A NUL in an argument keeps the container's command from starting, and so oarlock-exec too.
func TestAStepWhoseWrapperNeverRunsFails(t *testing.T) {
	ns := withStore(t)
	const broken = `image: busybox, command: [echo, "\0"]`
	ns.Submit("single", "archiveLogs: true", "{name: main, container: {"+broken+"}}")
	ns.Submit("set", "archiveLogs: true",
		"{name: main, containerSet: {containers: [{name: a, "+broken+"}, {name: main, image: busybox, command: ['true'], dependencies: [a]}]}}")
	ns.Expect("single", api.Failed)
	if n := ns.Expect("set", api.Failed).Node("set"); artifact(n, "main-logs") == nil {
		t.Error(ns.Describe("set"))
	}
}
