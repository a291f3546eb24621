package fleet

import (
	"os"
	"testing"
	"time"
)

func TestCPUTimeIsNotCountedInTicks(t *testing.T) {
	before, _ := UsageOf(os.Getpid())
	after, err := UsageOf(os.Getpid())
	if err != nil || after.CPU <= before.CPU || before.CPU%time.Millisecond == 0 && after.CPU%time.Millisecond == 0 {
		t.Errorf("read %v and then %v: %v", before.CPU, after.CPU, err)
	}
}
