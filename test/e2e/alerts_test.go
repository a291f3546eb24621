package e2e

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"oarlock.dev/oarlock/controller/api"
	"oarlock.dev/oarlock/test/internal/client"
	"oarlock.dev/oarlock/test/internal/invariants"
	"oarlock.dev/oarlock/test/internal/rig"
)

// quickAlerts returns the chart's rules with two seconds for each minute, and four for the hour.
func quickAlerts(t *testing.T) string {
	return strings.NewReplacer("* 60", "* 2", "for: 1h", "for: 4s", "for: 1m", "for: 2s", "for: 2m", "for: 4s",
		"for: 5m", "for: 10s", "[5m]", "[10s]", "offset 5m", "offset 10s").Replace(string(read(t, "deploy/monitoring/alerts.yaml")))
}

// pastThreshold is an age in seconds at which quickAlerts has fired for a wait that does not move.
const pastThreshold = 14

// expectAlerts has two namespaces with faults, and a healthy one that is busy for as long as their alerts take to fire.
func expectAlerts(t *testing.T, servers ...*rig.Prometheus) {
	broken, full, healthy := cluster.Namespace(t), cluster.Namespace(t), cluster.Namespace(t)
	mend := breakThings(t, broken)
	lift := fillQuota(t, full)
	full.Submit("over-quota", "", rig.Shell("main", "true"))
	burst := startBurst(t, healthy)

	firing := func(ns *rig.Namespace, labels string) string {
		return fmt.Sprintf(`ALERTS{alertstate="firing",namespace=%q,%s}`, ns.Name, labels)
	}
	const stuck = `alertname="OarlockWorkflowStuck",cause=`
	want := map[string]int{
		firing(full, stuck+`"Quota"`): 1, firing(broken, stuck+`"Unschedulable"`): 1, firing(broken, stuck+`"StartFailed"`): 1,
		firing(broken, stuck+`"SchedulingGated"`): 1, firing(broken, `alertname="OarlockDeadlock"`): 1,
		firing(broken, `alertname="OarlockScheduleBlocked",name="n0",reason="SpecError"`): 1,
		firing(broken, `alertname="OarlockLockQueueStalled"`):                             2, firing(broken, ""): 7,
	}
	old := fmt.Sprintf(`count(max by (cause) (oarlock_workflow_oldest_wait_seconds{namespace=%q}) > %d)`, healthy.Name, pastThreshold)
	burst.moveUntil(servers[0], func() bool { return servers[0].Now(old+` >= 5`) > 0 })
	burst.finish()
	expectSums(t, servers[0], map[string]int{`oarlock_workflows_waiting_by_cause{cause="StartFailed"}`: 2})
	for _, prometheus := range servers {
		expectSums(t, prometheus, want)
		expectNamespaceVariable(t, prometheus, full.Name)
	}
	mend()
	lift()
	full.Expect("over-quota", api.Succeeded)
	for _, prometheus := range servers {
		expectSums(t, prometheus, map[string]int{`count({__name__=~"oarlock_(workflows_waiting_by_cause|cronworkflows_blocked)"})`: 0})
		expectSums(t, prometheus, map[string]int{firing(broken, ""): 0})
		if seen := prometheus.Ever(firing(healthy, "")); len(seen) > 0 {
			t.Errorf("the healthy namespace had alerts at %d moments", len(seen))
		}
	}
}

// expectNamespaceVariable takes a namespace whose only workflow waits.
func expectNamespaceVariable(t *testing.T, prometheus *rig.Prometheus, namespace string) {
	board := readDashboard(t)
	all, variables := board.Panels, board.Templating.List
	offered := inNamespace(strings.TrimPrefix(variables[len(variables)-1].Query, "query_result"), "")
	expectSums(t, prometheus, map[string]int{fmt.Sprintf(`count(%s and label_replace(vector(1), "namespace", %q, "", ""))`, offered, namespace): 1})
	query := all[slices.IndexFunc(all, func(p panel) bool { return p.Title == "Waiting workflows by cause" })].Targets[0].Expr
	expectSums(t, prometheus, map[string]int{inNamespace(query, namespace): 1, inNamespace(query, "oarlock"): 0})
}

const foreignGate = `podSpecPatch: '{"schedulingGates": [{"name": "example.com/queue"}]}'`

