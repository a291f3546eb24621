//go:build linux

package chaos

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"time"

	clientv3 "go.etcd.io/etcd/client/v3"

	"oarlock.dev/oarlock/deploy/local"
	"oarlock.dev/oarlock/test/chaos/internal/linearizability"
)

const (
	// ticketKeys is followed by NAMESPACE/NAME/UID.
	ticketKeys = "/oarlock/" + local.Namespace + "/permits/tickets/"
	// permitLimit is that of the one semaphore, which is kept in ConfigMap "limits". A spanning workflow has one of them.
	permitLimit    = 3
	takesSemaphore = "synchronization: {semaphores: [{configMapKeyRef: {name: limits, key: s}}]}"
	// uptimeStep is what /proc/uptime is rounded down to.
	uptimeStep = 10 * time.Millisecond
)

// visit returns a script that records, by the clock of now, when it begins and ends.
func visit(script string) string {
	return `note() { read at idle </proc/uptime; echo $1 {{workflow.name}} $at >>/marks/visits; }; note in; ` + script + `; note out`
}

// A tally counts the events in a history of permits, to show that the check had something to check.
type tally struct{ grants, waits, visits, heldAtWipes int }

// addTickets notes each change to who holds a permit.
func (c *claims) addTickets(permits *linearizability.Permits, count *tally) (err error) {
	holds := map[string]bool{}
	for _, event := range c.tickets {
		var ticket struct{ Held, Waiting []json.RawMessage }
		if len(event.Kv.Value) > 0 {
			err = errors.Join(err, json.Unmarshal(event.Kv.Value, &ticket))
		}
		name := strings.Split(strings.TrimPrefix(string(event.Kv.Key), ticketKeys), "/")[1]
		held, known := holds[name]
		switch at := c.clock.Between(event.Kv.ModRevision, event.Kv.ModRevision); {
		case len(ticket.Held) > 0 && !held:
			permits.Granted(name, at)
			count.grants++
		case len(ticket.Held) == 0 && held:
			permits.Freed(name, at)
		case len(ticket.Waiting) > 0 && !known:
			count.waits++
		}
		holds[name] = len(ticket.Held) > 0
		if len(event.Kv.Value) == 0 {
			delete(holds, name)
		}
	}
	if c.wiped != 0 {
		permits.Wiped(linearizability.Span{From: c.wiped, To: c.wiped})
		for _, held := range holds {
			if held {
				count.heldAtWipes++
			}
		}
	}
	return err
}

// addVisits notes what the steps recorded.
func (l *load) addVisits(permits *linearizability.Permits, count *tally) error {
	text, err := os.ReadFile(filepath.Join(l.marks, "visits"))
	for line := range strings.Lines(string(text)) {
		var way, name, seconds string
		_, scanErr := fmt.Sscan(line, &way, &name, &seconds)
		from, timeErr := time.ParseDuration(seconds + "s")
		err = errors.Join(err, scanErr, timeErr)
		if at := (linearizability.Span{From: from, To: from + uptimeStep}); way == "in" {
			permits.Entered(name, at)
			count.visits++
		} else {
			permits.Left(name, at)
		}
	}
	return err
}

// awaitNoTickets fails the run if a permit, or a place in its queue, outlives its workflow.
func (b *bed) awaitNoTickets() {
	var left *clientv3.GetResponse
	err := b.await("the last ticket to go", func() bool {
		ctx, cancel := context.WithTimeout(b.ctx, callTimeout)
		defer cancel()
		left, _ = b.etcd.current().client.Get(ctx, ticketKeys, clientv3.WithPrefix()) // After an error it is asked for again.
		return left != nil && left.Count == 0
	})
	if err != nil {
		b.t.Errorf("%v: %v", err, left)
	}
}

// checkPermits joins the tickets in etcd to the steps' own records. The recorders must have finished.
func (b *bed) checkPermits(l *load) {
	permits, count := &linearizability.Permits{Limit: permitLimit}, &tally{}
	failure := l.addVisits(permits, count)
	for _, generation := range b.etcd.generations {
		failure = errors.Join(failure, generation.addTickets(permits, count))
	}
	if err := errors.Join(failure, permits.Check(b.file("permits.html"))); err != nil {
		b.t.Errorf("the permits: %v", err)
	}
	b.t.Logf("Permits: checked %d grants and %d steps; %d tickets began in the queue, and %d permits were held as etcd was wiped",
		count.grants, count.visits, count.waits, count.heldAtWipes)
	if count.visits == 0 || count.heldAtWipes == 0 {
		b.t.Error("nobody ran under the semaphore, or no wipe found a permit held")
	}
}
