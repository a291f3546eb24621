package load

import (
	"context"
	"slices"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"k8s.io/apimachinery/pkg/types"

	"oarlock.dev/oarlock/bench/internal/track"
)

func TestASlowClusterDoesNotSlowTheLoad(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var mu sync.Mutex
		var sent, want []time.Duration
		start, recorder, enough := time.Now(), track.NewRecorder(), make(chan struct{})
		slow := func(context.Context, types.NamespacedName) error {
			mu.Lock()
			sent = append(sent, time.Since(start))
			mu.Unlock()
			time.Sleep(time.Hour)
			return nil
		}
		for i := range 41 {
			want = append(want, time.Duration(i)*time.Second/4)
		}
		time.AfterFunc(10100*time.Millisecond, func() { close(enough) })
		err := Stream{Count: 1000, Rate: 4}.Run(t.Context(), start, recorder, slow, enough)
		if err != nil || !slices.Equal(sent, want) || recorder.Counts(track.Main).Expected != len(want) {
			t.Errorf("got %v, with submissions at %v", err, sent)
		}
	})
}
