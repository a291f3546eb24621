package fleet

import (
	"slices"
	"time"

	"github.com/prometheus/procfs"
)

// Usage is what a process has used since it started.
type Usage struct {
	CPU time.Duration
	// Memory is resident, in bytes.
	Memory, PeakMemory uint64
}

// UsageOf reads a process's usage.
func UsageOf(pid int) (Usage, error) {
	process, err := procfs.NewProc(pid)
	if err != nil {
		return Usage{}, err
	}
	cpu, err := cpuTime(pid)
	if err != nil {
		return Usage{}, err
	}
	memory, err := process.NewStatus()
	return Usage{CPU: cpu, Memory: memory.VmRSS, PeakMemory: memory.VmHWM}, err
}

// Usage returns each controller's usage. One that has ended holds no memory, and keeps the rest of its last reading.
func (f *Fleet) Usage() []Usage {
	f.mu.Lock()
	defer f.mu.Unlock()
	for i, member := range f.members {
		f.used[i].Memory = 0
		select {
		case <-member.Done(): // Its ID may be another's by now.
		default:
			if now, err := UsageOf(member.Pid()); err == nil && now.Memory > 0 {
				f.used[i] = now
			}
		}
	}
	return slices.Clone(f.used)
}
