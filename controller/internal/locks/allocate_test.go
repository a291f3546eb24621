package locks

import (
	"fmt"
	"strconv"
	"strings"
	"testing"

	"k8s.io/apimachinery/pkg/types"

	"oarlock.dev/oarlock/controller/internal/locks/permit"
	"oarlock.dev/oarlock/controller/internal/store"
)

// limitOf reads a test lock's limit from its name: "a" has one permit, and "s3" three.
func limitOf(lock permit.Lock) int {
	_, _, name := lock.Parts()
	if limit, err := strconv.Atoi(name[1:]); err == nil {
		return limit
	}
	return 1
}

// named reads "a+b". Names that start with p are parallelism limits.
func named(text string) (locks []permit.Lock) {
	for name := range strings.SplitSeq(text, "+") {
		kind := permit.Semaphore
		if name[0] == 'p' {
			kind = permit.Parallelism
		}
		locks = append(locks, permit.NewLock("ns", kind, name))
	}
	return locks
}

// parseTicket reads "NAME [holds LOCKS] [wants LOCKS] [times N] [priority N] [shard N]".
func parseTicket(text string, created int) *ticket {
	words := strings.Fields(text)
	t := &ticket{key: store.Key{Name: words[0], UID: types.UID(words[0])}, Created: int64(created)}
	for i := 1; i < len(words); i += 2 {
		number, _ := strconv.Atoi(words[i+1])
		switch words[i] {
		case "holds":
			t.Held = union(permit.Request{Locks: named(words[i+1])}.Permits())
		case "wants":
			w := waitEntry{Locks: named(words[i+1]), Count: 1}
			for _, lock := range w.Locks {
				w.Limits = append(w.Limits, limitOf(lock))
			}
			t.Waiting = append(t.Waiting, w)
		case "times":
			t.Waiting[0].Count = number
		case "priority":
			t.Priority = int32(number)
		case "shard":
			t.shard = number
		}
	}
	return t
}

func TestWhoseTurnItIs(t *testing.T) {
	for name, c := range map[string]struct{ tickets, want string }{
		"the oldest":                   {"x wants a, y wants a", "x"},
		"priority before age":          {"x wants a, y wants a priority 1, z wants a priority 1", "y"},
		"up to the limit":              {"h holds s3, x wants s3, y wants s3, z wants s3", "x y"},
		"over a lowered limit":         {"g holds a, h holds a, x wants a", ""},
		"one workflow's many requests": {"x wants s3 times 2, y wants s3 times 2, z wants s3", "x x y"},
		"not a shard with no owner":    {"x wants a shard 1, y wants a", "y"},
		"an ownerless holder counts":   {"h holds a shard 1, x wants a", ""},
		"all locks or none":            {"h holds b, x wants a+b", ""},
		"several are not starved":      {"h holds b, x wants a+b, y wants a", ""},
		"only one permit is set aside": {"h holds b, x wants b+s3, y wants s3 times 3", "y y"},
		"a holder passes its waiter":   {"x wants a+b, h holds a wants b", "h"},
		"a holder does not jump":       {"x wants b, h holds a wants b", "x"},
		"a ring of waiters moves":      {"x wants a+b, y wants b+c, z wants a+c", "x"},
		"a full namespace stalls none": {"h holds p2+pa, x wants p2+pa, y wants p2+pb, z wants p2+pc", "y"},
	} {
		t.Run(name, func(t *testing.T) {
			x := newIndex()
			x.hasOwner[0] = true
			for i, text := range strings.Split(c.tickets, ",") {
				x.add(parseTicket(text, i))
			}
			var got []string
			for a := range x.allocate(x.competing(map[permit.Lock]bool{}, named("a+b+s3+p2")...), nil) {
				for range a.grantable {
					got = append(got, a.key.Name)
				}
			}
			if strings.Join(got, " ") != c.want {
				t.Errorf("granted to %q, want %q", got, c.want)
			}
			for key := range x.tickets {
				x.replace(key, nil)
			}
			if len(x.locks)+len(x.queues) > 0 {
				t.Errorf("%d locks and %d queues outlive their tickets", len(x.locks), len(x.queues))
			}
		})
	}
}

func TestALongQueueIsNotWalked(t *testing.T) {
	x := newIndex()
	x.hasOwner[0] = true
	for i := range 1000 {
		x.add(parseTicket(fmt.Sprint("w", i, " wants s3"), i))
	}
	lookedAt := 0
	for range x.allocate(x.competing(map[permit.Lock]bool{}, named("s3")...), nil) {
		lookedAt++
	}
	if lookedAt != 4 {
		t.Errorf("%d waiters were looked at, want the 3 that are granted and the next", lookedAt)
	}
}
