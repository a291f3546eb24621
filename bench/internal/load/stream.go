package load

import (
	"context"
	"fmt"
	"time"

	"golang.org/x/sync/errgroup"
	"k8s.io/apimachinery/pkg/types"

	"oarlock.dev/oarlock/bench/internal/track"
)

// maxBurstSubmits bounds the workflows of a burst that are being submitted at once.
const maxBurstSubmits = 16

// A Stream is workflows of one shape.
type Stream struct {
	Shape
	Group     track.Group
	Namespace string
	Count     int
	// Rate is how many are due each second. With none, all are due at once.
	Rate float64
}

// A Submit hands one workflow to whatever runs it.
type Submit func(ctx context.Context, name types.NamespacedName) error

// Prefix returns how the names of the stream's workflows begin.
func (s Stream) Prefix() string {
	return [...]string{track.Main: "bench-", track.Beside: "beside-", track.Original: "original-"}[s.Group]
}

// Name returns the name of the stream's ith workflow.
func (s Stream) Name(i int) types.NamespacedName {
	return types.NamespacedName{Namespace: s.Namespace, Name: fmt.Sprint(s.Prefix(), i)}
}

// Due returns how long after the start the ith workflow is due.
func (s Stream) Due(i int) time.Duration {
	if s.Rate == 0 {
		return 0
	}
	return time.Duration(float64(i) / s.Rate * float64(time.Second))
}

// Run submits each workflow when it is due, until all are submitted or enough is closed. With a Rate it is an open loop: no
// submission waits for an earlier one, so a slow cluster cannot reduce the load that it is given.
func (s Stream) Run(ctx context.Context, start time.Time, recorder *track.Recorder, submit Submit, enough <-chan struct{}) error {
	submits, ctx := errgroup.WithContext(ctx)
	if s.Rate == 0 {
		submits.SetLimit(maxBurstSubmits)
	}
	for i := range s.Count {
		name, due := s.Name(i), start.Add(s.Due(i))
		select {
		case <-time.After(time.Until(due)):
		case <-enough:
			return submits.Wait()
		case <-ctx.Done():
			return submits.Wait()
		}
		recorder.Expect(name, s.Group, due)
		submits.Go(func() error { return submit(ctx, name) })
	}
	return submits.Wait()
}
