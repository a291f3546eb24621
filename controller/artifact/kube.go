//go:build linux

package artifact

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"net/http"
	"strings"
	"syscall"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/rest"

	"oarlock.dev/oarlock/controller/internal/job"
)

const (
	// apiPatience outlasts a restart of the control plane.
	apiPatience    = 10 * time.Minute
	apiTimeout     = time.Minute
	firstAPIPause  = 100 * time.Millisecond
	longestAPIWait = 5 * time.Second
)

// kube is the API server, reached as the pod's service account. It finds kinds by itself,
// since client-go's discovery links every built-in type, which each pod would pay for as it starts.
type kube struct {
	*rest.RESTClient
	served map[schema.GroupVersion][]metav1.APIResource
}

// inCluster is replaced by tests.
var inCluster = rest.InClusterConfig

func newKube() (*kube, error) {
	config, err := inCluster()
	if err != nil {
		return nil, fmt.Errorf("the pod has no service account token: %w", err)
	}
	config = dynamic.ConfigFor(config)
	config.UserAgent, config.QPS, config.Timeout = job.Program, -1, apiTimeout
	client, err := rest.UnversionedRESTClientFor(config)
	return &kube{RESTClient: client, served: map[schema.GroupVersion][]metav1.APIResource{}}, err
}

// once leaves repeating to the caller, who knows whether that is safe.
func once(ctx context.Context, request *rest.Request) ([]byte, error) {
	result := request.MaxRetries(0).Do(ctx)
	if err := result.Error(); err != nil {
		return nil, err
	}
	return result.Raw()
}

// send is for a request that may be repeated.
func (k *kube) send(ctx context.Context, request func() *rest.Request) (reply []byte, err error) {
	err = persist(ctx, passing, func() (err error) { reply, err = once(ctx, request()); return err })
	return reply, err
}

// persist calls do until its error is not one to try again after, or apiPatience has passed.
func persist(ctx context.Context, again func(error) bool, do func() error) error {
	for wait, end := firstAPIPause, time.Now().Add(apiPatience); ; wait = min(2*wait, longestAPIWait) {
		if err := do(); err == nil || !again(err) || time.Now().After(end) || !pause(ctx, wait) {
			return err
		}
	}
}

// passing counts 401 among the failures that pass, because the token is renewed.
func passing(err error) bool {
	if status, ok := errors.AsType[*apierrors.StatusError](err); ok {
		code := status.ErrStatus.Code
		// A manifest that does not fit its type comes back from an apply as the server's own fault.
		misfit := strings.Contains(err.Error(), "failed to create typed patch object")
		return code >= http.StatusInternalServerError && !misfit || code == http.StatusUnauthorized || code == http.StatusTooManyRequests
	}
	_, untrusted := errors.AsType[*tls.CertificateVerificationError](err)
	_, onTheWay := errors.AsType[interface {
		error
		Timeout() bool
	}](err)
	return !untrusted && (onTheWay || strings.Contains(err.Error(), "reading response body"))
}

// notCarriedOut reports whether a request that failed surely changed nothing, and may yet succeed.
func notCarriedOut(err error) bool {
	return errors.Is(err, syscall.ECONNREFUSED) || apierrors.IsTooManyRequests(err) || apierrors.IsUnauthorized(err)
}
