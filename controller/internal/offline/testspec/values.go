package testspec

import (
	"bytes"
	"encoding/json"
	"errors"
	"strconv"
	"strings"
	"time"
)

// Text is a string. Any other value stands for its JSON, so a list needs no quotes.
type Text string

// UnmarshalJSON implements json.Unmarshaler.
func (t *Text) UnmarshalJSON(data []byte) error {
	if json.Unmarshal(data, (*string)(t)) == nil {
		return nil
	}
	var compact bytes.Buffer
	err := json.Compact(&compact, data)
	*t = Text(compact.String())
	return err
}

// Duration is a number of seconds, or text such as 90s, 1h30m or 7d.
type Duration time.Duration

// maxDuration keeps sums of durations far from overflowing.
const maxDuration = 3650 * 24 * time.Hour

var errDuration = errors.New("expected a duration such as 90s, 1h30m or 7d, from zero to ten years")

// UnmarshalJSON implements json.Unmarshaler.
func (d *Duration) UnmarshalJSON(data []byte) error {
	var text Text
	if err := text.UnmarshalJSON(data); err != nil || string(data) == "null" {
		return err
	}
	parsed, err := time.ParseDuration(string(text))
	unit := time.Second
	count, inDays := strings.CutSuffix(string(text), "d")
	if inDays {
		unit = 24 * time.Hour
	}
	if n, notWhole := strconv.ParseInt(count, 10, 64); notWhole == nil && n >= 0 && n <= int64(maxDuration/unit) {
		parsed, err = time.Duration(n)*unit, nil
	}
	if err != nil || parsed < 0 || parsed > maxDuration {
		return errDuration
	}
	*d = Duration(parsed)
	return nil
}

// MarshalJSON implements json.Marshaler.
func (d Duration) MarshalJSON() ([]byte, error) { return json.Marshal(time.Duration(d).String()) }

// Time is a moment with its offset from UTC, as in 2030-03-31T03:00:00+02:00.
type Time struct{ time.Time }

// UnmarshalJSON implements json.Unmarshaler.
func (t *Time) UnmarshalJSON(data []byte) error {
	var text string
	_ = json.Unmarshal(data, &text) // Another type leaves it empty.
	// YAML's own timestamps may have a space for the T, and date(1) leaves the colon out of the offset.
	for _, layout := range []string{time.RFC3339, "2006-01-02T15:04:05Z0700"} {
		if parsed, err := time.Parse(layout, strings.Replace(text, " ", "T", 1)); err == nil && parsed.Year() >= 1971 && parsed.Year() <= 2200 {
			t.Time = parsed
			return nil
		}
	}
	return errors.New("expected a time such as 2030-03-31T03:00:00+02:00, from 1971 to 2200")
}
