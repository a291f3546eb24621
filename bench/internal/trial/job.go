package trial

import (
	"context"
	"time"

	"golang.org/x/sync/errgroup"

	"oarlock.dev/oarlock/bench/internal/fleet"
	"oarlock.dev/oarlock/bench/internal/load"
	"oarlock.dev/oarlock/bench/internal/report"
	"oarlock.dev/oarlock/bench/internal/track"
)

// Job is what an engine is given to do with a plan's main workflows.
type Job int

const (
	// Submitted workflows are run to their end.
	Submitted Job = iota
	// Backlog workflows are held suspended, and taken over from a leader that is killed.
	Backlog
	// Expired workflows have finished, and are to be archived and deleted.
	Expired
	// Scheduled workflows come from CronWorkflows that are all due on one minute.
	Scheduled
	// Idle has no workflows.
	Idle
)

// A job is the part of a trial that differs with its Job.
type job interface {
	// setUp is not measured. The trial's watches are running by then.
	setUp(ctx context.Context) error
	// work returns when all is done, or the engine has stopped making progress.
	work(ctx context.Context) error
	progress(main track.Counts) progress
	// addFigures adds those that only this job has, once the meters have stopped.
	addFigures(ctx context.Context, f report.Figures, used usage) error
}

// progress is how far the main workflows have come.
type progress struct {
	// steps is what costs are divided by, and left counts the workflows that are not done.
	steps, left int
	// last is when the latest workflow was done.
	last time.Time
}

func (t *trial) newJob() job {
	switch t.Job {
	case Backlog:
		return &backlog{trial: t}
	case Expired:
		return &expiry{trial: t}
	case Scheduled:
		return &schedules{trial: t}
	case Idle:
		return idleness{t}
	}
	return submission{t}
}

type submission struct{ *trial }

func (submission) setUp(context.Context) error { return nil }

func (s submission) work(ctx context.Context) error {
	return s.submitDuring(ctx, func(ctx context.Context) error {
		return s.await(ctx, "running", func() bool { return s.recorder.Counts(track.Main).Finished == s.Main.Count })
	})
}

func (submission) progress(main track.Counts) progress {
	return progress{steps: main.Steps, left: main.Expected - main.Finished, last: main.LastFinished}
}

func (s submission) addFigures(_ context.Context, f report.Figures, _ usage) error {
	if s.Main.Form == load.Contended {
		f[report.Overlaps] = float64(s.recorder.Counts(track.Main).Overlaps)
	}
	return nil
}

// submitDuring submits the plan's workflows while follow runs, and then waits for the small ones.
func (t *trial) submitDuring(ctx context.Context, follow func(context.Context) error) error {
	tasks, tasksCtx := errgroup.WithContext(ctx)
	enough := make(chan struct{})
	if !t.Preload {
		tasks.Go(func() error { return t.submit(tasksCtx, t.Main, enough) })
	}
	tasks.Go(func() error { return t.submit(tasksCtx, t.Beside, enough) })
	if t.Failover {
		tasks.Go(func() error { return t.failLeader(tasksCtx) })
	}
	tasks.Go(func() error {
		defer close(enough)
		return follow(tasksCtx)
	})
	if err := tasks.Wait(); err != nil {
		return err
	}
	return t.await(ctx, "running", func() bool {
		beside := t.recorder.Counts(track.Beside)
		return beside.Finished == beside.Expected
	})
}

func (t *trial) submit(ctx context.Context, stream load.Stream, enough <-chan struct{}) (err error) {
	submit := t.floor.Pods(stream.Shape)
	if t.Fleet.Engine != fleet.Floor {
		if submit, err = load.Workflows(t.env, stream.Shape); err != nil {
			return err
		}
	}
	return stream.Run(ctx, t.began, t.recorder, submit, enough)
}
