package bench

import (
	"context"
	"errors"
	"slices"
	"sync/atomic"

	tracepb "go.opentelemetry.io/proto/otlp/trace/v1"

	"oarlock.dev/oarlock/bench/internal/report"
	"oarlock.dev/oarlock/bench/internal/trial"
	"oarlock.dev/oarlock/internal/collector"
)

// withTraced returns one of Oarlock's rows and, if asked for, its traced twin.
func (o Options) withTraced(row *report.Row) []*report.Row {
	if !o.Traced {
		return []*report.Row{row}
	}
	twin := *row
	twin.Name, twin.Traced = row.Name+" traced", true
	return []*report.Row{row, &twin}
}

// runTrial gives a traced row its collector.
func runTrial(ctx context.Context, row *report.Row, plan trial.Plan) (report.Run, error) {
	if !row.Traced {
		return trial.Run(ctx, plan)
	}
	var spans atomic.Int64
	endpoint, stop, err := collector.Start("grpc", collector.Handlers{Span: func(*tracepb.Span) { spans.Add(1) }})
	if err != nil {
		return report.Run{}, err
	}
	defer stop()
	plan.Fleet.Env = slices.Concat([]string{"OTEL_EXPORTER_OTLP_ENDPOINT=" + endpoint, "OTEL_TRACES_SAMPLER=always_on"}, plan.Fleet.Env)
	run, err := trial.Run(ctx, plan)
	run.Spans = spans.Load()
	if err == nil && run.Spans == 0 {
		err = errors.New("no span reached the collector: give it work that lasts a few seconds")
	}
	return run, err
}
