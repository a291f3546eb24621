package follow

import (
	"context"
	"fmt"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/watch"

	"oarlock.dev/oarlock/controller/api"
)

const (
	// maxStreams bounds the logs that are open at once. The others wait their turn, and lose nothing.
	maxStreams = 512
	// maxLine is where a longer line is broken.
	maxLine = 64 << 10
	// maxAttempts is how many requests in a row may bring nothing new before a log is given up.
	maxAttempts = 10
	// daemonGrace is how long the log of a container that outlives its workflow, such as a daemon, is still read.
	daemonGrace = 500 * time.Millisecond
)

// logs follows every container of a workflow, from its first line.
type logs struct {
	ctx     context.Context
	cancel  context.CancelFunc
	run     *Run
	display Display
	open    chan struct{}
	// warnings is told of the pods.
	warnings *warnings
	// lines counts what has arrived, to tell a slow log from a stuck one.
	lines atomic.Int64

	stopWatching func()
	readers      sync.WaitGroup
	// streams is used only by the watch's goroutine, and by drain once the watch has stopped.
	streams map[streamKey]context.CancelFunc
}

type streamKey struct {
	pod       types.UID
	container string
}

func followLogs(ctx context.Context, run *Run, display Display) *logs {
	l := &logs{run: run, display: display, open: make(chan struct{}, maxStreams), streams: map[streamKey]context.CancelFunc{}}
	l.ctx, l.cancel = context.WithCancel(ctx)
	watching, cancel := context.WithCancel(l.ctx)
	var watcher sync.WaitGroup
	l.warnings = newWarnings(display)
	watcher.Go(func() { l.warnings.watch(watching, run.events) })
	watcher.Go(func() {
		err := keepUp(watching, run.pods, l.selector(),
			func(pods *corev1.PodList) error {
				for i := range pods.Items {
					l.see(&pods.Items[i])
				}
				return nil
			},
			func(event watch.Event) error {
				l.see(event.Object.(*corev1.Pod))
				return nil
			})
		if watching.Err() == nil {
			display.Note("Logs are not shown: " + err.Error())
		}
	})
	l.stopWatching = func() {
		cancel()
		watcher.Wait()
	}
	return l
}

func (l *logs) selector() metav1.ListOptions {
	return metav1.ListOptions{LabelSelector: api.LabelWorkflow + "=" + l.run.name}
}

func statuses(pod *corev1.Pod) []corev1.ContainerStatus {
	return slices.Concat(pod.Status.InitContainerStatuses, pod.Status.ContainerStatuses)
}

// see starts to read the pod's containers that have begun to run.
func (l *logs) see(pod *corev1.Pod) {
	if owner := metav1.GetControllerOf(pod); owner == nil || owner.UID != l.run.uid {
		return
	}
	l.warnings.seePod(pod)
	l.run.Chart.SeePod(pod, time.Now())
	for _, status := range statuses(pod) {
		key := streamKey{pod.UID, status.Name}
		ran := status.State.Running != nil || status.State.Terminated != nil && !status.State.Terminated.StartedAt.IsZero()
		if !ran || l.streams[key] != nil {
			continue
		}
		ctx, cancel := context.WithCancel(l.ctx)
		l.streams[key] = cancel
		s := &stream{logs: l, pod: pod.Name, container: status.Name, show: l.display.Log(pod.Annotations[api.AnnotationNodeName], status.Name)}
		l.readers.Go(func() {
			defer cancel()
			if err := s.read(ctx); err != nil && ctx.Err() == nil {
				l.display.Note(fmt.Sprintf("The log of pod %s, container %s, is incomplete: %v", s.pod, s.container, err))
			}
		})
	}
}

// drain waits for the rest of a finished workflow's logs.
func (l *logs) drain() {
	l.stopWatching()
	// The watch may not have reported the last pods yet.
	if pods, err := list(l.ctx, l.run.pods, l.selector()); err == nil {
		for _, pod := range pods.Items {
			l.see(&pod)
			for _, status := range statuses(&pod) {
				if cancel := l.streams[streamKey{pod.UID, status.Name}]; cancel != nil && status.State.Terminated == nil {
					time.AfterFunc(daemonGrace, cancel)
				}
			}
		}
	}
	done := make(chan struct{})
	go func() {
		l.readers.Wait()
		close(done)
	}()
	for heard := int64(-1); heard != l.lines.Load(); {
		heard = l.lines.Load()
		select {
		case <-done:
			return
		case <-time.After(outageTimeout):
		}
	}
	l.display.Note("Some logs are incomplete: the cluster stopped sending them.")
}

func (l *logs) stop() {
	l.cancel()
	l.stopWatching()
	l.readers.Wait()
}
