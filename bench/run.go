package bench

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"time"

	"oarlock.dev/oarlock/bench/internal/fleet"
	"oarlock.dev/oarlock/bench/internal/report"
	"oarlock.dev/oarlock/bench/internal/trial"
)

// Report is all that was measured. It marshals as JSON, and has the methods WriteTable and WriteHTML.
type Report = report.Report

// Run measures each row, each time at a fresh site. The rows take turns, so that a noisy minute touches them alike.
func Run(ctx context.Context, o Options) (*Report, error) {
	if err := o.prepare(); err != nil {
		return nil, err
	}
	s, _ := find(o.Scenario) // It has been checked.
	r := &Report{Scenario: s.name, Work: o.work(s), Started: time.Now().UTC().Truncate(time.Second), Machine: machine(), Notes: o.notes(s), Rows: o.rows(s)}
	for number := 1; number <= o.Runs; number++ {
		for _, row := range r.Rows {
			title := row.Name
			if o.Runs > 1 {
				title += fmt.Sprintf(", run %d of %d", number, o.Runs)
			}
			plan := o.plan(s, row)
			plan.Progress = func(stage, detail string) {
				if o.Progress != nil {
					o.Progress(title+": "+stage, detail)
				}
			}
			if o.ProfileDir != "" {
				plan.Profiles = filepath.Join(o.ProfileDir, fmt.Sprintf("%s-run%d", strings.NewReplacer(" ", "-", "=", "").Replace(row.Name), number))
			}
			run, err := trial.Run(ctx, plan)
			if err != nil {
				return nil, fmt.Errorf("%s: %w", title, err)
			}
			row.Add(run)
		}
	}
	r.Ratios = ratios(r.Rows)
	return r, nil
}

// prepare finds what would fail only after minutes of measuring.
func (o Options) prepare() error {
	if err := o.Check(); err != nil {
		return err
	}
	if o.CPU > 0 {
		if err := fleet.CanLimit(); err != nil {
			return err
		}
	}
	if o.ProfileDir != "" {
		return os.MkdirAll(o.ProfileDir, 0o755)
	}
	return nil
}

// Verdict is an error if Oarlock ran a step twice, took a node back, or left a workflow stuck or failed or a pod
// not cleaned up. The peer's faults are only figures.
func Verdict(r *Report) error {
	var errs []error
	for _, row := range r.Rows {
		if faults := row.Faults(); row.Engine == string(fleet.Oarlock) && len(faults) > 0 {
			errs = append(errs, fmt.Errorf("%s: %s", row.Name, strings.Join(faults, "; ")))
		}
	}
	return errors.Join(errs...)
}
