package track

import (
	"bufio"
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"os"
	"sync"
	"sync/atomic"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/tools/cache"
	watchtools "k8s.io/client-go/tools/watch"

	"oarlock.dev/oarlock/bench/internal/environment"
	"oarlock.dev/oarlock/controller/api"
)

// maxEvent is twice what the API server takes in one request.
const maxEvent = 6 << 20

// Watcher feeds a recorder.
type Watcher struct {
	env      *environment.Environment
	recorder *Recorder
	stop     context.CancelFunc
	running  sync.WaitGroup
	keeping  atomic.Pointer[Kept]

	mu    sync.Mutex
	spool *os.File
	// written is the bytes of all versions of the workflows, and kept those of each one's last.
	written int
	kept    map[types.UID]int
}

// Handlers are told what a watcher sees. They must not block.
type Handlers struct {
	// Pod gets every version of each pod, after the recorder has seen it, with the result of SeePod.
	Pod func(p *corev1.Pod, started bool)
	// Fail is called if a watch is lost, which makes the record incomplete.
	Fail func(error)
}

// Watch follows what happens in the environment's namespaces from now on, until Stop.
func Watch(ctx context.Context, env *environment.Environment, recorder *Recorder, handlers Handlers) (_ *Watcher, err error) {
	w := &Watcher{env: env, recorder: recorder, kept: map[types.UID]int{}}
	if w.spool, err = os.CreateTemp(env.Cluster.Dir(), "workflows-"); err != nil {
		return nil, err
	}
	ctx, w.stop = context.WithCancel(ctx)
	for _, namespace := range env.Namespaces {
		pods, podErr := w.openPods(ctx, namespace)
		version, workflowErr := w.workflowVersion(ctx, namespace)
		if err := errors.Join(podErr, workflowErr); err != nil {
			w.Stop()
			return nil, fmt.Errorf("watch namespace %s: %w", namespace, err)
		}
		for _, follow := range []func() error{
			func() error { return w.followPods(pods, handlers.Pod) },
			func() error { return w.followWorkflows(ctx, namespace, version) },
		} {
			w.running.Go(func() {
				if err := follow(); ctx.Err() == nil {
					handlers.Fail(fmt.Errorf("the harness lost its watch of namespace %s: %w", namespace, err))
				}
			})
		}
	}
	return w, nil
}

// Stop ends the watches. It may be called more than once.
func (w *Watcher) Stop() {
	w.stop()
	w.running.Wait()
	w.spool.Close()
}

// Audit stops the watcher, and counts the nodes and workflows that changed after they had finished.
func (w *Watcher) Audit() (backwards int, err error) {
	w.Stop()
	events, err := os.Open(w.spool.Name())
	if err != nil {
		return 0, err
	}
	defer events.Close()
	return audit(events)
}

// Stored returns the bytes of JSON in every version of the workflows so far, and in their last versions alone.
func (w *Watcher) Stored() (written, kept int) {
	w.mu.Lock()
	defer w.mu.Unlock()
	for _, size := range w.kept {
		kept += size
	}
	return w.written, kept
}

// openPods uses no informer, which may skip versions.
func (w *Watcher) openPods(ctx context.Context, namespace string) (watch.Interface, error) {
	pods := w.env.Client.CoreV1().Pods(namespace)
	list, err := pods.List(ctx, metav1.ListOptions{Limit: 1})
	if err != nil {
		return nil, err
	}
	return watchtools.NewRetryWatcherWithContext(ctx, list.ResourceVersion, &cache.ListWatch{WatchFuncWithContext: pods.Watch})
}

func (w *Watcher) followPods(pods watch.Interface, handle func(*corev1.Pod, bool)) error {
	for event := range pods.ResultChan() {
		p, ok := event.Object.(*corev1.Pod)
		if !ok {
			return apierrors.FromObject(event.Object)
		}
		handle(p, w.recorder.SeePod(p, event.Type == watch.Deleted, time.Now()))
	}
	return io.ErrUnexpectedEOF
}

func (w *Watcher) workflowVersion(ctx context.Context, namespace string) (string, error) {
	text, err := environment.Send(ctx, w.env.Workflows(http.MethodGet, namespace).Param("limit", "1"))
	if err != nil {
		return "", err
	}
	var list metav1.PartialObjectMetadataList
	err = json.Unmarshal(text, &list)
	return list.ResourceVersion, err
}

// followWorkflows opens the watch again each time that the API server ends it.
func (w *Watcher) followWorkflows(ctx context.Context, namespace, version string) error {
	for {
		stream, err := w.env.Workflows(http.MethodGet, namespace).
			Param("watch", "true").Param("allowWatchBookmarks", "true").Param("resourceVersion", version).Stream(ctx)
		if err != nil {
			return err
		}
		version, err = w.readWorkflows(stream, version)
		if err := errors.Join(err, stream.Close()); err != nil {
			return err
		}
	}
}

// readWorkflows returns the last version in a stream of events, one on each line.
func (w *Watcher) readWorkflows(stream io.Reader, version string) (string, error) {
	lines := eventsIn(stream)
	for lines.Scan() {
		meta, err := metadataOf(lines.Bytes())
		if err != nil || meta.ResourceVersion == "" {
			return "", fmt.Errorf("the API server sent %.300q", lines.Bytes())
		}
		version = meta.ResourceVersion
		name := types.NamespacedName{Namespace: meta.Namespace, Name: meta.Name}
		now := time.Now()
		w.recorder.SeeWorkflow(name, meta.UID, api.Phase(meta.Labels[api.LabelPhase]), now)
		w.recorder.SeeObject(name, meta.UID, meta.Labels, bytes.HasPrefix(lines.Bytes(), deleted), now)
		if err := w.keeping.Load().see(meta, lines.Bytes()); err != nil {
			return "", err
		}
		w.mu.Lock()
		_, err = w.spool.Write(lines.Bytes())
		if meta.UID != "" {
			w.written, w.kept[meta.UID] = w.written+len(lines.Bytes()), len(lines.Bytes())
		}
		w.mu.Unlock()
		if err != nil {
			return "", err
		}
	}
	if errors.Is(lines.Err(), bufio.ErrTooLong) {
		return "", lines.Err()
	}
	return version, nil
}

// deleted is how the event of a deletion begins.
var deleted = []byte(`{"type":"DELETED"`)

func eventsIn(stream io.Reader) *bufio.Scanner {
	lines := bufio.NewScanner(stream)
	lines.Buffer(make([]byte, 64<<10), maxEvent)
	lines.Split(wholeLines)
	return lines
}

// wholeLines drops an event that was cut short. The next watch brings it again.
func wholeLines(data []byte, _ bool) (advance int, line []byte, err error) {
	if end := bytes.IndexByte(data, '\n') + 1; end > 0 {
		return end, data[:end], nil
	}
	return 0, nil, nil
}

type metadata struct {
	Namespace       string            `json:"namespace"`
	Name            string            `json:"name"`
	UID             types.UID         `json:"uid"`
	ResourceVersion string            `json:"resourceVersion"`
	Labels          map[string]string `json:"labels"`
}

// metadataOf reads an event only as far as its object's metadata, which the API server sorts before spec and status.
func metadataOf(event []byte) (meta metadata, err error) {
	reader := fastJSON.BorrowIterator(event)
	defer fastJSON.ReturnIterator(reader)
	for _, wanted := range []string{"object", "metadata"} {
		for field := reader.ReadObject(); field != wanted && field != ""; field = reader.ReadObject() {
			reader.Skip()
		}
	}
	reader.ReadVal(&meta)
	return meta, reader.Error
}
