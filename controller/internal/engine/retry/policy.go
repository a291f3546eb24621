// Package retry decides whether a failed attempt is followed by another, and when. It changes nothing.
//
// With "limit: 2" and "backoff: {duration: 10s, factor: 2}", [Policy.Judge] rules that attempt 1 starts 10 seconds after
// attempt 0 has failed, that attempt 2 starts 20 seconds after attempt 1, and that attempt 2 is final.
package retry

import (
	"errors"
	"fmt"
	"math"
	"strconv"
	"time"

	"k8s.io/apimachinery/pkg/util/intstr"

	"oarlock.dev/oarlock/controller/api"
	"oarlock.dev/oarlock/controller/internal/engine/flow"
	"oarlock.dev/oarlock/controller/internal/engine/interrupt"
	"oarlock.dev/oarlock/controller/internal/language/spec"
	"oarlock.dev/oarlock/controller/internal/statustext"
)

// maxInstantAttempts ends a strategy that has no limit and whose attempts fail as they begin.
const maxInstantAttempts = 100

// Policy is the retry strategy of one call.
type Policy struct {
	// Strategy has the tags expanded in all but its Expression.
	Strategy spec.RetryStrategy
	// TransientPattern is the installation's addition to what OnTransientError retries.
	TransientPattern string
	// First is the earliest attempt that is left, from whose start maxDuration counts. It is nil until that has finished.
	First *api.Node
}

// Finished is an attempt that has finished, with the circumstances that bear on the next.
type Finished struct {
	Node   *api.Node
	Number int
	// Shutdown and FailFast are what package interrupt says of the call.
	Shutdown *interrupt.Cause
	FailFast bool
	// Expression evaluates the strategy's expression. It is called last, and only if there is one.
	Expression func() (bool, error)
}

// Ruling says what follows a finished attempt.
type Ruling struct {
	// Final says that nothing does. Otherwise another attempt starts At a time, which is zero for at once.
	Final bool
	At    time.Time
	// Message is for the Retry node.
	Message string
}

func final(message string) Ruling { return Ruling{Final: true, Message: message} }

// Judge rules on the latest attempt. The order of its checks decides which message the Retry node ends with.
func (p *Policy) Judge(attempt Finished, now time.Time) (Ruling, error) {
	last, number := attempt.Node, attempt.Number
	if !last.Phase.Unsuccessful() {
		return final(""), nil
	}
	if attempt.Shutdown != nil {
		return final(attempt.Shutdown.RetryMessage()), nil
	}
	next, err := p.backOff(last, number, now)
	if err != nil || next.Final {
		return next, err
	}
	if !p.covers(last) {
		return final(last.Message), nil
	}
	limit, err := number32("limit", p.Strategy.Limit)
	instant := last.Outputs == nil && !last.FinishedAt.After(last.StartedAt.Time)
	switch {
	case err != nil:
		return Ruling{}, err
	case p.Strategy.Limit != nil && number >= limit:
		return final("No more retries left"), nil
	case p.Strategy.Limit == nil && number+1 >= maxInstantAttempts && instant && next.At.IsZero():
		return final(fmt.Sprintf("Gave up after %d attempts, since they fail as they begin: %s", number+1, last.Message)), nil
	case attempt.FailFast:
		return final(statustext.FailFast.Message()), nil
	case p.Strategy.Expression == "":
		return next, nil
	}
	if allowed, err := attempt.Expression(); err != nil || !allowed {
		return final("retryStrategy.expression evaluated to false"), err
	}
	return next, nil
}

// covers reports whether retryPolicy applies to the way in which an attempt has failed.
func (p *Policy) covers(last *api.Node) bool {
	switch policy := p.Strategy.RetryPolicy; {
	case policy == spec.RetryAlways, policy == "" && p.Strategy.Expression != "":
		return true
	case policy == spec.RetryOnError:
		return last.Phase == api.Error
	case policy == spec.RetryOnTransientError:
		return statustext.IsTransient(last.Message, p.TransientPattern)
	}
	return last.Phase == api.Failed
}

// backOff says when the attempt after last may start, or that there is no time left for it.
func (p *Policy) backOff(last *api.Node, number int, now time.Time) (Ruling, error) {
	backoff := p.Strategy.Backoff
	if backoff == nil {
		return Ruling{}, nil
	}
	deadline, err := p.Deadline()
	if err != nil {
		return Ruling{}, err
	}
	if !deadline.IsZero() && now.After(deadline) {
		return final("Max duration limit exceeded"), nil
	}
	pause, err := pauseAfter(backoff, number)
	if err != nil || pause <= 0 {
		return Ruling{}, err
	}
	at := flow.SurelyAfter(last.FinishedAt, pause)
	if !deadline.IsZero() && at.After(deadline) {
		return final("Backoff would exceed max duration limit"), nil
	}
	return Ruling{At: at, Message: "Backoff for " + spell(pause)}, nil
}

// Deadline returns when maxDuration runs out, or zero if the strategy has none.
func (p *Policy) Deadline() (time.Time, error) {
	if p.Strategy.Backoff == nil || p.Strategy.Backoff.MaxDuration == "" {
		return time.Time{}, nil
	}
	limit, err := flow.ParseDuration(p.Strategy.Backoff.MaxDuration)
	return flow.SurelyAfter(p.First.StartedAt, limit), err
}

func pauseAfter(backoff *spec.Backoff, attempt int) (time.Duration, error) {
	if backoff.Duration == "" {
		return 0, errors.New("no base duration specified for retryStrategy")
	}
	pause, err := flow.ParseDuration(backoff.Duration)
	if err != nil {
		return 0, err
	}
	factor, err := number32("factor", backoff.Factor)
	if err != nil {
		return 0, err
	}
	pause = grow(pause, max(factor, 1), attempt)
	if backoff.Cap == "" {
		return pause, nil
	}
	limit, err := flow.ParseDuration(backoff.Cap)
	return min(pause, limit), err
}

// grow returns base times factor to the given power.
func grow(base time.Duration, factor, power int) time.Duration {
	if base <= 0 {
		return 0
	}
	return time.Duration(min(float64(base)*math.Pow(float64(factor), float64(power)), float64(flow.Forever)))
}

// spell writes a duration in its two largest units.
func spell(d time.Duration) string {
	units := []struct {
		name string
		size time.Duration
	}{{"day", 24 * time.Hour}, {"hour", time.Hour}, {"minute", time.Minute}, {"second", time.Second}}
	for i, unit := range units {
		if d < unit.size {
			continue
		}
		text := fmt.Sprintf("%d %s", d/unit.size, unit.name)
		if d >= 2*unit.size {
			text += "s"
		}
		if i+1 < len(units) {
			text += fmt.Sprintf(" %d %ss", d%unit.size/units[i+1].size, units[i+1].name)
		}
		return text
	}
	return "0 seconds"
}

// number32 reads a field that may be written as a string. An absent one is 0.
func number32(field string, value *intstr.IntOrString) (int, error) {
	if value == nil {
		return 0, nil
	}
	n, err := strconv.ParseInt(value.String(), 10, 32)
	if err != nil {
		return 0, fmt.Errorf("retryStrategy: %s '%s' is not an integer", field, value)
	}
	return int(n), nil
}
