package engine_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"oarlock.dev/oarlock/controller/api"
)

// measured runs a workflow to its end, with a new Run for every reconcile if forgetful, and describes its final samples.
func measured(t *testing.T, text string, forgetful bool) (w *world, samples []string) {
	w = start(t, text)
	w.until(func() bool {
		for _, s := range w.last.Samples {
			if s.Since.IsZero() {
				samples = append(samples, fmt.Sprint(s.Metric.Name, s.Metric.Labels, " ", s.Value))
			}
		}
		if forgetful {
			w.edit(func(*api.Workflow) {})
		}
		return w.finished()
	})
	slices.Sort(samples)
	return w, samples
}

// counts is a template's metrics: a counter of that name, with a label.
func counts(name, label string) string {
	return fmt.Sprintf(`metrics: {prometheus: [{name: %s, help: h, labels: [{key: k, value: %q}], counter: {value: "1"}}]}`, name, label)
}

const runs = `container: {image: i, command: [c], env: [{name: DO, value: "%s"}, {name: SAY, value: "2.5"}]}`

func TestEachEndIsMeasuredOnce(t *testing.T) {
	for name, c := range map[string]struct{ spec, want string }{
		"a pod, its boundary and the workflow": {`
steps: [[{name: a, template: m, withItems: [p, q], arguments: {parameters: [{name: in, value: "{{item}}"}]}}, {name: b, template: m, when: "false", arguments: {parameters: [{name: in, value: r}]}}]]
main: {` + counts("steps", "{{status}}") + `}
` + counts("flow", "{{workflow.status}} {{workflow.name}}") + `
templates: [{name: m, inputs: {parameters: [{name: in}]}, ` + fmt.Sprintf(runs, "ok") + `, ` + counts("pod", "{{inputs.parameters.in}} {{exitCode}} {{=lower(status)}}") + `}]`,
			"flow[{k Succeeded w}] 1, pod[{k p 0 succeeded}] 1, pod[{k q 0 succeeded}] 1, steps[{k Succeeded}] 1"},
		"attempts": {`
main: {retryStrategy: {limit: 1}, ` + fmt.Sprintf(runs, "fail") + `, ` + counts("try", "{{retries}} {{status}}") + `}`,
			"try[{k 0 Failed}] 1, try[{k 1 Failed}] 1"},
		"inline templates": {`
dag: {tasks: [{name: a, inline: {steps: [[{name: b, inline: {` + fmt.Sprintf(runs, "ok") + `, ` + counts("inner", "{{node.name}}") + `}}]]}}]}`,
			"inner[{k w.a[0].b}] 1"},
		"a deadline": {`
activeDeadlineSeconds: 5
steps: [[{name: a, template: m}]]
templates: [{name: m, ` + fmt.Sprintf(runs, "sleep 100") + `, ` + counts("cut", "{{status}}") + `}]`,
			"cut[{k Failed}] 1"},
		"a result that only a metric reads, and conditions": {`
main: {` + fmt.Sprintf(runs, "ok") + `, metrics: {prometheus: [
  {name: score, help: h, when: "{{status}} == Succeeded", histogram: {buckets: [1, "2.5"], value: "{{outputs.result}}"}},
  {name: never, help: h, when: "{{status}} == Failed", gauge: {value: "{{outputs.parameters.none}}"}}]}}`,
			"score[] 2.5"},
	} {
		for _, forgetful := range []bool{false, true} {
			if w, got := measured(t, c.spec, forgetful); strings.Join(got, ", ") != c.want || metricsError(w) != "" {
				t.Errorf("%s, forgetful %v: got %q, want %q; %s\n%s", name, forgetful, got, c.want, metricsError(w), w.tree())
			}
		}
	}
}

func metricsError(w *world) string {
	for _, c := range w.wf().Status.Conditions {
		if c.Type == "MetricsError" {
			return c.Message
		}
	}
	return ""
}

func TestABadMetricSetsAConditionAndFailsNothing(t *testing.T) {
	for metric, want := range map[string]string{
		`name: m, counter: {value: "{{workflow.name}}"}`:                          `its value "w" is not a number`,
		`name: m, gauge: {value: "NaN"}`:                                          "not a number",
		`name: m, counter: {value: "-1"}`:                                         "cannot go down",
		`name: m, labels: [{key: k, value: "{{exitCode}}"}], gauge: {value: "1"}`: "failed to resolve {{exitCode}}",
		`name: m, gauge: {realtime: true, value: "1"}`:                            "real time metrics can only",
		`name: "{{workflow.name}}-x", gauge: {value: "1"}`:                        "name is invalid",
		`name: m, when: "a ==", gauge: {value: "1"}`:                              "a ==",
		`name: m`: "no gauge, histogram or counter",
	} {
		w, samples := measured(t, "steps: [[{name: a, template: ok}]]\nmetrics: {prometheus: [{help: h, "+metric+"}]}", true)
		if got := metricsError(w); w.wf().Status.Phase != api.Succeeded || len(samples) > 0 || strings.Count(got, want) != 1 {
			t.Errorf("%s: got %q and %q, want %q\n%s", metric, samples, got, want, w.tree())
		}
	}
}

func TestEveryOwnerSamplesTheRealTimeGauges(t *testing.T) {
	gauge := func(clock string) string {
		return `metrics: {prometheus: [{name: g, help: h, gauge: {realtime: true, value: "{{` + clock + `}}"}}]}`
	}
	w := start(t, "main: {suspend: {}, "+gauge("duration")+"}\n"+gauge("workflow.duration"))
	for range 2 {
		w.reconcile()
		var running []string
		for _, s := range w.last.Samples {
			if s.Since.Equal(w.wf().Status.StartedAt.Time) {
				running = append(running, s.NodeID)
			}
		}
		if slices.Sort(running); !slices.Equal(running, []string{"", "w"}) {
			t.Errorf("got %+v", w.last.Samples)
		}
		w.edit(func(*api.Workflow) {})
	}
}