// breakThings gives a namespace each fault that has an alert.
func breakThings(t *testing.T, ns *rig.Namespace) (mend func()) {
	names := []string{
		ns.Submit("unschedulable", "nodeSelector: {disk: none}", rig.Shell("main", "true")),
		ns.Submit("gated", foreignGate, rig.Shell("main", "true")),
		ns.Submit("no-secret", "", "{name: main, container: {image: busybox, command: ['true'], envFrom: [{secretRef: {name: none}}]}}"),
		ns.Submit("no-volume", "", "{name: main, volumes: [{name: v, configMap: {name: none}}],"+
			" container: {image: busybox, command: ['true'], volumeMounts: [{name: v, mountPath: /v}]}}"),
	}
	const mutex = "synchronization: {mutexes: [{name: %s}]}"
	for own, other := range map[string]string{"a": "b", "b": "a"} {
		names = append(names, ns.Submit(own, fmt.Sprintf(mutex, own), steps("first", "second"),
			rig.Shell("first", rig.Block), rig.Shell("second", "true", fmt.Sprintf(mutex, other))))
	}
	rig.Await(t, "both to hold their own mutex", func() bool { return ns.Runs("a", "first") > 0 && ns.Runs("b", "first") > 0 })
	ns.Signal("a", "first", "go")
	ns.Signal("b", "first", "go")

	crons := newCrons(t, ns)
	createMany(t, crons.api, 1, "CronWorkflow", "schedules: ['@yearly'], workflowSpec: {workflowTemplateRef: {name: n0}}")
	return func() {
		for _, name := range names {
			rig.Check(t, ns.WorkflowAPI.Delete(t.Context(), name, metav1.DeleteOptions{}))
		}
		templates := cluster.Dynamic.Resource(client.Resource("workflowtemplates")).Namespace(ns.Name)
		createMany(t, templates, 1, "WorkflowTemplate", "entrypoint: main, templates: ["+instant+"]")
	}
}

// A healthyBurst is work that waits a long time with nothing wrong. The test stands in for a job queue that removes its gates.
type healthyBurst struct {
	t     *testing.T
	ns    *rig.Namespace
	crons *crons
	// names are the workflows that are to succeed, and gated those whose pods it has yet to let run.
	names, gated []string
}

func startBurst(t *testing.T, ns *rig.Namespace) *healthyBurst {
	b := &healthyBurst{t: t, ns: ns, crons: newCrons(t, ns)}
	// The queue for the mutex moves until the burst is over, and then has nothing more to sleep for.
	const turn = `[ -e /marks/long.main.go ] || sleep 2`
	for i := range 12 {
		b.gated = append(b.gated, ns.Submit(fmt.Sprint("gated-", i), foreignGate, rig.Shell("main", "true")))
		b.names = append(b.names, ns.Submit(fmt.Sprint("locked-", i), "synchronization: {mutexes: [{name: m}]}", rig.Shell("main", turn)))
	}
	b.names = append(slices.Concat(b.names, b.gated), ns.Submit("long", "", rig.Shell("main", rig.Block)))
	ns.Submit("suspended", "", "{name: main, suspend: {}}")
	ns.Submit("backoff", "", rig.Shell("main", "false", "retryStrategy: {limit: 1, backoff: {duration: 1h}}"))
	ns.Submit("limited", "parallelism: 1", "{name: main, steps: [[{name: s, template: work, withItems: [1, 2]}]]}", rig.Shell("work", rig.Sleep))
	createMany(t, b.crons.api, 1, "CronWorkflow",
		"schedules: ['@every 3s'], concurrencyPolicy: Forbid, workflowSpec: {entrypoint: main, templates: [{name: main, suspend: {duration: '4'}}]}")
	return b
}

// moveUntil lets one gated pod run for every two seconds by which Prometheus has seen the longest wait grow.
func (b *healthyBurst) moveUntil(prometheus *rig.Prometheus, done func() bool) {
	oldest, next := fmt.Sprintf(`max(oarlock_workflow_oldest_wait_seconds{namespace=%q,cause="SchedulingGated"})`, b.ns.Name), 0.0
	rig.Await(b.t, "the waits for a gate, a lock, a person, a back-off and parallelism to be old", func() bool {
		if age := prometheus.Now(oldest); age > next && len(b.gated) > 1 {
			next = age + 2
			b.ungate()
		}
		return done()
	})
}

func (b *healthyBurst) ungate() {
	p := b.ns.AwaitPod(b.gated[0], "only the foreign gate", func(p invariants.Pod) bool { return !api.Gated(p.Pod) })
	_, err := b.ns.PodAPI.Patch(b.t.Context(), p.Name, types.MergePatchType, []byte(`{"spec": {"schedulingGates": null}}`), metav1.PatchOptions{})
	rig.Check(b.t, err)
	b.gated = b.gated[1:]
}

func (b *healthyBurst) finish() {
	b.ns.Signal("long", "main", "go")
	for len(b.gated) > 0 {
		b.ungate()
	}
	rig.Check(b.t, b.crons.api.Delete(b.t.Context(), "n0", metav1.DeleteOptions{}))
	for _, name := range b.names {
		b.ns.Expect(name, api.Succeeded)
	}
	rig.Check(b.t, b.ns.WorkflowAPI.DeleteCollection(b.t.Context(), metav1.DeleteOptions{}, metav1.ListOptions{}))
}
