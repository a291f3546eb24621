package kubectl

import (
	"context"
	"errors"
	"fmt"
	"math"
	"net/http"
	"net/url"
	"os"
	"slices"
	"time"

	"github.com/tidwall/gjson"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/util/wait"

	"oarlock.dev/oarlock/controller/internal/inpod/job"
	"oarlock.dev/oarlock/internal/sleep"
)

// The first poll comes soon, for what is quick, and the interval then grows. Polling needs only the permission to get.
const (
	firstInterval   = 250 * time.Millisecond
	defaultInterval = 5 * time.Second
	// envInterval is Argo's variable for the longest interval.
	envInterval = "RESOURCE_STATE_CHECK_INTERVAL"
)

// renewalLimit is how long a 401 is put down to a token that is being renewed.
const renewalLimit = 2 * time.Minute

// await polls until every object has met all the terms of success, or one has met a term of failure. It waits through
// any transient failure of the API server, so only the step's deadline bounds it.
func await(ctx context.Context, s Step, c job.Conditions, objects []*object, refresh func(*object) error) error {
	open, err := unmet(c, objects)
	if err != nil || len(open) == 0 {
		return err
	}
	s.say("waiting for %s to meet %q", describe(open[0]), s.SuccessCondition)
	longest, lastAuthorized := longestInterval(s), time.Now()
	intervals := wait.Backoff{Duration: min(firstInterval, longest), Factor: 1.5, Cap: longest, Steps: math.MaxInt32}
	for err == nil && len(open) > 0 {
		if !sleep.For(ctx, intervals.Step()) {
			return ctx.Err()
		}
		for _, o := range open {
			err := refresh(o)
			if !apierrors.IsUnauthorized(err) {
				lastAuthorized = time.Now()
			}
			switch {
			case err == nil:
			case apierrors.IsNotFound(err):
				return fmt.Errorf("%s has been deleted while its status was still being checked", describe(o))
			case isTransient(err), apierrors.IsUnauthorized(err) && time.Since(lastAuthorized) < longest+renewalLimit:
				s.say("cannot read %s, and will try again: %v", describe(o), err)
			default:
				return err
			}
		}
		open, err = unmet(c, open)
	}
	return err
}

func longestInterval(s Step) time.Duration {
	text := os.Getenv(envInterval)
	if interval, err := time.ParseDuration(text); err == nil && interval > 0 {
		return interval
	} else if text != "" {
		s.say("%s is %q, which is no positive duration; using %s", envInterval, text, defaultInterval)
	}
	return defaultInterval
}

// unmet returns the objects that have yet to succeed, or an error if one has failed.
func unmet(c job.Conditions, objects []*object) (open []*object, err error) {
	for _, o := range objects {
		text, err := o.MarshalJSON()
		if err != nil {
			return nil, err
		}
		for _, term := range c.Failure {
			if term.Matches(fields(text)) {
				return nil, fmt.Errorf("failure condition '%s' evaluated true for %s", term.String(), describe(o))
			}
		}
		if slices.ContainsFunc(c.Success, func(term labels.Requirement) bool { return !term.Matches(fields(text)) }) {
			open = append(open, o)
		}
	}
	return open, nil
}

func isTransient(err error) bool {
	if status, ok := errors.AsType[*apierrors.StatusError](err); ok {
		code := status.ErrStatus.Code
		if code >= http.StatusInternalServerError || code == http.StatusTooManyRequests {
			return true
		}
	}
	_, onTheWay := errors.AsType[*url.Error](err)
	return onTheWay || matchesTransientPattern(err)
}

// fields shows an object to a label selector, whose keys are then GJSON paths.
type fields []byte

func (f fields) Has(path string) bool   { return gjson.GetBytes(f, path).Exists() }
func (f fields) Get(path string) string { return gjson.GetBytes(f, path).String() }

func (f fields) Lookup(path string) (string, bool) {
	found := gjson.GetBytes(f, path)
	return found.String(), found.Exists()
}
