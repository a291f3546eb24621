package lease

import (
	"context"
	"errors"
	"slices"
	"sync"
	"testing"
	"time"

	clientv3 "go.etcd.io/etcd/client/v3"

	"oarlock.dev/oarlock/internal/etcdtest"
)

const (
	prefix = "/oarlock/test"
	ttl    = 4 * time.Second
	// testTimeout is reached only by a test that fails.
	testTimeout = 30 * time.Second
)

// member is a session and the latest that it has seen.
type member struct {
	*Session
	t     *testing.T
	mu    sync.Mutex
	views []View
}

func join(t *testing.T, client *clientv3.Client, prefix, name string) *member {
	t.Helper()
	session, err := Open(t.Context(), client, prefix, ttl, Profile{Name: name, Shards: 2})
	must(t, err)
	m := &member{Session: session, t: t}
	var watcher sync.WaitGroup
	watcher.Go(func() {
		session.Watch(func(view View) {
			m.mu.Lock()
			defer m.mu.Unlock()
			m.views = append(m.views, view)
		})
	})
	t.Cleanup(func() {
		_ = session.Close() // Some tests have stopped etcd.
		watcher.Wait()
	})
	return m
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// await returns the first view that matches.
func (m *member) await(what string, matches func(View) bool) View {
	m.t.Helper()
	for deadline := time.Now().Add(testTimeout); time.Now().Before(deadline); time.Sleep(5 * time.Millisecond) {
		m.mu.Lock()
		views := m.views
		m.mu.Unlock()
		if i := slices.IndexFunc(views, matches); i >= 0 {
			return views[i]
		}
	}
	m.t.Fatalf("%s never saw %s", m.ID(), what)
	return View{}
}

func (m *member) awaitEnd(want error) {
	m.t.Helper()
	select {
	case <-m.Context().Done():
	case <-time.After(testTimeout):
	}
	if got := context.Cause(m.Context()); !errors.Is(got, want) || m.Live() {
		m.t.Fatalf("the session ended with %v, want %v", got, want)
	}
}

func (m *member) claim(shard int) Claim {
	m.t.Helper()
	claim, err := m.Claim(m.t.Context(), shard)
	must(m.t, err)
	return claim
}

func TestAClaimIsExclusiveAndSafeToRepeat(t *testing.T) {
	t.Parallel()
	client := etcdtest.Start(t).Client()
	a, b := join(t, client, prefix, "a"), join(t, client, prefix, "b")

	first := a.claim(0)
	if first.Member != a.ID() || a.claim(0) != first || b.claim(0) != first {
		t.Fatalf("the claim %+v did not stand", first)
	}
	must(t, b.Release(t.Context(), 0, first.Revision))
	if b.claim(0) != first {
		t.Fatal("b gave up a's claim")
	}

	must(t, a.Release(t.Context(), 0, first.Revision))
	second := a.claim(0)
	must(t, a.Release(t.Context(), 0, first.Revision))
	if second == first || b.claim(0) != second {
		t.Fatal("a late call of Release ended a newer claim")
	}
	b.await("the second claim", func(v View) bool { return v.Claims[0] == second })
}

func TestADeadLeaderIsReplacedAsItsShardsComeFree(t *testing.T) {
	t.Parallel()
	server := etcdtest.Start(t)
	doomed := server.Client()
	a := join(t, doomed, prefix, "z-oldest")
	b := join(t, server.Client(), prefix, "b")
	a.claim(1)
	b.await("a lead", func(v View) bool { return v.Leader().ID == a.ID() && v.Claims[1].Member == a.ID() })

	doomed.Close()
	view := b.await("itself lead", func(v View) bool { return v.Leader().ID == b.ID() })
	if a.Live() {
		t.Error("a's deadline came after etcd's")
	}
	if len(view.Claims) != 0 {
		t.Errorf("claims outlived their leader: %v", view.Claims)
	}
	a.awaitEnd(errExpired)
	if !b.Live() {
		t.Error("b, as old as a, was not kept alive")
	}
}

func TestOnlyTheLeaderPublishesAndOnlyFromTheLatestAssignment(t *testing.T) {
	t.Parallel()
	client := etcdtest.Start(t).Client()
	a, b := join(t, client, prefix, "a"), join(t, client, prefix, "b")
	empty := a.await("both", func(v View) bool { return len(v.Members) == 2 })
	if b.Publish(t.Context(), empty, []string{"follower"}) == nil {
		t.Error("a follower published")
	}
	must(t, a.Publish(t.Context(), empty, []string{"first"}))
	must(t, a.Publish(t.Context(), empty, []string{"stale"}))
	first := a.await("an assignment", func(v View) bool { return v.Assignment != nil })
	must(t, a.Close())
	must(t, a.Publish(t.Context(), first, []string{"deposed"}))

	must(t, b.Announce(t.Context(), Profile{Name: "b", Leaving: true}))
	last := b.await("its own news", func(v View) bool { return v.Leader().Leaving })
	if !slices.Equal(last.Assignment, []string{"first"}) {
		t.Errorf("the assignment is %q", last.Assignment)
	}
}

func TestASessionEndsWhenEtcdForgetsIt(t *testing.T) {
	t.Parallel()
	server := etcdtest.Start(t)
	client := server.Client()

	deleted := join(t, client, prefix, "deleted")
	_, err := client.Delete(t.Context(), prefix, clientv3.WithPrefix())
	must(t, err)
	deleted.awaitEnd(errDeleted)

	// With no watch, only a renewal can find out.
	session, err := Open(t.Context(), client, prefix, ttl, Profile{Name: "revoked"})
	must(t, err)
	_, err = client.Revoke(t.Context(), session.lease)
	must(t, err)
	(&member{Session: session, t: t}).awaitEnd(errRevoked)
	must(t, session.Close())
}

func TestAViewPassesOverOtherInstallationsAndStrayKeys(t *testing.T) {
	t.Parallel()
	client := etcdtest.Start(t).Client()
	join(t, client, prefix+"2", "neighbour").claim(0)
	for key, value := range map[string]string{"members/leaseless": "{}", "owners/x": "y", "assignment": "not JSON", "future": ""} {
		_, err := client.Put(t.Context(), prefix+"/sharding/"+key, value)
		must(t, err)
	}
	a := join(t, client, prefix, "a")
	view := a.await("anything", func(View) bool { return true })
	if len(view.Members) != 1 || len(view.Claims) != 0 || view.Assignment != nil {
		t.Fatalf("got %+v", view)
	}
	must(t, a.Publish(t.Context(), view, []string{a.ID()}))
	a.await("the bad assignment replaced", func(v View) bool { return v.Assignment != nil })
}
