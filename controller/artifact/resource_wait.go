//go:build linux

package artifact

import (
	"context"
	"fmt"
	"net/http"
	"slices"
	"time"

	"github.com/tidwall/gjson"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/labels"
)

// firstLook is soon, for what is quick. Looks then grow rarer, to longestAPIWait. They need only the right to get.
const firstLook = 250 * time.Millisecond

// fields shows an object to a label selector, whose keys are then GJSON paths.
type fields []byte

func (f fields) Has(path string) bool   { return gjson.GetBytes(f, path).Exists() }
func (f fields) Get(path string) string { return gjson.GetBytes(f, path).String() }

func (f fields) Lookup(path string) (string, bool) {
	found := gjson.GetBytes(f, path)
	return found.String(), found.Exists()
}

// await returns once every object has met all the terms of success, or one has met a term of failure.
// It outlasts any trouble of the API server's: the step's deadline is what bounds it.
func (r *resource) await(ctx context.Context, objects []*object) error {
	open := slices.Clone(objects)
	for wait := firstLook; ; wait = min(wait*3/2, longestAPIWait) {
		for _, o := range open {
			if i := slices.IndexFunc(r.Failure, func(term labels.Requirement) bool { return term.Matches(fields(o.live)) }); i >= 0 {
				return fmt.Errorf("failure condition '%s' evaluated true for %s", r.Failure[i].String(), o)
			}
		}
		if open = slices.DeleteFunc(open, r.succeeded); len(open) == 0 {
			return nil
		}
		if wait == firstLook {
			r.helper.say("waiting for %s to meet %s", open[0], r.call.Resource.SuccessCondition)
		}
		if !pause(ctx, wait) {
			return ctx.Err()
		}
		for _, o := range open {
			switch live, err := once(ctx, r.part(o, http.MethodGet)); {
			case apierrors.IsNotFound(err), err == nil && uidOf(live) != uidOf(o.live):
				return fmt.Errorf("%s was deleted while its status was still being checked", o)
			case err == nil:
				o.live = live
			case !passing(err):
				return err
			}
		}
	}
}

func (r *resource) succeeded(o *object) bool {
	return !slices.ContainsFunc(r.Success, func(term labels.Requirement) bool { return !term.Matches(fields(o.live)) })
}
