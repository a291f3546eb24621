package trial

import (
	"maps"
	"slices"
	"time"

	"oarlock.dev/oarlock/bench/internal/fleet"
	"oarlock.dev/oarlock/bench/internal/load"
	"oarlock.dev/oarlock/bench/internal/report"
	"oarlock.dev/oarlock/bench/internal/track"
	"oarlock.dev/oarlock/controller/api"
	"oarlock.dev/oarlock/internal/install"
	"oarlock.dev/oarlock/shard"
)

func mib(bytes uint64) float64 { return float64(bytes) / (1 << 20) }

func milliseconds(d time.Duration) float64 { return float64(d) / float64(time.Millisecond) }

func (t *trial) stuck() int {
	beside := t.recorder.Counts(track.Beside)
	return t.job.progress(t.recorder.Counts(track.Main)).left + beside.Expected - beside.Finished
}

func (t *trial) results(used usage, backwards int) report.Run {
	main, beside := t.recorder.Counts(track.Main), t.recorder.Counts(track.Beside)
	steps := t.job.progress(main).steps + beside.Steps
	f := report.Figures{
		report.Workflows: float64(main.Expected + beside.Expected),
		report.Steps:     float64(steps),
		report.RunTwice:  float64(main.Repeats + beside.Repeats),
		report.Backwards: float64(backwards),
		report.Stuck:     float64(t.stuck()),
		report.Failed:    float64(main.Failed + beside.Failed),
		report.PutOff:    float64(t.putOff),
		report.Untidy:    float64(t.recorder.Untidy()),
	}
	if t.stuck() == 0 && t.Job != Idle {
		t.addSpeed(f, main)
	}
	t.addControllers(f, used)
	if steps > 0 {
		t.addCosts(f, used, float64(steps))
	}
	return report.Run{Figures: f, Requests: used.requests, Timeline: t.timeline, Waits: t.addWaits(f)}
}

func (t *trial) addSpeed(f report.Figures, main track.Counts) {
	done := t.job.progress(main)
	seconds, steps := done.last.Sub(t.began).Seconds(), float64(done.steps)
	f[report.Seconds], f[report.StepsPerSecond] = seconds, steps/seconds
	f[report.CleanupSeconds] = max(min(t.lastWrite.Sub(main.LastFinished), t.lastWrite.Sub(done.last)), 0).Seconds()
	if t.inSequence() && t.Main.Count == 1 && steps > 0 {
		f[report.SecondsPerStep] = seconds / steps
	}
	if took, ok := takeover(t.recorder.Waits(), t.failed); ok {
		f[report.Takeover] = took.Seconds()
	}
}

func (t *trial) addControllers(f report.Figures, used usage) {
	// One process's peak is exact. That of several together is sampled, as their own peaks need not coincide.
	var total, busiest time.Duration
	for _, u := range used.controllers {
		f[report.LargestMemory] = max(f[report.LargestMemory], mib(u.PeakMemory))
		f[report.PeakMemory] = max(f[report.LargestMemory], mib(t.peakMemory))
		total, busiest = total+u.CPU, max(busiest, u.CPU)
	}
	if len(used.controllers) > 1 && total > 0 {
		f[report.BusiestShare] = float64(busiest) / float64(total)
	}
	if len(used.controllers) > 1 && used.owners != nil && t.Main.Count > 0 && t.failed.IsZero() {
		f[report.LargestShare] = t.largestShare(used.owners)
	}
	if t.Fleet.Engine == fleet.Oarlock {
		f[report.EtcdWrites] = float64(used.etcdWrites.other)
		f[report.ShardsLost] = float64(used.terms)
	}
	if t.Queued > 0 {
		f[report.LockWrites] = float64(used.etcdWrites.locking)
	}
}

// largestShare returns the largest share of the main workflows that is in one replica's shards.
func (t *trial) largestShare(owners []install.Owner) (largest float64) {
	uids, shares := t.recorder.UIDs(track.Main), map[string]float64{}
	for _, uid := range uids {
		replica := owners[shard.Of(string(uid), len(owners))].Replica
		shares[replica] += 1 / float64(len(uids))
		largest = max(largest, shares[replica])
	}
	return largest
}

