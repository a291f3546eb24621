package cron

import (
	"fmt"
	"testing"

	"go.opentelemetry.io/otel/sdk/metric/metricdata"

	"oarlock.dev/oarlock/controller/internal/observe/metrics"
	"oarlock.dev/oarlock/controller/internal/store"
	"oarlock.dev/oarlock/telemetry/tally"
)

func TestOnlySoManyBlockedCronWorkflowsAreNamed(t *testing.T) {
	const namespaces, each = metrics.MaxNamespaces + 50, maxNamed + 5
	blocked := map[store.Key]Reason{}
	for i := range namespaces * each {
		blocked[store.Key{Namespace: fmt.Sprintf("ns-%03d", i/each), Name: fmt.Sprintf("c-%02d", i%each)}] = SpecError
	}
	defer metrics.RegisterCollector(func(r metrics.Reading) { CollectGauges(r, blocked) })()
	got := map[string]float64{}
	for _, m := range must(tally.Producer{Registry: &tally.Default}.Produce(t.Context()))[0].Metrics {
		if m.Name != "oarlock_cronworkflows_blocked" {
			continue
		}
		for _, point := range m.Data.(metricdata.Gauge[float64]).DataPoints {
			namespace, _ := point.Attributes.Value("namespace")
			name, _ := point.Attributes.Value("name")
			got[namespace.AsString()+"/"+name.AsString()] = point.Value
		}
	}
	if len(got) != metrics.MaxNamespaces*(maxNamed+1)+1 || got["ns-099/c-09"] != 1 || got["ns-000/_other"] != 5 || got["_other/_other"] != 50*each {
		t.Errorf("got %d series: %v", len(got), got)
	}
}
