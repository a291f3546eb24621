package engine

import (
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/util/intstr"

	"oarlock.dev/oarlock/controller/api"
	"oarlock.dev/oarlock/controller/internal/language/spec"
)

// transientPhrases mark the messages that OnTransientError retries.
var transientPhrases = []string{
	"client rate limiter Wait returned an error",
	"connect: connection refused",
	"Connection closed by foreign host",
	"connection reset by peer",
	"connection timed out",
	"etcdserver: leader changed",
	"etcdserver: request timed out",
	"etcdserver: too many requests",
	"http2: client connection lost",
	"http2: server sent GOAWAY and closed the connection",
	"i/o timeout",
	"invalid connection",
	"net/http: TLS handshake timeout",
	"request did not complete within requested timeout",
	"stream error when reading response body",
	"unexpected error when reading response body",
	"upper: no more rows in",
}

// ruling says what follows a finished attempt: nothing, or another at a time, which is zero for at once.
type ruling struct {
	final   bool
	at      time.Time
	message string
}

func final(message string) ruling { return ruling{final: true, message: message} }

// judge rules on the current attempt of a call, which has finished.
func (p *pass) judge(c *call, last *api.Node) (ruling, error) {
	r, number := c.retry, c.retry.current.attempt.number
	if !last.Phase.Unsuccessful() {
		return final(""), nil
	}
	// An exit handler keeps its retries, unless nothing but the halt would end them.
	if h := p.halt(c.exitHandler && r.strategy.Limit != nil); h != nil {
		return final(h.retryMessage()), nil
	}
	next, err := r.backOff(last, p.now)
	if err != nil || next.final {
		return next, err
	}
	if !p.policyAllows(&r.strategy, last) {
		return final(last.Message), nil
	}
	limit, err := number32("limit", r.strategy.Limit)
	switch instant := last.Outputs == nil && !last.FinishedAt.After(last.StartedAt.Time); {
	case err != nil:
		return ruling{}, err
	case r.strategy.Limit != nil && number >= limit:
		return final("No more retries left"), nil
	case r.strategy.Limit == nil && number+1 >= maxInstantAttempts && instant && next.at.IsZero():
		return final(fmt.Sprintf("Gave up after %d attempts, since they fail as they begin: %s", number+1, last.Message)), nil
	case c.subject == nil && p.failingFast(c.in):
		return final(failFastMessage), nil
	}
	if allowed, err := p.expressionAllows(c, last); err != nil || !allowed {
		return final("retryStrategy.expression evaluated to false"), err
	}
	return next, nil
}

func (p *pass) policyAllows(strategy *spec.RetryStrategy, last *api.Node) bool {
	switch policy := strategy.RetryPolicy; {
	case policy == spec.RetryAlways, policy == "" && strategy.Expression != "":
		return true
	case policy == spec.RetryOnError:
		return last.Phase == api.Error
	case policy == spec.RetryOnTransientError:
		return p.transient(last.Message)
	}
	return last.Phase == api.Failed
}

func (p *pass) transient(message string) bool {
	if slices.ContainsFunc(transientPhrases, func(phrase string) bool { return strings.Contains(message, phrase) }) {
		return true
	}
	// A pattern that does not compile matches nothing.
	matched, _ := regexp.MatchString(p.cfg.TransientErrorPattern, message)
	return matched && p.cfg.TransientErrorPattern != ""
}

func (p *pass) expressionAllows(c *call, last *api.Node) (bool, error) {
	if c.retry.strategy.Expression == "" {
		return true, nil
	}
	// Here lastRetry is the attempt just ended, and retries is its own number.
	judged := *c.frame
	judged.attempt = &attempt{number: c.retry.current.attempt.number, previous: last}
	s := p.newScope(&judged)
	s.judging = true
	return s.condition(c.retry.strategy.Expression)
}

// backOff says when the attempt after last may start, or that there is no time left for it.
func (r *retry) backOff(last *api.Node, now time.Time) (ruling, error) {
	backoff := r.strategy.Backoff
	if backoff == nil {
		return ruling{}, nil
	}
	deadline, err := r.maxDurationDeadline()
	if err != nil {
		return ruling{}, err
	}
	if !deadline.IsZero() && now.After(deadline) {
		return final("Max duration limit exceeded"), nil
	}
	pause, err := pauseAfter(backoff, r.current.attempt.number)
	if err != nil || pause <= 0 {
		return ruling{}, err
	}
	at := surelyAfter(last.FinishedAt, pause)
	if !deadline.IsZero() && at.After(deadline) {
		return final("Backoff would exceed max duration limit"), nil
	}
	return ruling{at: at, message: "Backoff for " + spell(pause)}, nil
}

// maxDurationDeadline is zero if the strategy has no maxDuration.
func (r *retry) maxDurationDeadline() (time.Time, error) {
	if r.strategy.Backoff == nil || r.strategy.Backoff.MaxDuration == "" {
		return time.Time{}, nil
	}
	limit, err := parseDuration(r.strategy.Backoff.MaxDuration)
	return surelyAfter(r.first.StartedAt, limit), err
}

func pauseAfter(backoff *spec.Backoff, attempt int) (time.Duration, error) {
	if backoff.Duration == "" {
		return 0, errors.New("no base duration specified for retryStrategy")
	}
	pause, err := parseDuration(backoff.Duration)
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
	limit, err := parseDuration(backoff.Cap)
	return min(pause, limit), err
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
