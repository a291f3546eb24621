package ttl

import (
	"testing"
	"time"

	"oarlock.dev/oarlock/controller/api"
)

func TestDeletionsThatNeverSucceedCrowdOutOnlyTheirOwnNamespace(t *testing.T) {
	c := New(Options{Now: func() time.Time { return noon.Add(time.Hour) }})
	c.removals.limit = 40
	add := func(namespace string, n int) *task {
		wf := workflow(n, api.Succeeded, new(int32(0)))
		wf.Namespace = namespace
		c.Seen(wf, metadataOnly)
		return c.task(wf.Key())
	}
	early := add("good", 500)
	for n := range 100 {
		add("bad", 100-n)
	}
	if c.task(early.key) == nil || add("good", 600) == nil || c.NeedsRelist() {
		t.Errorf("another namespace's deletion was dropped, or all are listed again for nothing: %v", c.removals.cutoffs)
	}
}
