// Package breakdown works out where a run's time went: which node lies in which, the critical path, the longest waits, and
// which rows to show when there are too many. `oarlock timeline`, its page and `oarlock diff` are all drawn from it.
//
// It does no I/O and reads no clock. It takes any status that a client could have written, at a cost close to linear in its
// size. Names, messages and causes pass through unchanged, so whoever shows them must clean them.
package breakdown
