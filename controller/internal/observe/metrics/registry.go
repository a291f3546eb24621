package metrics

import (
	"cmp"
	"runtime"
	"runtime/debug"
	"time"

	"oarlock.dev/oarlock/controller/internal/config"
	"oarlock.dev/oarlock/internal/argoversion"
	"oarlock.dev/oarlock/telemetry/tally"
)

var (
	counter   = tally.Default.Counter
	gauge     = tally.Default.Gauge
	histogram = tally.Default.Histogram
)

// A Reading takes the gauges' values during one collection.
type Reading = tally.Reading

// RegisterCollector calls read, which must not block, at every collection until stop is called.
func RegisterCollector(read func(Reading)) (stop func()) { return tally.Default.Report(read) }

// Truth is a condition as a gauge's value.
func Truth(holds bool) float64 {
	if holds {
		return 1
	}
	return 0
}

// Configure applies Argo's metricsConfig, except for its settings of the endpoint. It names the metrics as the given version
// of Argo does.
func Configure(c config.Metrics, version argoversion.Rules) {
	modifiers := map[string]tally.Modifier{}
	for name, modifier := range c.Modifiers {
		// Argo's metrics are named without their prefix there.
		modifiers[name], modifiers[argo+name] = tally.Modifier(modifier), tally.Modifier(modifier)
	}
	tally.Default.Configure(tally.Settings{Modifiers: modifiers, TTL: time.Duration(c.TTL),
		Delta: c.Temporality == config.Delta, Views: views(version)})

	// Alerts look for a rise, so these series must exist at zero before their first event.
	Stuck.Zero()
	HungPasses.Zero()
	for counter, values := range map[tally.Counter][]string{
		Errors:        {OperationPanic, CronSubmissionError, CronSpecError},
		HandOvers:     {"drained", "aborted", "lost", "failed"},
		Fenced:        {"lease", "stamp"},
		Commits:       {"stored", "conflict", "error"},
		QueueRetries:  {WorkflowQueue},
		EventsDropped: {BacklogFull, WriteFailed, Behind},
	} {
		for _, value := range values {
			counter.Zero(value)
		}
	}
}

// ReportVersion describes the running program.
func ReportVersion(r Reading) {
	version, built := "", map[string]string{}
	if info, ok := debug.ReadBuildInfo(); ok {
		version = info.Main.Version
		for _, setting := range info.Settings {
			built[setting.Key] = setting.Value
		}
	}
	tree := map[string]string{"true": "dirty", "false": "clean"}[built["vcs.modified"]]
	r.Add(Version, 1, cmp.Or(version, "unknown"), runtime.GOOS+"/"+runtime.GOARCH, runtime.Version(),
		built["vcs.time"], runtime.Compiler, built["vcs.revision"], tree)
}
