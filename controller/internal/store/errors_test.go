package store

import (
	"errors"
	"io"
	"net/url"
	"testing"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/runtime/schema"
)

func TestErrorClasses(t *testing.T) {
	forbidden := func(why string) error { return apierrors.NewForbidden(corev1.Resource("pods"), "p", errors.New(why)) }
	cut := &url.Error{Op: "Post", URL: "https://127.0.0.1/api", Err: io.ErrUnexpectedEOF}
	for _, c := range []struct {
		err                   error
		permanent, unanswered bool
	}{
		{err: cut, unanswered: true},
		{err: apierrors.NewTimeoutError("slow", 1), unanswered: true},
		{err: apierrors.NewTooManyRequests("busy", 1)},
		{err: apierrors.NewConflict(corev1.Resource("pods"), "p", errors.New("modified"))},
		{err: forbidden("exceeded quota: pods")},
		{err: apierrors.NewBadRequest(`admission webhook "policy" denied the request`)},
		{err: forbidden(`User "oarlock" cannot create resource "pods"`)},
		{err: forbidden(`serviceaccount "default" not found`)},
		{err: forbidden(`serviceaccount "misspelt" not found`), permanent: true},
		{err: forbidden(`violates PodSecurity "restricted:latest"`), permanent: true},
		{err: apierrors.NewInvalid(schema.GroupKind{Kind: "Pod"}, "p", nil), permanent: true},
		{err: apierrors.NewInternalError(errors.New("etcdserver: request is too large")), permanent: true, unanswered: true},
	} {
		if Permanent(c.err) != c.permanent || Unanswered(c.err) != c.unanswered {
			t.Errorf("%v: permanent %v, unanswered %v", c.err, Permanent(c.err), Unanswered(c.err))
		}
	}
	if got := Cause(cut); got != "unexpected EOF" {
		t.Errorf("Cause = %q", got)
	}
}
