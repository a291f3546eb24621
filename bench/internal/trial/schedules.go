package trial

import (
	"context"
	"errors"
	"fmt"
	"time"

	"oarlock.dev/oarlock/bench/internal/load"
	"oarlock.dev/oarlock/bench/internal/report"
	"oarlock.dev/oarlock/bench/internal/track"
	"oarlock.dev/oarlock/internal/sleep"
)

const (
	// The minute is the first that leaves setUpEach to create each CronWorkflow and have it taken in, and setUpSlack besides.
	setUpEach, setUpSlack = 12 * time.Millisecond, 5 * time.Second
	// metersLead is how long before the minute the meters start.
	metersLead = 200 * time.Millisecond
)

type schedules struct {
	*trial
	crons load.Schedules
	// counted is how many CronWorkflows have recorded one success.
	counted int
}

func (s *schedules) setUp(ctx context.Context) error {
	earliest := time.Now().Add(setUpSlack + time.Duration(s.Main.Count)*setUpEach)
	s.crons = load.Schedules{Stream: s.Main, Due: earliest.Truncate(time.Minute).Add(time.Minute)}
	for i := range s.Main.Count {
		s.recorder.Expect(s.crons.Workflow(i), track.Main, time.Time{})
	}
	if s.PlainClient {
		return nil
	}
	s.Progress("creating CronWorkflows", "")
	if err := s.crons.Create(ctx, s.env); err != nil {
		return fmt.Errorf("create the CronWorkflows: %w", err)
	}
	if err := s.awaitQuiet(ctx); err != nil {
		return err
	}
	if time.Until(s.crons.Due) < metersLead {
		return errors.New("the machine is too busy: the CronWorkflows' minute came while they were being set up")
	}
	s.Progress("waiting until "+s.crons.Due.Format(time.TimeOnly), "")
	sleep.For(ctx, time.Until(s.crons.Due)-metersLead)
	return context.Cause(ctx)
}

func (s *schedules) work(ctx context.Context) error {
	if !s.PlainClient {
		s.began = s.crons.Due
		sleep.For(ctx, time.Until(s.began))
	} else if err := s.crons.CreateWorkflows(ctx, s.env); err != nil {
		return fmt.Errorf("create the workflows: %w", err)
	}
	finished := func() bool { return s.recorder.Counts(track.Main).Finished == s.Main.Count }
	if err := s.await(ctx, "running", finished); err != nil || s.PlainClient || !finished() {
		return err
	}
	// Recording the results is part of the cost, however long the engine puts it off.
	var err error
	return errors.Join(s.await(ctx, "recording the results", func() bool {
		if err = s.awaitNoWrites(ctx); err == nil {
			s.counted, err = s.crons.Counted(ctx, s.env)
		}
		return err != nil || s.counted == s.Main.Count
	}), err)
}

func (*schedules) progress(main track.Counts) progress {
	return progress{steps: main.Finished, left: main.Expected - main.Finished, last: main.LastFinished}
}

func (s *schedules) addFigures(_ context.Context, f report.Figures, _ usage) error {
	main := s.recorder.Counts(track.Main)
	if main.Finished == s.Main.Count {
		f[report.AllCreated], f[report.AllReleased] = main.LastCreated.Sub(s.began).Seconds(), main.LastReleased.Sub(s.began).Seconds()
		f[report.AllStarted] = main.LastBegun.Sub(s.began).Seconds()
	}
	if !s.PlainClient {
		f[report.SlotsRepeated], f[report.SlotsNotRecorded] = float64(s.recorder.Surplus()), float64(s.Main.Count-s.counted)
	}
	return nil
}
