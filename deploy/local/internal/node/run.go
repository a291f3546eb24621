//go:build linux

package node

import (
	"context"
	"math"
	"slices"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"oarlock.dev/oarlock/deploy/local/internal/podlog"
	"oarlock.dev/oarlock/deploy/local/internal/sandbox"
)

// A run executes one pod's containers, from their start to their end.
type run struct {
	node *node
	// pod is as it was at the start.
	pod     *corev1.Pod
	started time.Time
	// changed is signalled when the snapshot changes, and done closed when it is final.
	changed, done chan struct{}

	// running ends when the containers are to stop, and grace when they are to be killed.
	running, grace   context.Context
	askToStop, force context.CancelFunc

	// These are set before any container starts. volumes is filled under mu, since an update of the pod may come meanwhile.
	volumes map[string]volume
	sandbox *sandbox.Pod

	mu    sync.Mutex
	state snapshot
	logs  map[string]*podlog.Log // each container's latest
	// timers are for the deadline and the grace period, either of which may be shortened.
	timers   []*time.Timer
	deadline int64
}

// startRun takes over the worker's room on the node, and gives it back when the pod has ended.
func startRun(n *node, pod *corev1.Pod) *run {
	r := &run{
		node:    n,
		pod:     pod.DeepCopy(),
		volumes: map[string]volume{},
		started: time.Now(),
		changed: make(chan struct{}, 1),
		done:    make(chan struct{}),
		logs:    map[string]*podlog.Log{},
	}
	r.pod.Spec.NodeName = n.Name
	r.state = newSnapshot(pod, metav1.NewTime(r.started).Rfc3339Copy())
	r.grace, r.force = context.WithCancel(context.Background())
	r.running, r.askToStop = context.WithCancel(r.grace)
	r.obey(pod)
	go func() {
		if r.prepare() {
			r.runContainers()
			r.sandbox.Close()
		}
		r.finish()
		<-n.room
		remove(n.scratch("pods", string(pod.UID)))
		remove(r.onDisk("volumes"))
	}()
	return r
}

// obey acts on the fields of a pod that can change while it runs.
func (r *run) obey(pod *corev1.Pod) {
	r.mu.Lock()
	if !r.state.done && !r.state.aboutToFinish() {
		r.state.generation = pod.Generation
	}
	if deadline := pod.Spec.ActiveDeadlineSeconds; deadline != nil && *deadline != r.deadline {
		r.deadline = *deadline
		r.after(seconds(*deadline)-time.Since(r.started), r.exceedDeadline)
	}
	r.mu.Unlock()
	switch {
	case pod.DeletionGracePeriodSeconds != nil:
		r.stop(seconds(*pod.DeletionGracePeriodSeconds))
	case finished(pod.Status.Phase):
		r.stop(r.gracePeriod())
	}
}

func (r *run) exceedDeadline() {
	r.edit(func(s *snapshot) {
		if !s.done && !s.aboutToFinish() {
			s.failure.reason, s.failure.message = "DeadlineExceeded", "Pod was active on the node longer than the specified deadline"
		}
	})
	r.stop(r.gracePeriod())
}

// stop has the containers end, by force once the grace period is over.
func (r *run) stop(grace time.Duration) {
	r.askToStop()
	r.mu.Lock()
	defer r.mu.Unlock()
	r.after(max(grace, minimumGrace), r.force)
}

// after sets a timer that ends with the run. The caller holds the lock.
func (r *run) after(delay time.Duration, action func()) {
	if !r.state.done {
		r.timers = append(r.timers, time.AfterFunc(delay, action))
	}
}

func (r *run) gracePeriod() time.Duration { return seconds(*r.pod.Spec.TerminationGracePeriodSeconds) }

// seconds converts a field of a pod. It stops at 68 years, short of overflow.
func seconds[N int32 | int64](n N) time.Duration {
	return time.Duration(min(n, math.MaxInt32)) * time.Second
}

func (r *run) edit(change func(*snapshot)) {
	r.mu.Lock()
	defer r.mu.Unlock()
	change(&r.state)
	notify(r.changed)
}

// snapshot returns a copy. What a container's status points to is replaced, never changed, and so can be shared.
func (r *run) snapshot() snapshot {
	r.mu.Lock()
	defer r.mu.Unlock()
	s := r.state
	s.initContainers, s.containers = slices.Clone(s.initContainers), slices.Clone(s.containers)
	return s
}

// prepare makes the volumes and the sandbox, and reports whether it succeeded. Like a kubelet it keeps trying, and tells
// of a failure only in an Event.
func (r *run) prepare() bool {
	var failures repeats
	return retry(r.running, func() error {
		reason, lead, err := eventFailedMount, "", r.makeVolumes(r.running)
		if err == nil {
			reason, lead, err = eventFailedSandbox, "Failed to create pod sandbox: ", r.makeSandbox()
		}
		if err == nil {
			r.edit(func(s *snapshot) { s.ip = r.sandbox.IP.String() })
		} else if r.running.Err() == nil && failures.due(err, time.Now()) {
			r.event("", corev1.EventTypeWarning, reason, lead+err.Error())
		}
		return err
	})
}

func (r *run) makeSandbox() (err error) {
	spec := r.pod.Spec
	r.node.starts <- struct{}{}
	defer func() { <-r.node.starts }()
	r.sandbox, err = r.node.host.NewPod(sandbox.PodSpec{
		Hostname:    hostname(r.pod),
		HostNetwork: spec.HostNetwork,
		SharePIDs:   spec.HostPID || isTrue(spec.ShareProcessNamespace),
	})
	return err
}

// runContainers runs the init containers in turn, then the others together, and stops the sidecars last.
func (r *run) runContainers() {
	for i := range r.pod.Spec.InitContainers {
		c := &container{run: r, spec: &r.pod.Spec.InitContainers[i], status: &r.state.initContainers[i], init: true}
		if !isSidecar(c.spec) {
			c.supervise(r.running)
			if !succeeded(r.snapshot().initContainers[i]) {
				return
			}
			continue
		}
		needed, dismiss := context.WithCancel(r.grace)
		started, ended := make(chan struct{}), make(chan struct{})
		c.onStarted = sync.OnceFunc(func() { close(started) })
		go func() {
			defer close(ended)
			c.supervise(needed)
		}()
		defer func() {
			r.stop(r.gracePeriod())
			dismiss()
			<-ended
		}()
		select {
		case <-started:
		case <-r.running.Done():
			return
		}
	}
	r.edit(func(s *snapshot) { s.initialized = true })

	var containers sync.WaitGroup
	for i := range r.pod.Spec.Containers {
		tried := make(chan struct{})
		c := &container{run: r, spec: &r.pod.Spec.Containers[i], status: &r.state.containers[i]}
		c.onTried = sync.OnceFunc(func() { close(tried) })
		containers.Go(func() {
			defer c.onTried()
			c.supervise(r.running)
		})
		<-tried
	}
	containers.Wait()
}

func (r *run) finish() {
	r.edit(func(s *snapshot) {
		s.finish()
		for _, timer := range r.timers {
			timer.Stop()
		}
	})
	r.force()
	close(r.done)
}
