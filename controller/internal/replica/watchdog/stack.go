package watchdog

import (
	"context"
	"fmt"
	"regexp"
	"runtime/pprof"
	"strconv"
	"strings"
)

// taskLabel is the profiler label by which a reconcile's goroutines are found. Those that it starts inherit it.
const taskLabel = "reconcile"

// sharedWait matches the frames of a goroutine that waits for a mutex, or writes to the log.
var sharedWait = regexp.MustCompile(`sync\.runtime_Semacquire(RW)?Mutex|log/slog\.`)

func labelGoroutine(id uint64) {
	pprof.SetGoroutineLabels(pprof.WithLabels(context.Background(), pprof.Labels(taskLabel, strconv.FormatUint(id, 10))))
}

func describe(id uint64) *Hang {
	var profile, stack strings.Builder
	_ = pprof.Lookup("goroutine").WriteTo(&profile, 1) // A Builder takes everything.
	label := fmt.Sprintf(`# labels: {%q:"%d"}`+"\n", taskLabel, id)
	for record := range strings.SplitSeq(profile.String(), "\n\n") {
		if _, frames, ours := strings.Cut(record, label); ours {
			stack.WriteString(frames + "\n\n")
		}
	}
	return &Hang{Stack: stack.String(), Bystander: sharedWait.MatchString(stack.String())}
}
