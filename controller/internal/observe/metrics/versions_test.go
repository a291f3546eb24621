package metrics

import (
	"io"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"oarlock.dev/oarlock/controller/internal/config"
	"oarlock.dev/oarlock/internal/argoversion"
	"oarlock.dev/oarlock/telemetry"
	"oarlock.dev/oarlock/telemetry/tally"
)

func TestEachVersionGetsItsOwnNamesAndLabels(t *testing.T) {
	if _, err := telemetry.NewLogger(io.Discard, "info", "text"); err != nil {
		t.Fatal(err)
	}
	providers, err := telemetry.Start(t.Context(), "test", "test", slog.Default())
	if err != nil {
		t.Fatal(err)
	}
	PodsMissing.Zero("Running", "true")
	defer RegisterCollector(func(r Reading) {
		r.Add(Workflows, 2, "Running")
		r.Add(Pods, 3, "Pending")
		r.Add(QueueDepth, 4, WorkflowQueue)
	})()

	for line, versions := range map[string]string{
		`argo_workflows_gauge{phase="Running"} 2`:                          "3.4 3.5 4.0 4.1",
		`argo_workflows_gauge{status="Running"} 2`:                         "3.6 3.7",
		`argo_workflows_count{status="Running"} 2`:                         "3.4 3.5",
		`argo_workflows_pods_gauge{phase="Pending"} 3`:                     "3.4 3.5 3.6 3.7 4.0 4.1",
		`argo_workflows_pods_count{status="Pending"} 3`:                    "3.4 3.5",
		`argo_workflows_queue_depth_count{queue_name="workflow_queue"} 4`:  "3.4 3.5",
		`argo_pod_missing{node_phase="Running",recently_started="true"} 0`: "3.4 3.5",
		`log_messages{level="error"} 0`:                                    "3.4 3.5",
	} {
		for _, version := range strings.Fields("3.4 3.5 3.6 3.7 4.0 4.1") {
			rules, err := argoversion.Parse(version)
			if err != nil {
				t.Fatal(err)
			}
			Configure(config.Metrics{}, rules)
			page := httptest.NewRecorder()
			providers.Metrics.ServeHTTP(page, httptest.NewRequest(http.MethodGet, "/metrics", nil))
			if got := strings.Contains(page.Body.String(), "\n"+line+"\n"); got != strings.Contains(versions, version) {
				t.Errorf("for %s, the presence of %s is %t", version, line, got)
			}
		}
	}

	// Its series argo_workflows_pods_count would spoil every scrape.
	if _, err := tally.Default.Custom(tally.Definition{Name: argo + "pods", Kind: tally.KindHistogram}, nil); err == nil {
		t.Error("a workflow's histogram may take an old name")
	}
}