// inSequence reports whether each step of a main workflow waits for the one before.
func (t *trial) inSequence() bool {
	return t.Job == Submitted && (t.Main.Form == load.Chain || t.Main.Form == load.Contended)
}

func (t *trial) addCosts(f report.Figures, used usage, steps float64) {
	for _, u := range used.controllers {
		f[report.ControllerCPU] += milliseconds(u.CPU) / steps
		f[report.BusiestCPU] = max(f[report.BusiestCPU], milliseconds(u.CPU)/steps)
	}
	if busiest := f[report.BusiestCPU]; busiest > 0 && t.Fleet.Engine == fleet.Oarlock && !t.Preload {
		f[report.Capacity] = 1000 / busiest
	}
	if t.env.Embedded() {
		f[report.APIServerCPU] = milliseconds(used.apiServer) / steps
	}
	if writes, ok := f[report.EtcdWrites]; ok {
		f[report.EtcdWritesPerStep] = writes / steps
	}
	if !t.Preload {
		f[report.Written], f[report.Kept] = float64(used.written)/steps/(1<<10), float64(used.kept)/steps/(1<<10)
	}
	f[report.HarnessCPU] = milliseconds(used.harness) / steps

	var writes, reads, conflicts, bytes int64
	for _, traffic := range used.requests {
		if traffic.Upkeep() {
			continue
		}
		if traffic.Write() {
			writes += traffic.Count
		} else {
			reads += traffic.Count
		}
		conflicts, bytes = conflicts+traffic.Conflicts, bytes+traffic.BytesSent+traffic.BytesReceived
	}
	f[report.Writes], f[report.Reads] = float64(writes)/steps, float64(reads)/steps
	f[report.Conflicts], f[report.Bytes] = float64(conflicts)/steps, float64(bytes)/steps/(1<<10)
}

// addWaits adds the figures about waits, and returns the waits that matter most in the scenario, sorted.
func (t *trial) addWaits(f report.Figures) (telling []float64) {
	var first, between, beside []float64
	for _, w := range t.recorder.Waits() {
		switch length := milliseconds(w.Length()); {
		case w.Group == track.Original:
		case w.Group == track.Beside:
			beside = append(beside, length)
		case w.First:
			first = append(first, length)
		// No step of a fan-out waits for another, and a backlog's waits are its take-over.
		case t.inSequence() || t.Main.Form == load.Given:
			between = append(between, length)
		}
	}
	add := func(waits []float64, p50, p99, longest report.Figure) {
		if len(waits) > 0 {
			slices.Sort(waits)
			f[p50], f[p99], f[longest] = report.Quantile(waits, 0.5), report.Quantile(waits, 0.99), slices.Max(waits)
		}
	}
	add(first, report.FirstWaitP50, report.FirstWaitP99, report.FirstWaitMax)
	add(between, report.WaitP50, report.WaitP99, report.WaitMax)
	add(beside, report.BesideWaitP50, report.BesideWaitP99, report.BesideWaitMax)
	if len(beside) > 0 {
		return beside
	}
	return between
}

// causeOf returns the message of the node that failed first. That says more than the nodes that failed because of it.
func causeOf(status api.Status) string {
	if status.ExpandNodes() != nil {
		return status.Message
	}
	var first *api.Node
	for _, id := range slices.Sorted(maps.Keys(status.Nodes)) {
		n := status.Nodes[id]
		passesOn := n.Type == api.TypeSteps || n.Type == api.TypeStepGroup || n.Type == api.TypeRetry
		if n.Phase.Unsuccessful() && n.Message != "" && !passesOn && (first == nil || n.FinishedAt.Before(&first.FinishedAt)) {
			first = n
		}
	}
	if first == nil {
		return status.Message
	}
	return first.DisplayName + ": " + first.Message
}
