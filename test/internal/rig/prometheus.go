package rig

import (
	"encoding/json"
	"fmt"
	"math"
	"net/http"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"testing"
	"time"
)

// Prometheus is a real Prometheus server that scrapes the replicas, as the job "oarlock".
type Prometheus struct {
	t       *testing.T
	address string
	started time.Time
}

// Prometheus starts one for the test, and does not wait for it: it takes five seconds to find its targets.
// rules is the text of a rule file. The targets get targetNamespace as their label "namespace", unless it is empty.
func (f *Fleet) Prometheus(t *testing.T, rules, targetNamespace string) *Prometheus {
	t.Helper()
	var targets []string
	for _, r := range f.Running() {
		targets = append(targets, strconv.Quote(r.HTTPAddress()))
	}
	dir := t.TempDir()
	config := filepath.Join(dir, "prometheus.yaml")
	Check(t, os.WriteFile(filepath.Join(dir, "rules.yaml"), []byte(rules), 0o600))
	Check(t, os.WriteFile(config, fmt.Appendf(nil, `{global: {scrape_interval: 1s, evaluation_interval: 1s}, rule_files: [rules.yaml],
		scrape_configs: [{job_name: oarlock, static_configs: [{targets: [%s], labels: {namespace: %q}}]}]}`,
		strings.Join(targets, ", "), targetNamespace), 0o600))
	p := &Prometheus{t: t, address: fmt.Sprint("127.0.0.1:", FreePort(t)), started: time.Now()}
	server := exec.CommandContext(t.Context(), Program(t, "prometheus"),
		"--config.file", config, "--storage.tsdb.path", dir, "--web.listen-address", p.address)
	Check(t, server.Start())
	t.Cleanup(func() { _ = server.Wait() }) // The test's end has killed it.
	return p
}

// Now returns the sum of an expression's values, which is 0 if it has none.
func (p *Prometheus) Now(expression string) (sum float64) {
	for _, value := range p.query("query", url.Values{"query": {expression}}) {
		sum += value
	}
	return sum
}

// Ever returns every number that an expression has had since Prometheus started.
func (p *Prometheus) Ever(expression string) []float64 {
	return p.query("query_range", url.Values{
		"query": {expression}, "step": {"0.5"}, "start": {p.started.Format(time.RFC3339)}, "end": {time.Now().Format(time.RFC3339Nano)},
	})
}

func (p *Prometheus) query(route string, form url.Values) (values []float64) {
	p.t.Helper()
	client := http.Client{Timeout: waitTimeout}
	response, err := client.Get("http://" + p.address + "/api/v1/" + route + "?" + form.Encode())
	if err != nil {
		return nil // It has yet to listen.
	}
	defer response.Body.Close()
	var reply struct {
		Error string
		Data  struct {
			Result []struct {
				Value  [2]any
				Values [][2]any
			}
		}
	}
	_ = json.NewDecoder(response.Body).Decode(&reply) // While it starts, it answers in plain text.
	if reply.Error != "" {
		p.t.Fatalf("%s: %s", form.Get("query"), reply.Error)
	}
	for _, series := range reply.Data.Result {
		for _, point := range append(series.Values, series.Value) {
			text, _ := point[1].(string)
			if value, err := strconv.ParseFloat(text, 64); err == nil && !math.IsNaN(value) {
				values = append(values, value)
			}
		}
	}
	return values
}
