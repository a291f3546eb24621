package environment

import (
	"context"
	"errors"
	"net/http"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/rest"

	"oarlock.dev/oarlock/internal/sleep"
)

// retries allows a cluster about a minute to recover.
var retries = wait.Backoff{Duration: 100 * time.Millisecond, Factor: 2, Steps: 10}

// Send retries a request after a transient failure, such as an overloaded API server, so that a brief problem does not waste
// a long measurement. If a create turns out to have landed earlier, that counts as success. The body must be bytes or an
// object.
func Send(ctx context.Context, request *rest.Request) (reply []byte, err error) {
	for backoff, again := retries, false; ; again = true {
		result := request.Do(ctx)
		reply, _ = result.Raw() // Error says more.
		switch err = result.Error(); {
		case again && apierrors.IsAlreadyExists(err):
			return nil, nil
		case err == nil || !mayPass(err) || backoff.Steps == 0:
			return reply, err
		}
		if !sleep.For(ctx, backoff.Step()) {
			return nil, err
		}
	}
}

func mayPass(err error) bool {
	answer, answered := errors.AsType[*apierrors.StatusError](err)
	return !answered || answer.Status().Code >= http.StatusInternalServerError || apierrors.IsTooManyRequests(err)
}
