package trial

import (
	"testing"
	"time"

	"oarlock.dev/oarlock/bench/internal/track"
)

func TestATakeoverEndsWithTheLongestWaitThatItTouched(t *testing.T) {
	wait := func(from, to int64) track.Wait { return track.Wait{From: time.Unix(from, 0), To: time.Unix(to, 0)} }
	waits := []track.Wait{wait(10, 90), wait(101, 105), wait(103, 106), wait(120, 121)}
	if took, ok := takeover(waits, time.Unix(100, 0)); took != 5*time.Second || !ok {
		t.Errorf("got %s, %t", took, ok)
	}
	for _, failed := range []time.Time{{}, time.Unix(200, 0)} {
		if took, ok := takeover(waits, failed); ok {
			t.Errorf("a failure at %s took %s", failed, took)
		}
	}
}
