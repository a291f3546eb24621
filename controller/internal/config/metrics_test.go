package config

import (
	"reflect"
	"strings"
	"testing"
	"time"

	"oarlock.dev/oarlock/internal/argoversion"
)

func TestMetricsConfig(t *testing.T) {
	cfg, warnings, err := Parse(map[string]string{
		"metricsConfig": "{port: 8080, metricsTTL: 1d, ignoreErrors: true, modifiers: {gauge: {disabled: true}}}",
	}, Settings{})
	want := Metrics{
		Enabled: true, Secure: true, Port: 8080, TTL: Duration(24 * time.Hour), IgnoreErrors: true,
		Modifiers: map[string]MetricModifier{"gauge": {Disabled: true}},
	}
	if err != nil || len(warnings) > 0 || !reflect.DeepEqual(cfg.Metrics, want) {
		t.Fatalf("got %+v, %v, %v", cfg, warnings, err)
	}
	for text, fault := range map[string]string{
		"port: 70000": "port is", "path: metrics": "must start with /", "temporality: delta": "temporality is", "prot: 1": "prot",
		"modifiers: {a: {histogramBuckets: [1, 1]}}": "modifiers.a.histogramBuckets",
	} {
		if _, _, err := Parse(map[string]string{"metricsConfig": text}, Settings{}); err == nil || !strings.Contains(err.Error(), fault) {
			t.Errorf("%s: got %v, want %q", text, err, fault)
		}
	}
}

func TestMetricsHaveNoTLSByDefaultBefore36(t *testing.T) {
	for text, want := range map[string]bool{"port: 9090": false, "secure: true": true} {
		cfg, _, err := Parse(map[string]string{"metricsConfig": text}, Settings{Argo: argoversion.Rules{OldMetrics: true}})
		if err != nil || cfg.Metrics.Secure != want {
			t.Errorf("%s: got %+v, %v", text, cfg, err)
		}
	}
}
