package locks

import (
	"testing"

	"oarlock.dev/oarlock/lease"
)

func TestAnAdoptionVoidsTheMarksOfRestoredShards(t *testing.T) {
	for _, c := range []struct {
		adopted  int64
		mark     string
		granting bool
	}{{0, "1", true}, {4, "1", false}, {4, "1/2", false}, {4, "1/4", true}, {0, "1/4", false}} {
		cache := NewCache(nil, 1)
		cache.Adopted = c.adopted
		cache.Apply(lease.Changes{Entries: []lease.Entry{{Key: restoredKey(0), Value: c.mark, Version: 1}}})
		if cache.granting() != c.granting {
			t.Errorf("after adoption %d, with the mark %q, granting is %t", c.adopted, c.mark, !c.granting)
		}
	}
}
