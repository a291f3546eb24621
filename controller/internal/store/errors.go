package store

import (
	"context"
	"errors"
	"net/url"
	"slices"
	"strings"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
)

// passingRefusals mark refusals that depend on the cluster's state, not on the object:
// the same request can succeed once a quota frees or an administrator acts.
var passingRefusals = []string{
	"exceeded quota",
	"status unknown for quota",
	"admission webhook",
	"cannot create resource",
	"cannot update resource",
	"cannot patch resource",
	"cannot delete resource",
	"cannot get resource",
	`serviceaccount "default" not found`,
	"not yet ready to handle request",
}

// mentions reports whether err's text has any of the phrases. The API server has no code for most causes of a refusal.
func mentions(err error, phrases ...string) bool {
	return err != nil && slices.ContainsFunc(phrases, func(phrase string) bool { return strings.Contains(err.Error(), phrase) })
}

// Permanent reports whether repeating the request that failed with err cannot help.
func Permanent(err error) bool {
	if mentions(err, passingRefusals...) {
		return false
	}
	// etcd's own size limit comes back as an internal error.
	tooLarge := apierrors.IsRequestEntityTooLargeError(err) || mentions(err, "request is too large", "message larger than max")
	return tooLarge || Refused(err)
}

// Refused reports whether the API server turned the request down, for now or for good.
func Refused(err error) bool {
	return apierrors.IsInvalid(err) || apierrors.IsBadRequest(err) || apierrors.IsForbidden(err)
}

// RefusedOver reports whether a request was turned down in words that name one of the given fields.
func RefusedOver(err error, fields ...string) bool { return Refused(err) && mentions(err, fields...) }

// Denied reports whether admission kept the write that failed with err from landing, if only because a webhook is down.
func Denied(err error) bool {
	return Refused(err) || mentions(err, "admission webhook", "failed calling webhook")
}

// Obstructed reports whether a write failed for a cause that the workflow's user should hear of, if it lasts.
// A lost race is no such cause. Nor is an API server that is away or busy, as that is everybody's trouble.
func Obstructed(err error) bool {
	if Denied(err) || errors.Is(err, context.DeadlineExceeded) {
		return true
	}
	var status apierrors.APIStatus
	return errors.As(err, &status) && !apierrors.IsConflict(err) && !apierrors.IsNotFound(err) &&
		!apierrors.IsTooManyRequests(err) && !apierrors.IsServiceUnavailable(err)
}

// Unanswered reports whether the write that failed with err may have landed, or may yet.
func Unanswered(err error) bool {
	var status apierrors.APIStatus
	return err != nil && (!errors.As(err, &status) || status.Status().Code >= 500)
}

// Cause returns err's text without the request's address, which tells a user nothing.
func Cause(err error) string {
	if transport, ok := errors.AsType[*url.Error](err); ok {
		return transport.Err.Error()
	}
	return err.Error()
}
