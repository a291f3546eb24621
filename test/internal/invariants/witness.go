// Package invariants watches one namespace's workflows and pods, apart from the
// controller and its proxies. It sees every version of each object, notes when
// things happen, and holds the controller to the promises that are true of every run:
//
//   - A finished workflow or node does not change, unless a client retries it.
//   - A finished workflow has no open node.
//   - A node runs one pod, and one more for each retry.
package invariants

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/dynamic"
	typedcore "k8s.io/client-go/kubernetes/typed/core/v1"
	"k8s.io/client-go/tools/cache"
	watchtools "k8s.io/client-go/tools/watch"

	"oarlock.dev/oarlock/controller/api"
	"oarlock.dev/oarlock/test/internal/client"
)

// Workflow is the story of one workflow. A time is zero until the thing has happened.
type Workflow struct {
	// Workflow is the latest version, with its nodes expanded.
	*api.Workflow
	Created, Finished, Deleted time.Time
	// Terms lists the first write of each owner.
	Terms []Term

	retries int
}

// Term is the time from which one term of ownership wrote a workflow.
type Term struct {
	Fence string
	From  time.Time
}

// Pod is the story of one pod. A time is zero until the thing has happened.
type Pod struct {
	*corev1.Pod
	Created, Ungated, Started, Exited, Deleted time.Time
}

// Checker holds the stories of the objects made since it started.
type Checker struct {
	mu        sync.Mutex
	workflows map[types.UID]*Workflow
	newest    map[string]*Workflow // by name
	pods      map[types.UID]*Pod
	faults    []string
}

// New returns a witness that sees only what is passed to See.
func New() *Checker {
	return &Checker{workflows: map[types.UID]*Workflow{}, newest: map[string]*Workflow{}, pods: map[types.UID]*Pod{}}
}

// Start watches until ctx ends.
func Start(ctx context.Context, workflows dynamic.ResourceInterface, pods typedcore.PodInterface) (*Checker, error) {
	w := New()
	workflowList, err := workflows.List(ctx, metav1.ListOptions{Limit: 1})
	if err != nil {
		return nil, err
	}
	podList, err := pods.List(ctx, metav1.ListOptions{Limit: 1})
	if err != nil {
		return nil, err
	}
	if err := w.follow(ctx, workflowList.GetResourceVersion(), workflows.Watch); err != nil {
		return nil, err
	}
	return w, w.follow(ctx, podList.ResourceVersion, pods.Watch)
}

// follow uses no informer, which may skip versions.
func (w *Checker) follow(ctx context.Context, version string, open cache.WatchFuncWithContext) error {
	watcher, err := watchtools.NewRetryWatcherWithContext(ctx, version, &cache.ListWatch{WatchFuncWithContext: open})
	if err != nil {
		return err
	}
	go func() {
		for event := range watcher.ResultChan() {
			w.See(event, time.Now())
		}
	}()
	return nil
}

// See takes the next version of a pod, or of a workflow in unstructured form.
func (w *Checker) See(event watch.Event, now time.Time) {
	w.mu.Lock()
	defer w.mu.Unlock()
	switch object := event.Object.(type) {
	case *corev1.Pod:
		w.seePod(event.Type, object, now)
	case *unstructured.Unstructured:
		wf, _ := client.Decode(object) // Some tests damage a status on purpose.
		w.seeWorkflow(event.Type, wf, now)
	default:
		w.faults = append(w.faults, fmt.Sprintf("the witness lost its watch: %v", object))
	}
}

func note(moment *time.Time, happened bool, now time.Time) {
	if happened && moment.IsZero() {
		*moment = now
	}
}

func (w *Checker) seeWorkflow(kind watch.EventType, wf *api.Workflow, now time.Time) {
	if kind == watch.Added {
		story := &Workflow{Workflow: wf, Created: now}
		w.workflows[wf.UID], w.newest[wf.Name] = story, story
	}
	story := w.workflows[wf.UID]
	if story == nil {
		return
	}
	for _, fault := range story.check(wf) {
		w.faults = append(w.faults, fmt.Sprintf("workflow %s, version %s: %s", wf.Name, wf.ResourceVersion, fault))
	}
	if fence := wf.Annotations[api.AnnotationFence]; fence != story.Annotations[api.AnnotationFence] {
		story.Terms = append(story.Terms, Term{fence, now})
	}
	if retried(story.Workflow, wf) {
		story.retries, story.Finished = story.retries+1, time.Time{}
	}
	story.Workflow = wf
	note(&story.Finished, wf.Status.Phase.Finished(), now)
	note(&story.Deleted, kind == watch.Deleted, now)
}

func (w *Checker) seePod(kind watch.EventType, p *corev1.Pod, now time.Time) {
	if kind == watch.Added {
		w.pods[p.UID] = &Pod{Created: now}
	}
	story := w.pods[p.UID]
	if story == nil {
		return
	}
	story.Pod = p
	note(&story.Ungated, len(p.Spec.SchedulingGates) == 0, now)
	note(&story.Deleted, kind == watch.Deleted, now)
	for _, c := range p.Status.ContainerStatuses {
		ended := c.State.Terminated
		note(&story.Started, c.State.Running != nil || ended != nil && !ended.StartedAt.IsZero(), now)
		note(&story.Exited, c.Name == "main" && ended != nil, now)
	}
}

// Workflow returns the newest workflow of this name, or an empty one if none has been seen.
func (w *Checker) Workflow(name string) Workflow {
	w.mu.Lock()
	defer w.mu.Unlock()
	if story := w.newest[name]; story != nil {
		return *story
	}
	return Workflow{Workflow: &api.Workflow{}}
}

// Names returns the name of every workflow seen, sorted.
func (w *Checker) Names() []string {
	w.mu.Lock()
	defer w.mu.Unlock()
	return slices.Sorted(maps.Keys(w.newest))
}

// Pods returns the pods of the workflows of this name, or of all if it is empty, oldest first.
func (w *Checker) Pods(workflow string) (pods []Pod) {
	w.mu.Lock()
	defer w.mu.Unlock()
	for _, p := range w.pods {
		if name := p.Labels[api.LabelWorkflow]; name != "" && (workflow == "" || name == workflow) {
			pods = append(pods, *p)
		}
	}
	slices.SortFunc(pods, func(a, b Pod) int { return a.Created.Compare(b.Created) })
	return pods
}

// Node returns the node with this display name, or an empty one.
func (w Workflow) Node(displayName string) *api.Node {
	for _, n := range w.Status.Nodes {
		if n.DisplayName == displayName {
			return n
		}
	}
	return &api.Node{}
}
