package e2e

import (
	"fmt"
	"io"
	"net/http"
	"os"
	"slices"
	"strings"
	"testing"

	clientv3 "go.etcd.io/etcd/client/v3"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"oarlock.dev/oarlock/controller/api"
	"oarlock.dev/oarlock/test/internal/client"
	"oarlock.dev/oarlock/test/internal/invariants"
	"oarlock.dev/oarlock/test/internal/rig"
)

func scrape(t *testing.T, r *rig.Replica) string {
	t.Helper()
	response, err := http.Get("http://" + r.HTTPAddress() + "/metrics")
	rig.Check(t, err)
	defer response.Body.Close()
	page, err := io.ReadAll(response.Body)
	rig.Check(t, err)
	return string(page)
}

func metricsError(wf invariants.Workflow) string {
	if i := slices.IndexFunc(wf.Status.Conditions, func(c api.Condition) bool { return c.Type == api.ConditionMetricsError }); i >= 0 {
		return wf.Status.Conditions[i].Message
	}
	return ""
}

func TestOneNamespacesMetricsDoNotBreakAnothers(t *testing.T) {
	fleet, bad, good := cluster.Fleet(t), cluster.Namespace(t), cluster.Namespace(t)
	metrics := []string{`{name: contested, help: h, gauge: {value: "7"}}`, `{name: oarlock_shards, help: h, gauge: {value: "7"}}`}
	for i := range 1100 {
		metrics = append(metrics, fmt.Sprintf(`{name: many_%d, help: h, counter: {value: "1"}}`, i))
	}
	flood := bad.Expect(bad.Submit("flood", "metrics: {prometheus: ["+strings.Join(metrics, ", ")+"]}", instant), api.Succeeded)
	expectText(t, "the condition", metricsError(flood), "'oarlock_shards': the controller has a metric of that name")

	probe := good.Object("", `metrics: {prometheus: [{name: fresh, help: h, counter: {value: "1"}}, {name: contested, help: h, counter: {value: "1"}}]}`, instant)
	probe.SetGenerateName("probe-")
	rig.Await(t, "a workflow on the same replica", func() bool {
		wf := good.Expect(good.Create(probe), api.Succeeded)
		if cause := metricsError(wf); cause != "" {
			t.Fatal(cause)
		}
		return writer(wf) == writer(flood)
	})
	replica := fleet.Running()[slices.IndexFunc(fleet.Running(), func(r *rig.Replica) bool { return r.Name() == writer(flood) })]
	for _, line := range []string{"argo_workflows_fresh 1", "argo_workflows_contested 7", `argo_workflows_contested{oarlock_namespace="` + good.Name + `"} 1`} {
		rig.Await(t, line, func() bool { return strings.Contains(scrape(t, replica), "\n"+line+"\n") })
	}
}

func TestUnwritableWorkflowsHoldUpOnlyTheLocksThatTheyName(t *testing.T) {
	fleet, bad, good := cluster.Fleet(t), cluster.Namespace(t), cluster.Namespace(t)
	configure(t, fleet, good, map[string]string{"parallelism": "4", "namespaceParallelism": "1"})
	takes := func(name string) string {
		return "synchronization: {mutexes: [{name: " + name + ", namespace: " + good.Name + "}]}"
	}
	// It has yet to ask for the lock, which an earlier owner may have granted it a moment ago.
	culprit := bad.Submit("culprit", "", steps("pause", "locked"), "{name: pause, suspend: {}}", "{name: locked, suspend: {duration: '0'}, "+takes("named")+"}")
	bad.Await(culprit, "its start", func(wf invariants.Workflow) bool { return wf.Status.Phase == api.Running })
	var queued []string
	for i := range 8 {
		queued = append(queued, bad.Submit(fmt.Sprint("queued-", i), "", instant))
	}
	awaitQueued(bad, queued...)
	lift, before := bad.RefuseCommits("no"), cluster.Owners(t)
	_, err := fleet.Etcd(t).Delete(t.Context(), etcdPrefix+"permits/", clientv3.WithPrefix())
	rig.Check(t, err)
	cluster.AwaitNewTerms(t, before)

	good.Expect(good.Submit("free", takes("free"), instant), api.Succeeded)
	blame := "reserved for workflow " + bad.Name + "/" + culprit
	good.Await(good.Submit("waiter", takes("named"), instant), "the culprit's name", func(wf invariants.Workflow) bool { return strings.Contains(wf.Status.Message, blame) })
	expectText(t, "why", cluster.Oarlock(t, "why", "waiter", "-n", good.Name), blame)
	expectText(t, "the list", cluster.Oarlock(t, "locks", "-n", good.Name), bad.Name+"/"+culprit+", reserved until")
	if !slices.ContainsFunc(fleet.Running(), func(r *rig.Replica) bool {
		log, _ := os.ReadFile(r.LogPath())
		return slices.ContainsFunc(strings.Split(string(log), "\n"), func(line string) bool {
			return strings.Contains(line, "is reserved") && strings.Contains(line, "namespace="+bad.Name+" workflow="+culprit)
		})
	}) {
		t.Error("no replica's log names the culprit")
	}

	lift()
	good.Expect("waiter", api.Succeeded)
	bad.Do(culprit, client.Action{Verb: client.Terminate})
	for _, name := range queued {
		bad.Expect(name, api.Succeeded)
	}
}

func TestASubmittedStatusTakesNoLock(t *testing.T) {
	ns, other := sideBySide(t), cluster.Namespace(t)
	settings := "synchronization: {mutexes: [{name: m, namespace: " + ns.Name + "}]}"
	awaitAlive(ns, ns.Submit("holder", settings, rig.Shell("main", rig.Block)), "main")
	forged := other.Object("forged", settings, instant)
	forged.Object["status"] = object("{kind: Status, phase: Running, synchronization: {mutex: {holding: [{mutex: %s/Mutex/m, holder: %s/forged}]}}}", ns.Name, other.Name).Object
	awaitQueued(other, other.Create(forged))
	ns.Signal("holder", "main", "go")
	other.Expect("forged", api.Succeeded)
}

func TestARefusedDeletionIsReported(t *testing.T) {
	ns := sideBySide(t)
	lift := ns.RefuseDeletions("it is on legal hold")
	ns.Submit("kept", "ttlStrategy: {secondsAfterCompletion: 0}", instant)
	rig.Await(t, "an Event with the webhook's words", func() bool {
		events, err := cluster.Kube.CoreV1().Events(ns.Name).List(t.Context(), metav1.ListOptions{FieldSelector: "reason=" + api.ReasonWriteRefused})
		return err == nil && slices.ContainsFunc(events.Items, func(e corev1.Event) bool { return strings.Contains(e.Message, "legal hold") })
	})
	lift()
	awaitDeletion(ns, "kept")
}

func TestLintRefusesACostlyQuantity(t *testing.T) {
	t.Parallel()
	lint := cluster.Command(t, rig.InRepository("bin/oarlock"), "lint", "-")
	lint.Stdin = strings.NewReader(`{apiVersion: argoproj.io/v1alpha1, kind: Workflow, metadata: {name: w}, spec: {entrypoint: m, templates: [
		{name: m, container: {image: a, command: [c], resources: {limits: {memory: "1e-999999999"}}}}]}}`)
	if out, _ := lint.CombinedOutput(); lint.ProcessState.ExitCode() != 2 || !strings.Contains(string(out), "an exponent from -99 to 99") {
		t.Errorf("lint ended with %v: %s", lint.ProcessState, out)
	}
}
