package fleet

import (
	"time"

	"golang.org/x/sys/unix"
)

// cpuTime reads the clock that clock_getcpuclockid(3) names. It counts nanoseconds, where /proc counts ticks of 10 ms.
func cpuTime(pid int) (time.Duration, error) {
	const scheduled = 2
	var used unix.Timespec
	err := unix.ClockGettime(^int32(pid)<<3|scheduled, &used)
	return time.Duration(used.Nano()), err
}
