//go:build linux

package node

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"sync"
	"syscall"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"oarlock.dev/oarlock/deploy/local/internal/podlog"
	"oarlock.dev/oarlock/deploy/local/internal/rootfs"
	"oarlock.dev/oarlock/deploy/local/internal/sandbox"
	"oarlock.dev/oarlock/internal/backoff"
	"oarlock.dev/oarlock/internal/sleep"
)

// A container is restarted at once the first time, and then as a kubelet backs off.
var restartBackoff = backoff.Exponential{First: 10 * time.Second, Max: 5 * time.Minute}

var errNoCommand = errors.New("the container has no command, and the local node pulls no image to take one from: set `command`")

// A container is one of a pod's, through all its restarts.
type container struct {
	run  *run
	spec *corev1.Container
	// status is part of the run's state, under its lock.
	status *corev1.ContainerStatus
	init   bool
	// pulling is set once an Event has said that its image is being pulled, and image once it has been.
	pulling bool
	image   *rootfs.Image
	// onTried is called after each attempt to start it, and onStarted when its startup probe has passed. Either may be nil.
	onTried, onStarted func()
}

func (c *container) edit(change func(*corev1.ContainerStatus)) {
	c.run.edit(func(*snapshot) { change(c.status) })
}

func call(hook func()) {
	if hook != nil {
		hook()
	}
}

// supervise runs the container for as long as its restart policy and the context ask.
func (c *container) supervise(ctx context.Context) {
	var delay time.Duration
	for attempt := int32(0); ; attempt++ {
		spec, ok := c.configure(ctx)
		if !ok {
			return
		}
		end := corev1.ContainerState{Terminated: c.runOnce(ctx, spec, attempt)}
		if end.Terminated == nil {
			return
		}
		again := ctx.Err() == nil && c.restartsAfter(end.Terminated.ExitCode)
		c.edit(func(status *corev1.ContainerStatus) {
			status.RestartCount, status.ContainerID = attempt, end.Terminated.ContainerID
			status.State, status.Started = end, new(false)
			status.Ready = c.init && !isSidecar(c.spec) && end.Terminated.ExitCode == 0
			if again {
				status.LastTerminationState = end
				status.State = waitingState("CrashLoopBackOff", fmt.Sprintf("back-off %s restarting failed container=%s", delay, c.spec.Name))
			}
		})
		call(c.onTried)
		if !again || !sleep.For(ctx, delay) {
			return
		}
		delay = restartBackoff.Delay(int(attempt) + 1)
	}
}

func (c *container) restartsAfter(exitCode int32) bool {
	policy := c.run.pod.Spec.RestartPolicy
	if c.spec.RestartPolicy != nil {
		policy = corev1.RestartPolicy(*c.spec.RestartPolicy)
	}
	if exitCode != 0 {
		return policy != corev1.RestartPolicyNever
	}
	return isSidecar(c.spec) || policy == corev1.RestartPolicyAlways && !c.init
}

// configure waits until all that the container refers to exists.
func (c *container) configure(ctx context.Context) (spec sandbox.ContainerSpec, ok bool) {
	var failures repeats
	ok = retry(ctx, func() (err error) {
		if spec, err = c.sandboxSpec(ctx); err != nil && ctx.Err() == nil {
			reason := "CreateContainerConfigError"
			if errors.As(err, &pullError{}) {
				reason = reasonPullFailed
			}
			c.edit(func(status *corev1.ContainerStatus) { status.State = waitingState(reason, err.Error()) })
			if failures.due(err, time.Now()) {
				c.warnOfFailure(err)
			}
			call(c.onTried)
		}
		return err
	})
	return spec, ok
}

// runOnce starts the container, and returns how it ended, or nil if the context ended before it could start.
func (c *container) runOnce(ctx context.Context, spec sandbox.ContainerSpec, attempt int32) *corev1.ContainerStateTerminated {
	end := &corev1.ContainerStateTerminated{ContainerID: fmt.Sprintf("oarlock://%s-%s-%d", c.run.pod.UID, c.spec.Name, attempt)}
	process, err := c.start(ctx, spec)
	if errors.Is(err, context.Canceled) {
		return nil
	}
	end.StartedAt = wholeSecond()
	if err != nil {
		end.ExitCode, end.Reason, end.Message, end.FinishedAt = 128, "StartError", err.Error(), end.StartedAt
		return end
	}
	log := podlog.New(c.run.node.logPath(c.run.pod.UID, c.spec.Name, attempt))
	if attempt > 1 { // As on a kubelet, only the previous run's log is kept.
		remove(c.run.node.logPath(c.run.pod.UID, c.spec.Name, attempt-2))
	}
	c.edit(func(status *corev1.ContainerStatus) {
		c.run.logs[c.spec.Name] = log
		status.RestartCount, status.ContainerID = attempt, end.ContainerID
		status.State = corev1.ContainerState{Running: &corev1.ContainerStateRunning{StartedAt: end.StartedAt}}
	})

	alive, exited := context.WithCancel(context.Background())
	var attendants sync.WaitGroup
	attendants.Go(func() {
		defer process.Output().Close()
		if err := log.Record(process.Output(), time.Now); err != nil {
			slog.Warn("A container's log is incomplete", "pod", c.run.pod.Name, "error", err)
		}
	})
	attendants.Go(func() { c.attend(ctx, alive, process) })
	end.ExitCode, end.Reason = int32(process.Wait()), "Completed"
	end.FinishedAt = wholeSecond()
	exited()
	attendants.Wait()

	if end.ExitCode != 0 {
		end.Reason = "Error"
	}
	end.Message = c.terminationMessage(log, end.ExitCode)
	return end
}

// wholeSecond is the time as the API stores it, so that a status read back compares equal.
func wholeSecond() metav1.Time { return metav1.Now().Rfc3339Copy() }

func (c *container) start(ctx context.Context, spec sandbox.ContainerSpec) (*sandbox.Container, error) {
	if len(spec.Args) == 0 || len(c.spec.Command) == 0 && spec.Image == "" {
		return nil, errNoCommand
	}
	c.run.node.starts <- struct{}{}
	defer func() { <-c.run.node.starts }()
	if err := ctx.Err(); err != nil {
		return nil, err
	}
	return c.run.sandbox.Start(spec)
}

// attend probes a running container, and stops it if it is unhealthy or the context ends. It returns when alive is
// cancelled.
func (c *container) attend(ctx, alive context.Context, process *sandbox.Container) {
	probing, stopProbing := context.WithCancel(alive)
	defer stopProbing()
	defer context.AfterFunc(ctx, stopProbing)()
	failed := c.probe(probing, process)
	if alive.Err() != nil {
		return
	}

	grace, cancel := context.WithCancel(alive)
	defer cancel()
	defer context.AfterFunc(c.run.grace, cancel)()
	if failed != nil {
		period := c.run.gracePeriod()
		if failed.TerminationGracePeriodSeconds != nil {
			period = seconds(*failed.TerminationGracePeriodSeconds)
		}
		defer time.AfterFunc(max(period, minimumGrace), cancel).Stop()
	}
	if hooks := c.spec.Lifecycle; hooks != nil && hooks.PreStop != nil {
		_ = c.runHook(grace, process, hooks.PreStop) // The container is stopped all the same.
	}
	process.Signal(syscall.SIGTERM)
	<-grace.Done()
	process.Signal(syscall.SIGKILL)
}
