//go:build linux

package chaos

import (
	"cmp"
	"context"
	"flag"
	"log"
	"math/rand/v2"
	"os"
	"os/signal"
	"testing"
	"time"

	"golang.org/x/sync/errgroup"

	"oarlock.dev/oarlock/deploy/local"
	"oarlock.dev/oarlock/test/internal/rig"
)

var (
	rounds    = flag.Int("rounds", 0, "how many rounds to run; with none, the test is skipped")
	workflows = flag.Int("workflows", 200, "the fewest workflows in all rounds together")
	rate      = flag.Float64("rate", 4, "workflows submitted a second")
	longOdds  = flag.Float64("long-faults", 0, "the share of faults that may last for "+longHold.String())
	restTime  = flag.Duration("rest", 0, "how long each lane waits between its faults")
	seed      = flag.Uint64("seed", 0, "fixes the order and length of the faults; random if zero")
)

func TestMain(m *testing.M) {
	if os.Args[0] == memberProcessName {
		log.Fatal(runMember(os.Args[1], os.Args[2], os.Args[3:]))
	}
	local.Init()
	m.Run()
}

func TestChaos(t *testing.T) {
	if *rounds == 0 {
		t.Skip("run `make chaos` or `make chaos-short`")
	}
	if os.Geteuid() != 0 {
		t.Fatal("making network namespaces needs root")
	}
	seed := cmp.Or(*seed, rand.Uint64())
	t.Log("Seed", seed)

	b := newBed(t)
	load, began := b.newLoad(), time.Now()
	soak, err := b.newSoak()
	rig.Check(t, err)
	lanes := []*lane{{faults: outages}, {faults: hindrances}}
	for i, l := range lanes {
		l.bed, l.load, l.longOdds, l.rest, l.random = b, load, *longOdds, *restTime, rand.New(rand.NewPCG(seed, uint64(i)))
	}

	// An interrupt makes the present round the last, so that what has run is still judged.
	goingOn, stop := signal.NotifyContext(context.Background(), os.Interrupt)
	defer stop()
	context.AfterFunc(goingOn, stop)
	play := func(round int) error {
		enough := func() bool {
			submitted, _ := load.count()
			return submitted >= *workflows*round / *rounds || goingOn.Err() != nil
		}
		if err := storm(b, load, lanes, enough); err != nil {
			return err
		}
		if err := load.drain(); err != nil {
			return err
		}
		// A broken promise fails the run, and the rounds after it may show more.
		summary, err := load.check()
		if err != nil {
			t.Error(err)
		}
		t.Logf("After round %d, %s and %d faults: %s", round, time.Since(began).Round(time.Second), lanes[0].struck+lanes[1].struck, summary)
		if err := b.awaitBalance(); err != nil {
			return err
		}
		soak.check(round)
		return nil
	}
	for round := 1; round <= *rounds && goingOn.Err() == nil; round++ {
		if err := play(round); err != nil {
			b.describeReplicas()
			t.Fatal(err)
		}
	}

	// The claims are finished last, so that their record covers every epoch and commit.
	rig.Check(t, b.objects.finish())
	b.awaitNoTickets()
	rig.Check(t, b.etcd.current().finish())
	b.checkOwnership()
	b.checkPermits(load)
	rig.Check(t, context.Cause(b.ctx))
}

// storm injects faults under load, until every kind has been injected and there have been enough in all.
func storm(b *bed, load *load, lanes []*lane, enough func() bool) error {
	letGo, err := load.span()
	if err != nil {
		return err
	}
	// The first error ends all the rest.
	run := func(group *errgroup.Group, work func() error) {
		group.Go(func() error {
			if err := work(); err != nil {
				b.fail(err)
			}
			return context.Cause(b.ctx)
		})
	}
	streaming, stopStream := context.WithCancel(b.ctx)
	var stream, faults errgroup.Group
	for range clients {
		run(&stream, func() error { return load.stream(streaming, time.Duration(clients*float64(time.Second) / *rate)) })
	}
	for _, l := range lanes {
		run(&faults, func() error { return l.run(enough) })
	}
	err = faults.Wait()
	stopStream()
	return cmp.Or(err, stream.Wait(), letGo())
}
