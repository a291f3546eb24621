package linearizability

import (
	"math"
	"path/filepath"
	"testing"
	"time"
)

func TestAClockBracketsEachRevision(t *testing.T) {
	var c Clock
	c.Read(3, Span{10, 12})
	c.Read(3, Span{20, 22})
	c.Read(6, Span{30, 32})
	for revisions, want := range map[[2]int64]Span{
		{2, 3}: {0, 12},
		{3, 4}: {0, 32},
		{4, 6}: {20, 32},
		{7, 7}: {30, math.MaxInt64},
	} {
		if got := c.Between(revisions[0], revisions[1]); got != want {
			t.Errorf("revisions %v lie in %v, want %v", revisions, got, want)
		}
	}
}

func TestOwnership(t *testing.T) {
	handOver := func(o *Ownership) {
		o.Released("a", Span{50, 51})
		o.Claimed("b", Span{52, 53})
		o.Took("b", 2, Span{3, 55})
	}
	wipe := func(o *Ownership) {
		o.Wiped(Span{50, 70})
		o.Claimed("b", Span{52, 53})
		o.Took("b", 2, Span{3, 55})
	}
	// Before each, replica a has claimed the shard, taken epoch 1 and written under it.
	for name, test := range map[string]struct {
		then  func(*Ownership)
		legal bool
	}{
		"a hand-over":                  {func(o *Ownership) { handOver(o); o.Wrote(2, Span{20, 60}) }, true},
		"a write that lands late":      {func(o *Ownership) { handOver(o); o.Wrote(1, Span{20, 90}) }, true},
		"a write just after a wipe":    {func(o *Ownership) { wipe(o); o.Wrote(1, Span{60, 61}) }, true},
		"an epoch just after a wipe":   {func(o *Ownership) { wipe(o); o.Took("a", 3, Span{60, 61}); o.Wrote(2, Span{80, 81}) }, true},
		"a write decided when deposed": {func(o *Ownership) { handOver(o); o.Wrote(1, Span{60, 61}); o.Wrote(1, Span{20, 90}) }, false},
		"a write long after a wipe":    {func(o *Ownership) { wipe(o); o.Wrote(1, Span{80, 81}) }, false},
		"a write before its epoch":     {func(o *Ownership) { handOver(o); o.Wrote(2, Span{30, 31}); o.Wrote(2, Span{60, 61}) }, false},
		"a write with no stamp":        {func(o *Ownership) { o.Wrote(0, Span{30, 31}) }, false},
		"two claims":                   {func(o *Ownership) { o.Claimed("b", Span{30, 31}) }, false},
		"another's release":            {func(o *Ownership) { o.Released("b", Span{30, 31}) }, false},
		"an epoch with no claim":       {func(o *Ownership) { o.Took("b", 2, Span{30, 31}) }, false},
		"an epoch that is no higher":   {func(o *Ownership) { handOver(o); o.Took("b", 2, Span{60, 61}) }, false},
		"an old epoch under a new claim": {func(o *Ownership) {
			o.Released("a", Span{30, 31})
			o.Claimed("a", Span{32, 33})
			o.Wrote(1, Span{40, 41})
		}, false},
	} {
		var o Ownership
		o.Claimed("a", Span{1, 2})
		o.Took("a", 1, Span{0, 4})
		o.Wrote(1, Span{10, 11})
		test.then(&o)
		if err := o.Check(filepath.Join(t.TempDir(), "history.html")); (err == nil) != test.legal {
			t.Errorf("%s: want legal to be %t, got %v", name, test.legal, err)
		}
	}
}

func TestPermits(t *testing.T) {
	at := func(moment time.Duration) Span { return Span{moment, moment + 1} }
	// Before each, a has the one permit, and its step runs from 10 until 50.
	for name, test := range map[string]struct {
		then  func(*Permits)
		legal bool
	}{
		"one after the other":           {func(p *Permits) { p.Freed("a", at(60)); p.Granted("b", at(70)); p.Entered("b", at(80)) }, true},
		"a release at an unknown time":  {func(p *Permits) { p.Freed("a", Span{20, 60}); p.Granted("b", Span{20, 60}) }, true},
		"a permit that is restored":     {func(p *Permits) { p.Wiped(at(20)); p.Granted("a", at(30)); p.Freed("a", at(60)) }, true},
		"a holder that ends forgotten":  {func(p *Permits) { p.Wiped(at(20)); p.Granted("b", at(60)) }, true},
		"a start just after a wipe":     {func(p *Permits) { p.Wiped(at(5)) }, true},
		"a grant too many":              {func(p *Permits) { p.Granted("b", at(60)) }, false},
		"a grant before the release":    {func(p *Permits) { p.Granted("b", Span{60, 70}); p.Freed("a", Span{60, 70}) }, false},
		"a release while the step runs": {func(p *Permits) { p.Freed("a", at(20)) }, false},
		"a grant over a forgotten step": {func(p *Permits) { p.Wiped(at(20)); p.Granted("b", at(30)) }, false},
		"a grant that a start undoes":   {func(p *Permits) { p.Wiped(at(5)); p.Granted("b", at(7)) }, false},
		"a step with no permit":         {func(p *Permits) { p.Freed("a", at(60)); p.Entered("b", at(70)) }, false},
	} {
		p := Permits{Limit: 1}
		p.Granted("a", at(1))
		p.Entered("a", at(10))
		p.Left("a", at(50))
		test.then(&p)
		if err := p.Check(filepath.Join(t.TempDir(), "history.html")); (err == nil) != test.legal {
			t.Errorf("%s: want legal to be %t, got %v", name, test.legal, err)
		}
	}
}
