package bench

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"oarlock.dev/oarlock/bench/internal/environment"
	"oarlock.dev/oarlock/bench/internal/fleet"
	"oarlock.dev/oarlock/bench/internal/report"
	"oarlock.dev/oarlock/bench/internal/trial"
)

// Report is all that was measured. It marshals as JSON, and has the methods WriteTable and WriteHTML.
type Report = report.Report

// Run measures each row, each time in a fresh environment. The rows take turns, so that a noisy minute affects them all
// alike. With an error it also returns what had been measured until then, or nil if nothing had.
func Run(ctx context.Context, o Options) (*Report, error) {
	if err := o.prepare(); err != nil {
		return nil, err
	}
	s, _ := find(o.Scenario) // It has been checked.
	r := &Report{
		Scenario: s.name, Work: o.work(s), Notes: o.notes(s), Rows: o.rows(s),
		Started: time.Now().UTC().Truncate(time.Second), Machine: machine(),
	}
	err := o.measure(ctx, s, r.Rows)
	if err != nil {
		r.Notes = append(r.Notes, "The measuring stopped early, so rows or runs are missing.")
	}
	r.Rows = slices.DeleteFunc(r.Rows, func(row *report.Row) bool { return len(row.Runs) == 0 })
	if len(r.Rows) == 0 {
		return nil, err
	}
	r.Ratios = ratios(r.Rows)
	return r, err
}

func (o Options) measure(ctx context.Context, s scenario, rows []*report.Row) error {
	for number := 1; number <= o.Runs; number++ {
		for _, row := range rows {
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
				name := strings.NewReplacer(" ", "-", "=", "").Replace(row.Name)
				plan.Profiles = filepath.Join(o.ProfileDir, fmt.Sprintf("%s-run%d", name, number))
			}
			run, err := runTrial(ctx, row, plan)
			if err != nil {
				return fmt.Errorf("%s: %w", title, err)
			}
			row.Add(run)
		}
	}
	return nil
}

// prepare checks now for problems that would otherwise show only after minutes of measuring.
func (o Options) prepare() error {
	if err := o.Check(); err != nil {
		return err
	}
	if o.CPU > 0 {
		if err := fleet.CanLimit(); err != nil {
			return err
		}
	}
	if s, _ := find(o.Scenario); s.job == trial.Expired {
		if err := environment.CanArchive(); err != nil {
			return err
		}
	}
	if o.ProfileDir != "" {
		return os.MkdirAll(o.ProfileDir, 0o755)
	}
	return nil
}

// Verdict returns an error if Oarlock ran a step twice, changed a finished node, left a workflow stuck or failed, did not
// clean up a pod, or failed a check of the scenario's own. The peer's faults are reported as figures only.
func Verdict(r *Report) error {
	var errs []error
	for _, row := range r.Rows {
		if faults := row.Faults(); row.Engine == string(fleet.Oarlock) && len(faults) > 0 {
			errs = append(errs, fmt.Errorf("%s: %s", row.Name, strings.Join(faults, "; ")))
		}
	}
	return errors.Join(errs...)
}
