// Package schedule parses cron schedules, and finds the scheduled times that they name. It is pure, so every
// replica finds the same times whenever it asks.
//
// A scheduled time is a moment at which the zone's clocks show a time that the schedule matches. For example,
// "0 2 * * *" in Europe/Berlin names no moment on the day when the clocks jump from 02:00 to 03:00. On the day when
// they go back from 03:00 to 02:00, it names two.
package schedule
