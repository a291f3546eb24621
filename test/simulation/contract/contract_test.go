package contract

import (
	"math/rand/v2"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
)

const (
	// randomSeries of seriesLength operations are run for each kind of object.
	randomSeries, seriesLength = 25, 14
	// timeout is how long to wait for a watch or a lease.
	timeout = time.Minute
)

// A player makes operations on a fresh object or range of keys. It returns a line for
// each, "OPERATION: OUTCOME", and then one for all that a watch saw.
type player func(t *testing.T, operations []string) []string

// checkBoth checks that both players keep each contract, and that they then agree on random series of operations.
func checkBoth(t *testing.T, model, actual player, contracts map[string]string, operations []string) {
	for name, contract := range contracts {
		var want, script []string
		for line := range strings.Lines(strings.TrimSpace(contract)) {
			operation, _, _ := strings.Cut(strings.TrimSpace(line), ":")
			want, script = append(want, strings.TrimSpace(line)), append(script, operation)
		}
		for server, play := range map[string]player{"model": model, "real": actual} {
			t.Run(name+"/"+server, func(t *testing.T) {
				if diff := cmp.Diff(want, play(t, script[:len(script)-1])); diff != "" {
					t.Errorf("-want +got:\n%s", diff)
				}
			})
		}
	}
	t.Run("random series", func(t *testing.T) {
		random := rand.New(rand.NewPCG(1, 1))
		for range randomSeries {
			script := []string{operations[0]}
			for range seriesLength {
				script = append(script, operations[random.IntN(len(operations))])
			}
			if diff := cmp.Diff(actual(t, script), model(t, script)); diff != "" {
				t.Fatalf("%q\n-real +model:\n%s", script, diff)
			}
		}
	})
}

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

// next returns what a watch brings.
func next[T any](t *testing.T, events <-chan T) T {
	t.Helper()
	select {
	case event, open := <-events:
		if !open {
			t.Fatal("the watch ended")
		}
		return event
	case <-time.After(timeout):
		t.Fatal("the watch brought nothing")
	}
	panic("unreachable")
}
