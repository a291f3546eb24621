package e2e

import (
	"bytes"
	"maps"
	"math/rand/v2"
	"net/http"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"oarlock.dev/oarlock/controller/api"
	"oarlock.dev/oarlock/internal/proxy"
)

// The three writes that start a pod.
const (
	create = "create"
	commit = "commit"
	ungate = "ungate"
)

// kindOf says which of the three a write is, if any.
func kindOf(w proxy.Write) string {
	switch {
	case w.Method == http.MethodPost && strings.HasSuffix(w.Path, "/pods"):
		return create
	case w.Method == http.MethodPut && strings.Contains(w.Path, "/workflows/"):
		return commit
	case w.Method == http.MethodPut && strings.Contains(w.Path, "/pods/"),
		w.Method == http.MethodPatch && bytes.Contains(w.Body, []byte(api.SchedulingGate)):
		return ungate
	}
	return ""
}

// tally counts what proxies see.
type tally struct {
	mu     sync.Mutex
	counts map[string]int
}

func (c *tally) add(what string) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.counts == nil {
		c.counts = map[string]int{}
	}
	c.counts[what]++
}

func (c *tally) read() map[string]int {
	c.mu.Lock()
	defer c.mu.Unlock()
	return maps.Clone(c.counts)
}

func TestDelayedWatches(t *testing.T) {
	const delay = 3 * time.Second
	fleet, ns := cluster.Fleet(t), cluster.Namespace(t)
	var writes, conflicts tally
	fleet.SetFaults(proxy.Faults{WatchDelay: delay, Write: func(proxy.Write) proxy.Fate {
		return proxy.Fate{Landed: func(w proxy.Write) {
			writes.add(kindOf(w))
			if w.Status == http.StatusConflict {
				conflicts.add(w.Method + " " + w.Path)
			}
		}}
	}})
	l := startLoad(t, ns, loadSpan, "")
	waits := l.finish()

	if met := conflicts.read(); len(met) > 0 {
		t.Errorf("%d objects met a 409: %v", len(met), slices.Sorted(maps.Keys(met))[:min(len(met), 10)])
	}
	if seen := writes.read(); seen[ungate] != 2*len(l.names) {
		t.Errorf("the proxies saw %v, want one ungate for each step", seen)
	}
	late := 0
	for _, wait := range waits {
		if wait.Length() > delay-noPause {
			late++
		}
	}
	if late < len(waits)/2 {
		t.Errorf("the delay showed in only %d of %d waits", late, len(waits))
	}
	// News of a pod or a workflow comes late once. The controller's own writes must not.
	expectWithin(t, "with delayed watches", waits, 2*delay)
}

func TestCutWrites(t *testing.T) {
	fleet, ns := cluster.Fleet(t), cluster.Namespace(t)
	var cuts tally
	var mu sync.Mutex
	random := rand.New(rand.NewPCG(1, 2))
	fleet.SetFaults(proxy.Faults{Write: func(w proxy.Write) proxy.Fate {
		mu.Lock()
		defer mu.Unlock()
		switch random.IntN(20) {
		case 0:
			cuts.add(kindOf(w) + " before")
			return proxy.Fate{CutBefore: true}
		case 1:
			return proxy.Fate{CutAfter: true, Landed: func(w proxy.Write) {
				if w.Status < http.StatusMultipleChoices {
					cuts.add(kindOf(w) + " after")
				}
			}}
		}
		return proxy.Fate{}
	}})
	waits := startLoad(t, ns, loadSpan, "").finish()

	made := cuts.read()
	for _, kind := range []string{create, commit, ungate} {
		if made[kind+" before"] == 0 || made[kind+" after"] == 0 {
			t.Errorf("no %s was cut both before and after it landed: %v", kind, made)
		}
	}
	expectWithin(t, "with one write in ten cut", waits, 10*time.Second)
}
