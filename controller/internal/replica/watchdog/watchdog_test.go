package watchdog

import (
	"context"
	"runtime"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"oarlock.dev/oarlock/controller/internal/store"
)

// fixedMeter gives a reconcile one part in so many of each tick.
type fixedMeter int

func (fixedMeter) reset()                                   {}
func (m fixedMeter) share(tick time.Duration) time.Duration { return tick / time.Duration(m) }

func metered(parts int) *Watchdog {
	w := New(0)
	w.meter = fixedMeter(parts)
	return w
}

func named(name string) Subject { return Subject{Queue: "test", Key: store.Key{Name: name}} }

// ignoring is a reconcile that takes so long, whatever becomes of its context.
func ignoring(d time.Duration) func(context.Context) time.Time {
	return func(context.Context) time.Time { time.Sleep(d); return time.Time{} }
}

func restarts(w *Watchdog) bool {
	synctest.Wait()
	select {
	case <-w.Restart():
		return true
	default:
		return false
	}
}

func TestWhichReconcilesHaveHung(t *testing.T) {
	for name, scenario := range map[string]struct {
		parts     int
		task      func(context.Context)
		hung      bool
		cancelled bool
		takes     time.Duration
	}{
		"one that ignores its context": {1, func(context.Context) { time.Sleep(time.Hour) }, true, true, 35 * time.Second},
		"one that heeds it":            {1, func(ctx context.Context) { <-ctx.Done() }, false, true, 30 * time.Second},
		"one that waits for the API server": {1, func(ctx context.Context) {
			defer Request(ctx)()
			time.Sleep(time.Hour)
		}, false, false, time.Hour},
		"one that computes between requests": {1, func(ctx context.Context) {
			for range 10 {
				time.Sleep(20 * time.Second)
				Request(ctx)()
			}
		}, false, false, 200 * time.Second},
		"one that goes on making requests once it is cancelled": {1, func(ctx context.Context) {
			<-ctx.Done()
			for range 100 {
				time.Sleep(time.Second / 2)
				Request(ctx)()
			}
		}, true, true, 35 * time.Second},
		"one that gets a tenth of a core": {10, func(context.Context) { time.Sleep(250 * time.Second) }, false, false, 250 * time.Second},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				var cancelled atomic.Bool
				start := time.Now()
				_, hang := metered(scenario.parts).Run(t.Context(), named("a"), func(ctx context.Context) time.Time {
					defer context.AfterFunc(ctx, func() { cancelled.Store(true) })()
					scenario.task(ctx)
					time.Sleep(time.Nanosecond)
					return time.Time{}
				})
				took := time.Since(start).Truncate(time.Second)
				if (hang != nil) != scenario.hung || cancelled.Load() != scenario.cancelled || took != scenario.takes {
					t.Errorf("after %v: hung %t, cancelled %t", took, hang != nil, cancelled.Load())
				}
				time.Sleep(2 * time.Hour)
			})
		})
	}
}

func TestOnlyAReconcileThatOutlastsItsTermPutsOffTheNext(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		w, tasks := metered(1), 0
		count := func(context.Context) time.Time { tasks++; return time.Time{} }
		term, end := context.WithCancel(t.Context())
		go w.Run(term, named("a"), ignoring(time.Minute))
		synctest.Wait()
		if w.Run(t.Context(), named("a"), count); tasks != 1 {
			t.Error("a task waited for another shard's")
		}
		end()
		if next, _ := w.Run(t.Context(), named("a"), count); tasks != 1 || !next.After(time.Now()) {
			t.Errorf("beside a task that may yet return: %d tasks, the next at %v", tasks, next)
		}
		time.Sleep(40 * time.Second)
		if w.Run(t.Context(), named("a"), count); tasks != 2 || w.Hung(named("a")) != 1 || w.Hung(named("b")) != 0 {
			t.Errorf("once it has hung: %d tasks, %d hung", tasks, w.Hung(named("a")))
		}
		time.Sleep(time.Hour)
		if w.Hung(named("a")) != 0 || restarts(w) || w.ticking {
			t.Errorf("once it has returned: %d hung, restart %t, ticking %t", w.Hung(named("a")), restarts(w), w.ticking)
		}
	})
}

func TestHungReconcilesBringARestart(t *testing.T) {
	for count, after := range map[int]time.Duration{1: 155 * time.Second, maxHung - 1: 155 * time.Second, maxHung: 40 * time.Second} {
		synctest.Test(t, func(t *testing.T) {
			w := metered(1)
			for i := range count {
				go w.Run(t.Context(), named(strconv.Itoa(i)), ignoring(time.Hour))
			}
			time.Sleep(after - time.Second)
			early := restarts(w)
			if time.Sleep(time.Second); early || !restarts(w) {
				t.Errorf("%d hung tasks did not bring a restart after %v", count, after)
			}
			time.Sleep(time.Hour)
		})
	}
}

func spinUntil(stop *atomic.Bool) {
	for !stop.Load() {
		runtime.Gosched()
	}
}

func TestASpinningPassIsFoundWithItsStack(t *testing.T) {
	var stop atomic.Bool
	defer stop.Store(true)
	_, hang := New(60*time.Millisecond).Run(t.Context(), named("a"), func(context.Context) time.Time {
		var group sync.WaitGroup
		group.Go(func() { spinUntil(&stop) })
		group.Wait()
		return time.Time{}
	})
	if hang.Bystander || !strings.Contains(hang.Stack, "spinUntil") || strings.Contains(hang.Stack, "testing.tRunner") {
		t.Errorf("got %+v", hang)
	}
}

func TestAReconcileBehindAMutexIsNotBlamed(t *testing.T) {
	var shared sync.Mutex
	shared.Lock()
	defer shared.Unlock()
	w := New(60 * time.Millisecond)
	_, hang := w.Run(t.Context(), named("a"), func(context.Context) time.Time {
		shared.Lock()
		defer shared.Unlock()
		return time.Time{}
	})
	if !hang.Bystander || w.Hung(named("a")) != 0 {
		t.Fatalf("got %+v", hang)
	}
	<-w.Restart()
}

func TestAStarvedReconcileIsChargedOnlyItsShare(t *testing.T) {
	for name, c := range map[string]struct {
		used    time.Duration
		wanting int
		want    time.Duration
	}{
		"blocked in an idle process": {0, 0, time.Second},
		"alone on several cores":     {2 * time.Second, 1, time.Second},
		"throttled":                  {50 * time.Millisecond, 1, 50 * time.Millisecond},
		"one of many":                {2 * time.Second, 40, 50 * time.Millisecond},
	} {
		if got := fairShare(time.Second, c.used, c.wanting); got != c.want {
			t.Errorf("%s: charged %v, want %v", name, got, c.want)
		}
	}
}
