package flow_test

import (
	"errors"
	"testing"

	"oarlock.dev/oarlock/controller/internal/engine/flow"
)

func TestAndKeepsWhatHoldsBackMostAndThenWhatCameFirst(t *testing.T) {
	ranks := [][]flow.Result{
		{flow.Done},
		{flow.Serving},
		{flow.Waiting(flow.WaitPod), flow.Waiting(flow.WaitAPI)},
		{flow.Failed(errors.New("a")), flow.Failed(errors.New("b"))},
	}
	for i := range ranks {
		for j := range ranks {
			first, second := ranks[i][0], ranks[j][len(ranks[j])-1]
			want := first
			if j > i {
				want = second
			}
			if got := first.And(second); got != want {
				t.Errorf("%v and %v gave %v", first, second, got)
			}
		}
	}
}
