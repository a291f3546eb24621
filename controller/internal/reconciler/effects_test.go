package reconciler

import (
	"strings"
	"testing"
)

func TestARefusedReleaseIsToldAndBacksOffWhileTheWorkflowRuns(t *testing.T) {
	t.Parallel()
	o := submit(t).claim()
	o.work()
	o.exit("a", 0)
	o.writes = nil
	if told := o.persist("release"); len(told) != 1 || !strings.HasPrefix(told[0], "Cannot release pod") || len(o.writes) > 30 {
		t.Errorf("after %d writes the user was told %q", len(o.writes), told)
	}
}
