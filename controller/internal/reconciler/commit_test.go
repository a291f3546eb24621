package reconciler

import (
	"strings"
	"testing"
	"time"
)

func TestTheCommitRateLimitIsSkippedOnlyForEndedPods(t *testing.T) {
	w := submit(t)
	w.patch(`{"spec":{"arguments":{"parameters":[{"name":"ballast","value":"` + strings.Repeat("x", 100<<10) + `"}]}}}`)
	o := w.claim()
	o.work()
	mem := o.reconciler.memoryOf(w.key)
	waits := func() bool {
		mem.rateLimit.until = w.Now().Add(time.Hour)
		return mem.pausedUntil(o.seePods().reconciler.cache, w.key, w.Now()).After(w.Now())
	}
	if !waits() {
		t.Error("the wait is skipped while a pod runs")
	}
	w.exit("a", 0)
	for i := range skipsPerStart {
		if waits() {
			t.Errorf("wait %d is not skipped, though the only pod has ended", i)
		}
	}
	if !waits() {
		t.Error("waits go on being skipped, though no pod has started since")
	}
}
