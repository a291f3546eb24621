package schedule

import (
	"slices"
	"testing"
	"time"

	"github.com/robfig/cron/v3"
	"pgregory.net/rapid"
)

var origin = at("2026-01-01T00:00:07Z")

func at(text string) time.Time {
	t, err := time.Parse(time.RFC3339, text)
	if err != nil {
		panic(err)
	}
	return t
}

func parseSet(zoneName string, texts ...string) (set Set) {
	zone, err := time.LoadLocation(zoneName)
	for _, text := range texts {
		var s Schedule
		if err == nil {
			s, err = Parse(text, zone, origin)
		}
		set = append(set, s)
	}
	if err != nil {
		panic(err)
	}
	return set
}

func TestScheduledTimes(t *testing.T) {
	const losAngeles = "America/Los_Angeles"
	for name, c := range map[string]struct {
		set  Set
		from string
		want []string
	}{
		"a time that the clocks jump over": {parseSet(losAngeles, "30 2 * * *"), "2026-03-07T00:00:00-08:00",
			[]string{"2026-03-07T02:30:00-08:00", "2026-03-09T02:30:00-07:00"}},
		"the first minute after the jump": {parseSet(losAngeles, "0 3 * * *"), "2026-03-08T00:00:00-08:00",
			[]string{"2026-03-08T03:00:00-07:00", "2026-03-09T03:00:00-07:00"}},
		"a time that comes twice": {parseSet(losAngeles, "30 1 * * *"), "2026-11-01T00:00:00-07:00",
			[]string{"2026-11-01T01:30:00-07:00", "2026-11-01T01:30:00-08:00", "2026-11-02T01:30:00-08:00"}},
		"the day after a short one": {parseSet(losAngeles, "0 0 * * mon"), "2026-03-07T00:00:00-08:00",
			[]string{"2026-03-09T00:00:00-07:00"}},
		"a change by half an hour": {parseSet("Australia/Lord_Howe", "45 2 * * *"), "2026-10-04T00:00:00+10:30",
			[]string{"2026-10-04T02:45:00+11:00"}},
		"a change off the hour": {parseSet("Pacific/Chatham", "50 3 * * *"), "2026-09-27T00:00:00+12:45",
			[]string{"2026-09-27T03:50:00+13:45"}},
		"a day with no midnight": {parseSet("America/Santiago", "@daily"), "2026-09-05T00:00:00-04:00",
			[]string{"2026-09-07T00:00:00-03:00"}},
		"the end of a leap year": {parseSet(losAngeles, "@yearly"), "2040-12-30T00:00:00Z", []string{"2041-01-01T00:00:00-08:00"}},
		"schedules that meet": {parseSet("UTC", "*/3 * * * *", "*/2 * * * *"), "2026-05-01T00:03:59Z",
			[]string{"2026-05-01T00:04:00Z", "2026-05-01T00:06:00Z", "2026-05-01T00:08:00Z"}},
		"a zone of its own": {parseSet("UTC", "CRON_TZ=Asia/Kolkata 0 9 * * *"), "2026-05-01T00:00:00Z", []string{"2026-05-01T03:30:00Z"}},
		"an interval": {parseSet("UTC", "@every 90s"), "2025-01-01T00:00:00Z",
			[]string{"2026-01-01T00:01:37Z", "2026-01-01T00:03:07Z"}},
		"a rare date": {parseSet("UTC", "0 0 29 2 *"), "2096-03-01T00:00:00Z", []string{"2104-02-29T00:00:00Z"}},
		"no date":     {parseSet("UTC", "0 0 30 2 *"), "2026-01-01T00:00:00Z", []string{"0001-01-01T00:00:00Z"}},
	} {
		next := at(c.from)
		for _, want := range c.want {
			if next = c.set.Next(next); !next.Equal(at(want)) {
				t.Errorf("%s: got %s, want %s", name, next, want)
			}
		}
	}
}

// The library's own search is what Argo runs on.
func TestTheTimesAreArgosAndLatestIsTheLast(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		field := func(choices ...string) string { return rapid.SampledFrom(choices).Draw(t, "field") + " " }
		text := field("*", "0", "*/17", "5-7") + field("*", "1", "2", "*/5") + field("*", "?", "1,8", "*/2") + field("*", "mar,nov") +
			field("*", "sun", "1-5")
		zone := rapid.SampledFrom([]string{"UTC", "America/New_York", "Europe/Berlin", "Asia/Kathmandu"}).Draw(t, "zone")
		argo, err := cron.ParseStandard("CRON_TZ=" + zone + " " + text)
		if err != nil {
			t.Fatal(err)
		}
		set, from := parseSet(zone, text), origin.Add(time.Duration(rapid.Int64Range(0, 400*86400).Draw(t, "from"))*time.Second)
		times := []time.Time{from}
		for i := range 20 {
			if times = append(times, set.Next(times[i])); !times[i+1].Equal(argo.Next(times[i])) {
				t.Fatalf("after %s: got %s, want %s", times[i], times[i+1], argo.Next(times[i]))
			}
		}
		got := []time.Time{set.Latest(from, times[20]), set.Latest(from, times[20].Add(-time.Millisecond)),
			set.Latest(from, times[1].Add(-time.Second))}
		if want := []time.Time{times[20], times[19], {}}; !slices.EqualFunc(got, want, time.Time.Equal) {
			t.Fatalf("the latest times are %s, want %s", got, want)
		}
	})
}

func FuzzParse(f *testing.F) {
	for _, seed := range []string{"* * * * *", "@every 1ns", "@every -1h", "TZ=UTC", "CRON_TZ=UTC TZ=UTC", "", ", * * * *", "*/0 * * * *"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		if s, err := Parse(text, time.UTC, origin); err == nil {
			if next := s.next(origin); !next.IsZero() && !next.After(origin) {
				t.Errorf("%q goes back to %s", text, next)
			}
		}
	})
}
