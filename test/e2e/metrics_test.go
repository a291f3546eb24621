package e2e

import (
	"crypto/tls"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"os"
	"os/exec"
	"regexp"
	"slices"
	"strings"
	"testing"

	"oarlock.dev/oarlock/controller/api"
	"oarlock.dev/oarlock/internal/install"
	"oarlock.dev/oarlock/test/internal/rig"
)

// TestObservability has its parts share one set of replicas and one death, since each takes seconds.
func TestObservability(t *testing.T) {
	fleet, ns, port := cluster.Fleet(t), cluster.Namespace(t), rig.FreePort(t)
	// The replicas share a host here, so only one gets the port.
	setConfig(t, map[string]string{"metricsConfig": fmt.Sprintf("{port: %d, path: /argo, modifiers: {pods_total_count: {disabledAttributes: [namespace]}}}", port)})
	t.Cleanup(func() { setConfig(t, nil) })
	spans := fleet.Traced(t)
	// The second is set up as Prometheus's operator would, so its targets' namespace displaces that of the metrics.
	var prometheus, operated *rig.Prometheus
	if _, err := exec.LookPath("prometheus"); err == nil {
		prometheus, operated = fleet.Prometheus(t, quickAlerts(t), ""), fleet.Prometheus(t, quickAlerts(t), "oarlock")
	}

	t.Run("Argo's endpoint", func(t *testing.T) { expectArgosEndpoint(t, port) })
	t.Run("sums", func(t *testing.T) {
		rig.Program(t, "prometheus")
		expectTrueSums(t, ns.For(t), prometheus)
	})
	t.Run("alerts", func(t *testing.T) {
		rig.Program(t, "prometheus")
		expectAlerts(t, prometheus, operated)
	})
	t.Run("trace through a crash", func(t *testing.T) { expectWholeTraces(t, ns.For(t), fleet, spans) })
	t.Run("dashboard", func(t *testing.T) {
		rig.Program(t, "prometheus")
		expectDashboardData(t, prometheus)
		expectDashboardData(t, operated)
	})
}

func expectArgosEndpoint(t *testing.T, port int) {
	client := http.Client{Transport: &http.Transport{TLSClientConfig: &tls.Config{InsecureSkipVerify: true}}}
	defer client.CloseIdleConnections()
	response, err := client.Get(fmt.Sprintf("https://127.0.0.1:%d/argo", port))
	rig.Check(t, err)
	defer response.Body.Close()
	page, err := io.ReadAll(response.Body)
	rig.Check(t, err)
	expectText(t, "the page", string(page), "\nargo_workflows_is_leader ")
}

func expectSums(t *testing.T, prometheus *rig.Prometheus, sums map[string]int) {
	t.Helper()
	for expression, want := range sums {
		got := 0.0
		defer func() {
			if got != float64(want) {
				t.Logf("%s is %v", expression, got)
			}
		}()
		rig.Await(t, fmt.Sprint(expression, " to be ", want), func() bool { got = prometheus.Now(expression); return got == float64(want) })
	}
}

