package sqlstore

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync/atomic"
	"testing"

	"golang.org/x/sync/errgroup"

	"oarlock.dev/oarlock/controller/internal/config"
	"oarlock.dev/oarlock/controller/internal/locks"
	"oarlock.dev/oarlock/controller/internal/locks/permit"
	"oarlock.dev/oarlock/internal/dbtest"
)

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func settings(t *testing.T, text string) *config.Synchronization {
	cfg, _, err := config.Parse(map[string]string{"synchronization": text}, config.Settings{})
	check(t, err)
	return cfg.Synchronization
}

// noon is a Unix time.
const noon = 1_777_636_800

func confirmed() error { return nil }

func insert(lock permit.Lock, key string) locks.Change {
	return locks.Change{AddIfRoom: []locks.Row{{Lock: lock, Key: key, Held: true}}}
}

func TestOnRealServers(t *testing.T) {
	for kind, start := range map[string]func(testing.TB) *dbtest.Server{
		"postgresql": dbtest.PostgreSQL, "mysql": dbtest.MySQL, "mariadb": dbtest.MariaDB,
	} {
		t.Run(kind, func(t *testing.T) {
			t.Parallel()
			onServer(t, start(t))
		})
	}
}

func onServer(t *testing.T, server *dbtest.Server) {
	db := server.Create("locks")
	schema := map[string]string{"postgresql": "public", "mysql": "locks"}[server.Kind]
	var all []*Tables
	var setUp errgroup.Group
	for i := range 4 {
		tables, err := Open(settings(t, fmt.Sprintf("{controllerName: c%d, stateTableName: %s.state, %s}", i, schema,
			server.Settings("locks", "login"))), dbtest.Login{})
		check(t, err)
		t.Cleanup(tables.Close)
		setUp.Go(func() error { return tables.Heartbeat(t.Context()) })
		all = append(all, tables)
	}
	check(t, setUp.Wait())
	_, err := db.Exec("insert into sync_limit values ('ns/three', 3), ('ns/null', null)")
	check(t, err)

	t.Run("installations race for a limit", func(t *testing.T) { raceForThree(t, all) })
	t.Run("a change that is not confirmed is undone", func(t *testing.T) { unconfirmedChange(t, all[0], all[1]) })
	t.Run("waiters count while their controller lives", func(t *testing.T) {
		mutex, change := permit.NewLock("ns", permit.DatabaseMutex, "queue"), locks.Change{}
		for i, rank := range []permit.Rank{{Priority: 1, Created: noon + 1}, {Created: noon - 1}, {Created: noon}, {Priority: -1}} {
			change.Add = append(change.Add, locks.Row{Lock: mutex, Key: fmt.Sprint(i), Priority: rank.Priority, Created: rank.Created})
		}
		check(t, all[0].Write(t.Context(), change, confirmed))
		expectAhead := func(tables *Tables, want int) {
			t.Helper()
			if supply, err := tables.Supply(t.Context(), mutex, permit.Rank{Created: noon}); err != nil || supply.Ahead != want {
				t.Errorf("got %+v, %v, want %d ahead", supply, err, want)
			}
		}
		expectAhead(all[0], 0)
		expectAhead(all[1], 2)
		_, err := db.Exec("update sync_controller set time = time - interval '601' second")
		check(t, err)
		expectAhead(all[1], 0)
	})
	t.Run("what the supply offers can be inserted, in any case of letters", func(t *testing.T) {
		check(t, all[0].Write(t.Context(), insert(permit.NewLock("ns", permit.DatabaseMutex, "case"), "ns/lower"), confirmed))
		upper := permit.NewLock("ns", permit.DatabaseMutex, "CASE")
		supply, err := all[0].Supply(t.Context(), upper, permit.Rank{})
		check(t, err)
		if err := all[0].Write(t.Context(), insert(upper, "ns/upper"), confirmed); (err == nil) != (len(supply.Holders) == 0) {
			t.Errorf("with the holders %q, an insert gives %v", supply.Holders, err)
		}
	})
	t.Run("a frozen replica loses its insert", func(t *testing.T) { frozenInsert(t, all[0], all[1]) })
	t.Run("faults", func(t *testing.T) {
		for name, fault := range map[string]bool{"none": true, "nul\x00": true, strings.Repeat("é", 250): true, "null": false} {
			supply, err := all[0].Supply(t.Context(), permit.NewLock("ns", permit.DatabaseSemaphore, name), permit.Rank{})
			if _, is := errors.AsType[locks.PermanentError](err); is != fault || !fault && err != nil || supply.Limit != 0 {
				t.Errorf("%q gives %+v, %v", name, supply, err)
			}
		}
	})
}

