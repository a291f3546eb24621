//go:build linux

package node

import (
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"iter"
	"net"
	"net/http"
	"net/url"
	"strconv"
	"strings"
	"sync"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/intstr"

	"oarlock.dev/oarlock/deploy/local/internal/sandbox"
	"oarlock.dev/oarlock/internal/sleep"
)

// probe keeps a container's Started and Ready up to date, until the context ends or the container is found unhealthy.
// In that case it returns the probe that failed.
func (c *container) probe(ctx context.Context, process *sandbox.Container) (failed *corev1.Probe) {
	var hookErr error
	if hooks := c.spec.Lifecycle; hooks != nil && hooks.PostStart != nil {
		hookErr = c.runHook(ctx, process, hooks.PostStart)
	}
	if hookErr != nil && ctx.Err() == nil {
		return &corev1.Probe{}
	}
	if startup := c.spec.StartupProbe; startup != nil {
		call(c.onTried)
		for passed := range c.verdicts(ctx, process, startup) {
			if !passed {
				return startup
			}
			break
		}
	}
	if ctx.Err() != nil {
		return nil
	}
	readiness, serves := c.spec.ReadinessProbe, !c.init || isSidecar(c.spec)
	c.edit(func(status *corev1.ContainerStatus) {
		status.Started, status.Ready = new(true), serves && readiness == nil
	})
	call(c.onTried)
	call(c.onStarted)

	var probes sync.WaitGroup
	defer probes.Wait()
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	if readiness != nil {
		probes.Go(func() {
			for passed := range c.verdicts(ctx, process, readiness) {
				c.edit(func(status *corev1.ContainerStatus) { status.Ready = passed })
			}
		})
	}
	if liveness := c.spec.LivenessProbe; liveness != nil {
		for passed := range c.verdicts(ctx, process, liveness) {
			if !passed {
				return liveness
			}
		}
	}
	<-ctx.Done()
	return nil
}

// verdicts runs a probe until the context ends, and yields each time that a run of equal results reaches its threshold.
func (c *container) verdicts(ctx context.Context, process *sandbox.Container, probe *corev1.Probe) iter.Seq[bool] {
	return func(yield func(bool) bool) {
		var last bool
		var streak int32
		for delay := probe.InitialDelaySeconds; sleep.For(ctx, seconds(delay)); delay = probe.PeriodSeconds {
			attempt, cancel := context.WithTimeout(ctx, seconds(probe.TimeoutSeconds))
			passed := c.check(attempt, process, probe.ProbeHandler) == nil
			cancel()
			if passed != last {
				last, streak = passed, 0
			}
			streak++
			threshold := probe.FailureThreshold
			if passed {
				threshold = probe.SuccessThreshold
			}
			if ctx.Err() != nil || streak == threshold && !yield(passed) {
				return
			}
		}
	}
}

func (c *container) runHook(ctx context.Context, process *sandbox.Container, hook *corev1.LifecycleHandler) error {
	if hook.Sleep != nil {
		sleep.For(ctx, seconds(hook.Sleep.Seconds))
		return nil
	}
	return c.check(ctx, process, corev1.ProbeHandler{Exec: hook.Exec, HTTPGet: hook.HTTPGet, TCPSocket: hook.TCPSocket})
}

func (c *container) check(ctx context.Context, process *sandbox.Container, action corev1.ProbeHandler) error {
	switch {
	case action.Exec != nil:
		// A kubelet expands only the variables whose values stand in the spec.
		var literal environment
		for _, variable := range c.spec.Env {
			literal.set(variable.Name, variable.Value)
		}
		return process.Exec(ctx, literal.expandAll(action.Exec.Command))
	case action.HTTPGet != nil:
		return c.checkHTTP(ctx, action.HTTPGet)
	case action.TCPSocket != nil:
		return c.checkTCP(ctx, c.address(action.TCPSocket.Host, action.TCPSocket.Port))
	case action.GRPC != nil: // Only that its port is open.
		return c.checkTCP(ctx, c.address("", intstr.FromInt32(action.GRPC.Port)))
	}
	return errors.New("the probe has no action")
}

func (c *container) address(host string, port intstr.IntOrString) string {
	for _, named := range c.spec.Ports {
		if port.Type == intstr.String && named.Name == port.StrVal {
			port = intstr.FromInt32(named.ContainerPort)
		}
	}
	return net.JoinHostPort(cmp.Or(host, c.run.sandbox.IP.String()), strconv.Itoa(port.IntValue()))
}

func (c *container) checkTCP(ctx context.Context, address string) error {
	conn, err := c.run.sandbox.Dial(ctx, address)
	if err != nil {
		return err
	}
	return conn.Close()
}

func (c *container) checkHTTP(ctx context.Context, get *corev1.HTTPGetAction) error {
	target, err := url.Parse(get.Path)
	if err != nil {
		return err
	}
	target.Scheme, target.Host = strings.ToLower(string(get.Scheme)), c.address(get.Host, get.Port)
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, target.String(), nil)
	if err != nil {
		return err
	}
	for _, header := range get.HTTPHeaders {
		request.Header.Add(header.Name, header.Value)
	}
	request.Host = request.Header.Get("Host")
	// A transport follows no redirect, and like a kubelet's this one checks no certificate.
	response, err := (&http.Transport{
		DialContext:       func(_ context.Context, _, address string) (net.Conn, error) { return c.run.sandbox.Dial(ctx, address) },
		TLSClientConfig:   &tls.Config{InsecureSkipVerify: true},
		DisableKeepAlives: true,
	}).RoundTrip(request)
	if err != nil {
		return err
	}
	defer response.Body.Close()
	if response.StatusCode >= http.StatusBadRequest {
		return fmt.Errorf("HTTP probe failed with statuscode: %d", response.StatusCode)
	}
	return nil
}
