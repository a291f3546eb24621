package schedule

import (
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/robfig/cron/v3"

	"oarlock.dev/oarlock/controller/internal/parse/timezone"
)

// horizon bounds every search. The rarest date, 29 February, can be eight years away.
const horizon = 9 * 366 * 24 * time.Hour

// maxLength is room for every minute, hour and day to be listed. All of a CronWorkflow's schedules go into one annotation.
const maxLength = 1000

// Schedule is one entry of a CronWorkflow's schedules.
type Schedule interface {
	// next returns the first scheduled time after t, or the zero time.
	next(t time.Time) time.Time
}

// Parse reads five fields, or a descriptor such as @daily or @every 90s. A prefix of
// CRON_TZ= or TZ= overrides zone. The intervals of @every count from origin.
func Parse(text string, zone *time.Location, origin time.Time) (Schedule, error) {
	if len(text) > maxLength {
		return nil, fmt.Errorf("it has %d characters, and the limit is %d", len(text), maxLength)
	}
	if name, rest, ok := CutZone(text); ok {
		var err error
		if zone, err = timezone.Load(name); err != nil {
			return nil, err
		}
		text = rest
	}
	if _, _, again := CutZone(text); again {
		return nil, errors.New("it names two time zones")
	}
	parsed, err := cron.ParseStandard(text)
	switch s := parsed.(type) {
	case *cron.SpecSchedule:
		return calendar{s, zone}, nil
	case cron.ConstantDelaySchedule:
		return interval{origin.Truncate(time.Second), s.Delay}, nil
	}
	return nil, err
}

// CutZone takes the prefix that names a time zone off a schedule, if it has one.
func CutZone(text string) (zone, rest string, found bool) {
	if text, found = strings.CutPrefix(strings.TrimPrefix(text, "CRON_"), "TZ="); found {
		zone, rest, _ = strings.Cut(text, " ")
	}
	return zone, strings.TrimSpace(rest), found
}

// Set is several schedules. A moment that more than one of them names is one scheduled time.
type Set []Schedule

// Next returns the first scheduled time after t, or the zero time if there is none.
func (set Set) Next(t time.Time) (first time.Time) {
	for _, s := range set {
		if at := s.next(t); !at.IsZero() && (first.IsZero() || at.Before(first)) {
			first = at
		}
	}
	return first
}

// Latest returns the last scheduled time that is after from and not after to, or the zero time.
// It is a binary search, so a long outage costs little however many times lie in it.
func (set Set) Latest(from, to time.Time) (last time.Time) {
	// last is the latest time found so far, and none lies after high.
	for low, high := from.Unix(), to.Unix(); low < high; {
		middle := low + (high-low)/2
		if at := set.Next(time.Unix(middle, 0).UTC()); !at.IsZero() && at.Unix() <= high {
			last, low = at, at.Unix()
		} else {
			high = middle
		}
	}
	return last
}

// interval is an @every schedule.
type interval struct {
	origin time.Time
	length time.Duration
}

func (i interval) next(t time.Time) time.Time {
	return i.origin.Add(max(t.Sub(i.origin), 0).Truncate(i.length)).Add(i.length).UTC()
}

// calendar holds a bit for each minute, hour, day, month and weekday that matches.
type calendar struct {
	*cron.SpecSchedule
	zone *time.Location
}

// star is the bit by which the parser marks a field written as * or ?.
const star = 1 << 63

const shortestMonth = 28

// next steps forward through real time, past each month, day, hour or minute that does not match. It never builds a time
// from a date, which a change of the clocks makes ambiguous, and it stops at each such change to look at the clock again.
func (c calendar) next(after time.Time) time.Time {
	for t := after.Truncate(time.Minute).Add(time.Minute).In(c.zone); t.Sub(after) < horizon; {
		hour, minute, _ := t.Clock()
		var minutes int
		switch {
		case c.Month>>t.Month()&1 == 0 && t.Day() < shortestMonth:
			minutes = ((shortestMonth-t.Day())*24-hour)*60 - minute
		case !c.hasDay(t):
			minutes = (24-hour)*60 - minute
		case c.Hour>>hour&1 == 0:
			minutes = 60 - minute
		case c.Minute>>minute&1 == 0:
			minutes = 1
		default:
			return t.UTC()
		}
		step := t.Add(time.Duration(minutes) * time.Minute)
		if _, change := t.ZoneBounds(); change.After(t) && change.Before(step) {
			step = change
		}
		t = step
	}
	return time.Time{}
}

// hasDay follows cron's rule: where both the day and the weekday are narrowed, either will do.
func (c calendar) hasDay(t time.Time) bool {
	_, month, day := t.Date()
	onDay, onWeekday := c.Dom>>day&1 == 1, c.Dow>>t.Weekday()&1 == 1
	return c.Month>>month&1 == 1 && (onDay && onWeekday || (c.Dom|c.Dow)&star == 0 && (onDay || onWeekday))
}