func frozenInsert(t *testing.T, frozen, other *Tables) {
	mutex := permit.NewLock("ns", permit.DatabaseMutex, "frozen")
	err := frozen.Write(t.Context(), insert(mutex, "ns/w"), func() error {
		// MySQL has this wait until the server has ended the frozen transaction.
		check(t, other.Write(t.Context(), insert(mutex, "ns/w"), confirmed))
		return nil
	})
	if err == nil {
		t.Error("both hold the mutex")
	}
	if supply, err := frozen.Supply(t.Context(), mutex, permit.Rank{}); err != nil || !slices.Equal(supply.Holders, []string{"ns/w@c1"}) {
		t.Errorf("afterwards the supply is %+v, %v", supply, err)
	}
}

func raceForThree(t *testing.T, all []*Tables) {
	three := permit.NewLock("ns", permit.DatabaseSemaphore, "three")
	// A race may leave every insert of a round undone, and the last few go one at a time.
	var granted atomic.Int32
	try := func(ctx context.Context, i int) error {
		err := all[i%len(all)].Write(ctx, insert(three, fmt.Sprint("ns/w", i)), confirmed)
		if err == nil {
			granted.Add(1)
		} else if errors.Is(err, locks.ErrBehind) {
			return nil
		}
		return err
	}
	var inserts errgroup.Group
	for i := range 16 {
		inserts.Go(func() error { return try(t.Context(), i) })
	}
	check(t, inserts.Wait())
	for i := range 4 {
		check(t, try(t.Context(), 100+i))
	}
	if granted.Load() != 3 {
		t.Errorf("%d inserts were granted, want 3", granted.Load())
	}
}

func unconfirmedChange(t *testing.T, ours, theirs *Tables) {
	mutex := permit.NewLock("ns", permit.DatabaseMutex, "a/'b")
	held, deposed := insert(mutex, "ns/w"), errors.New("deposed")
	expectHolders := func(want ...string) {
		t.Helper()
		if supply, err := theirs.Supply(t.Context(), mutex, permit.Rank{}); err != nil || !slices.Equal(supply.Holders, want) {
			t.Errorf("got %+v, %v, want the holders %q", supply, err, want)
		}
	}
	for _, step := range []struct {
		change  locks.Change
		refusal error
		holders []string
	}{
		{held, deposed, nil},
		{held, nil, []string{"ns/w@c0"}},
		{held, nil, []string{"ns/w@c0"}},
		{locks.Change{Add: []locks.Row{{Lock: mutex, Key: "ns/w"}}}, nil, []string{"ns/w@c0"}},
		{locks.Change{Remove: held.AddIfRoom}, deposed, []string{"ns/w@c0"}},
	} {
		if err := ours.Write(t.Context(), step.change, func() error { return step.refusal }); !errors.Is(err, step.refusal) {
			t.Fatalf("%+v gives %v", step.change, err)
		}
		expectHolders(step.holders...)
	}
	if rows, err := ours.Rows(t.Context()); err != nil || !slices.Contains(rows, held.AddIfRoom[0]) {
		t.Errorf("its rows are %+v, %v", rows, err)
	}
	if err := theirs.Write(t.Context(), held, confirmed); !errors.Is(err, locks.ErrBehind) {
		t.Errorf("another installation's workflow of the same name got %v", err)
	}
	check(t, ours.Write(t.Context(), locks.Change{Remove: held.AddIfRoom}, confirmed))
	expectHolders()
}

func TestSettingsThatCannotBeUsedArePermanentErrors(t *testing.T) {
	for text, want := range map[string]string{
		"":                                      "need synchronization.postgresql",
		"semaphoreLimitCacheSeconds: 60":        "need synchronization.postgresql",
		"mysql: {host: h}":                      "passwordSecret",
		"postgresql: {host: h, database: argo}": "passwordSecret",
	} {
		_, err := Open(settings(t, text), dbtest.Login{})
		if fault, _ := errors.AsType[locks.PermanentError](err); !strings.Contains(string(fault), want) {
			t.Errorf("%q gives %v", text, err)
		}
	}
	for text, want := range map[string]string{
		"{postgresql: {}, lockTableName: 'a; b'}": "lockTableName is", "{postgresql: {}, pollSeconds: -1}": "negative",
		"pollSecs: 1": "pollSecs",
	} {
		if _, _, err := config.Parse(map[string]string{"synchronization": text}, config.Settings{}); err == nil ||
			!strings.Contains(err.Error(), want) {
			t.Errorf("%q gives %v", text, err)
		}
	}
}
