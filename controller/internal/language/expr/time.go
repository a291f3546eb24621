package expr

import (
	"time"

	"github.com/expr-lang/expr/builtin"

	"oarlock.dev/oarlock/controller/internal/parse/timezone"
)

// localZone is the name of the machine's zone. Here it means UTC.
const localZone = "Local"

// zoneCost is for loading a zone's rules, and keeping them.
const zoneCost = 64 << 10

// timeFunctions replace those that read the clock or the machine's zone.
var timeFunctions = map[string]any{
	"now":      func(e *evaluation) time.Time { return e.Now },
	"timezone": (*evaluation).zone,
	"date":     (*evaluation).parseDate,

	"sprig.now":            func(e *evaluation) time.Time { return e.Now },
	"sprig.ago":            func(e *evaluation, t any) string { return e.Now.Sub(e.moment(t)).Round(time.Second).String() },
	"sprig.durationRound":  (*evaluation).roundDuration,
	"sprig.date":           func(e *evaluation, layout string, t any) string { return e.moment(t).UTC().Format(layout) },
	"sprig.dateInZone":     (*evaluation).formatIn,
	"sprig.date_in_zone":   (*evaluation).formatIn,
	"sprig.htmlDate":       func(e *evaluation, t any) string { return e.moment(t).UTC().Format(time.DateOnly) },
	"sprig.htmlDateInZone": func(e *evaluation, t any, zone string) (string, error) { return e.formatIn(time.DateOnly, t, zone) },
	"sprig.mustToDate":     parseInUTC,
	"sprig.toDate": func(layout, text string) time.Time {
		t, _ := parseInUTC(layout, text) // Sprig gives the zero time for bad text.
		return t
	},
}

func parseInUTC(layout, text string) (time.Time, error) {
	return time.ParseInLocation(layout, text, time.UTC)
}

func (e *evaluation) zone(name string) (*time.Location, error) {
	if name == localZone || name == "UTC" {
		return time.UTC, nil
	}
	if err := e.spend(zoneCost); err != nil {
		return nil, err
	}
	return timezone.Load(name)
}

// parseDate is expr's date(text), date(text, layout) and date(text, layout, zone).
func (e *evaluation) parseDate(text string, layoutAndZone ...string) (any, error) {
	args := []any{time.UTC, text}
	if len(layoutAndZone) > 0 {
		args = append(args, layoutAndZone[0])
	}
	if len(layoutAndZone) > 1 {
		zone, err := e.zone(layoutAndZone[1])
		if err != nil {
			return nil, err
		}
		args[0] = zone
	}
	return builtin.Builtins[builtin.Index["date"]].Func(args...)
}

// moment reads a time as Sprig does: whatever is neither a time nor Unix seconds, even a string, is now.
func (e *evaluation) moment(value any) time.Time {
	switch t := value.(type) {
	case time.Time:
		return t
	case int:
		return time.Unix(int64(t), 0)
	case int64:
		return time.Unix(t, 0)
	}
	return e.Now
}

// formatIn takes an unknown zone for UTC, as Sprig does.
func (e *evaluation) formatIn(layout string, t any, name string) (string, error) {
	zone, err := e.zone(name)
	if err != nil {
		zone = time.UTC
	}
	return e.moment(t).In(zone).Format(layout), e.spend(0)
}

func (e *evaluation) roundDuration(value any) (any, error) {
	if t, ok := value.(time.Time); ok {
		value = int64(e.Now.Sub(t))
	}
	return e.invoke("sprig.durationRound", sprigFunctions()["durationRound"], []any{value})
}