func expectTrueSums(t *testing.T, ns *rig.Namespace, prometheus *rig.Prometheus) {
	const count, failing = 12, 4
	const ownMetrics = `metrics: {prometheus: [
		{name: results, help: h, labels: [{key: status, value: "{{status}}"}], counter: {value: "2"}},
		{name: codes, help: h, histogram: {buckets: [0.5], value: "{{exitCode}}"}}]}`
	const settings = `synchronization: {mutexes: [{name: lock-%d}]},
		metrics: {prometheus: [{name: age, help: h, labels: [{key: of, value: "{{workflow.name}}"}], gauge: {realtime: true, value: "{{workflow.duration}}"}}]}`
	var names []string
	for i := range count {
		last := rig.Shell("last", fmt.Sprintf("[ %d -ge %d ]", i, failing), ownMetrics)
		names = append(names, ns.Submit(fmt.Sprint("counted-", i), fmt.Sprintf(settings, i%(count/2)), steps("first", "last"), rig.Shell("first", rig.Block), last))
	}
	expectSums(t, prometheus, map[string]int{
		`up`: 3, `oarlock_ready`: 3, `argo_workflows_is_leader`: 1, `oarlock_shards_owned`: install.DefaultShards, `count(oarlock_shard_epoch)`: install.DefaultShards,
		`oarlock_shard_workflows`: count, `argo_workflows_gauge{phase="Running"}`: count / 2, `argo_workflows_gauge{phase="Pending"}`: count / 2,
		`argo_workflows_pods_gauge{phase="Running"}`: count / 2, `argo_workflows_workflow_condition{status="True"}`: count / 2,
		`oarlock_workflows_waiting{reason="lock"}`: count / 2, `argo_workflows_locks_held`: count / 2, `argo_workflows_locks_pending`: count / 2,
		`count(argo_workflows_age > 0)`: count / 2,
	})
	for _, name := range names {
		ns.Signal(name, "first", "go")
	}
	for i, name := range names {
		ns.Expect(name, map[bool]api.Phase{true: api.Failed, false: api.Succeeded}[i < failing])
	}
	in := fmt.Sprintf(`,namespace=%q}`, ns.Name)
	expectSums(t, prometheus, map[string]int{
		`argo_workflows_total_count{phase="Running"` + in: count, `argo_workflows_total_count{phase="Failed"` + in: failing,
		`argo_workflows_total_count{phase="Succeeded"` + in: count - failing, `argo_workflows_locks_taken_total{type="mutex"` + in: count,
		`argo_workflows_gauge{phase=~"Pending|Running"}`: 0, `argo_workflows_pods_gauge`: 0, `argo_workflows_locks_held`: 0,
		`argo_workflows_pods_total_count{phase="Running",namespace=""}`: 2 * count, `argo_workflows_pods_total_count{phase="Failed"}`: failing,
		`argo_workflows_k8s_request_total{kind="pods",verb="Create",status_code="201"}`: 2 * count, `oarlock_step_wait_seconds_count`: count,
		`argo_workflows_results{status="Failed"}`: 2 * failing, `argo_workflows_results`: 2 * count,
		`argo_workflows_codes_bucket{le="0.5"}`: count - failing, `argo_workflows_codes_count`: count,
	})
}

func read(t *testing.T, path string) []byte {
	t.Helper()
	text, err := os.ReadFile(rig.InRepository(path))
	rig.Check(t, err)
	return text
}

type panel struct {
	Title, Description, Type string
	Targets                  []struct{ Expr string }
}

type dashboard struct {
	Panels     []panel
	Templating struct{ List []struct{ Query string } }
}

func readDashboard(t *testing.T) (board dashboard) {
	rig.Check(t, json.Unmarshal(read(t, "deploy/monitoring/dashboard.json"), &board))
	return board
}

// inNamespace fills in a query's variables as Grafana does.
func inNamespace(query, namespace string) string {
	return strings.NewReplacer("$job", "oarlock", "$__rate_interval", "1m", "$namespace", namespace).Replace(query)
}

func expectDashboardData(t *testing.T, prometheus *rig.Prometheus) {
	for _, panel := range readDashboard(t).Panels {
		if (len(panel.Targets) == 0 || panel.Description == "") && panel.Type != "row" {
			t.Errorf("%q has no query or no description", panel.Title)
		}
		for _, target := range panel.Targets {
			rig.Await(t, "data for "+target.Expr, func() bool { return len(prometheus.Ever(inNamespace(target.Expr, ".*"))) > 0 })
		}
	}
	// The alerts' own tests make up their series, and so cannot tell a wrong name.
	for _, name := range regexp.MustCompile(`\b(oarlock|argo)_\w+`).FindAll(read(t, "deploy/monitoring/alerts.yaml"), -1) {
		if len(prometheus.Ever(string(name))) == 0 {
			t.Errorf("an alert reads %s, which no replica has", name)
		}
	}
}

func TestEachAlertFiresAndClearsAndIsInTheRunbook(t *testing.T) {
	t.Parallel()
	if out, err := exec.Command(rig.Program(t, "promtool"), "test", "rules", rig.InRepository("deploy/monitoring/alerts_test.yaml")).CombinedOutput(); err != nil {
		t.Errorf("%v: %s", err, out)
	}
	names := func(path, pattern string) (found []string) {
		for _, match := range regexp.MustCompile(pattern).FindAllSubmatch(read(t, path), -1) {
			found = append(found, string(match[1]))
		}
		slices.Sort(found)
		return slices.Compact(found)
	}
	alerts := names("deploy/monitoring/alerts.yaml", `alert: (\w+)`)
	fired, explained := names("deploy/monitoring/alerts_test.yaml", `- alertname: (\w+)`), names("docs/reference/alerts.md", `### (Oarlock\w+)`)
	if len(alerts) == 0 || !slices.Equal(alerts, fired) || !slices.Equal(alerts, explained) {
		t.Errorf("the alerts are %v, the tests fire %v, and the runbook has %v", alerts, fired, explained)
	}
}
