// Package invariants watches one namespace's workflows and pods, independently of the controller and its proxies. It sees
// every version of each object, records when things happen, and checks the promises that hold in every run:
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

// Workflow is the history of one workflow. A time is zero until the thing has happened.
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

// Pod is the history of one pod. A time is zero until the thing has happened.
type Pod struct {
	*corev1.Pod
	Created, Ungated, Started, Exited, Deleted time.Time
}

// Checker holds the histories of the objects made since it started.
type Checker struct {
	mu        sync.Mutex
	workflows map[types.UID]*Workflow
	newest    map[string]*Workflow // by name
	pods      map[types.UID]*Pod
	faults    []string
}

// New returns a checker that sees only what is passed to See.
func New() *Checker {
	return &Checker{workflows: map[types.UID]*Workflow{}, newest: map[string]*Workflow{}, pods: map[types.UID]*Pod{}}
}

// Start watches until ctx ends.
func Start(ctx context.Context, workflows dynamic.ResourceInterface, pods typedcore.PodInterface) (*Checker, error) {
	c := New()
	workflowList, err := workflows.List(ctx, metav1.ListOptions{Limit: 1})
	if err != nil {
		return nil, err
	}
	podList, err := pods.List(ctx, metav1.ListOptions{Limit: 1})
	if err != nil {
		return nil, err
	}
	if err := c.follow(ctx, workflowList.GetResourceVersion(), workflows.Watch); err != nil {
		return nil, err
	}
	return c, c.follow(ctx, podList.ResourceVersion, pods.Watch)
}

// follow watches directly, because an informer may skip versions.
func (c *Checker) follow(ctx context.Context, version string, open cache.WatchFuncWithContext) error {
	watcher, err := watchtools.NewRetryWatcherWithContext(ctx, version, &cache.ListWatch{WatchFuncWithContext: open})
	if err != nil {
		return err
	}
	go func() {
		for event := range watcher.ResultChan() {
			c.See(event, time.Now())
		}
	}()
	return nil
}

// See takes the next version of a pod, or of a workflow in unstructured form.
func (c *Checker) See(event watch.Event, now time.Time) {
	c.mu.Lock()
	defer c.mu.Unlock()
	switch object := event.Object.(type) {
	case *corev1.Pod:
		c.seePod(event.Type, object, now)
	case *unstructured.Unstructured:
		wf, _ := client.Decode(object) // Some tests damage a status on purpose.
		c.seeWorkflow(event.Type, wf, now)
	default:
		c.faults = append(c.faults, fmt.Sprintf("the invariant checker lost its watch: %v", object))
	}
}

func note(moment *time.Time, happened bool, now time.Time) {
	if happened && moment.IsZero() {
		*moment = now
	}
}

func (c *Checker) seeWorkflow(kind watch.EventType, wf *api.Workflow, now time.Time) {
	if kind == watch.Added {
		history := &Workflow{Workflow: wf, Created: now}
		c.workflows[wf.UID], c.newest[wf.Name] = history, history
	}
	history := c.workflows[wf.UID]
	if history == nil {
		return
	}
	for _, fault := range history.check(wf) {
		c.faults = append(c.faults, fmt.Sprintf("workflow %s, version %s: %s", wf.Name, wf.ResourceVersion, fault))
	}
	if fence := wf.Annotations[api.AnnotationFence]; fence != history.Annotations[api.AnnotationFence] {
		history.Terms = append(history.Terms, Term{fence, now})
	}
	if retried(history.Workflow, wf) {
		history.retries, history.Finished = history.retries+1, time.Time{}
	}
	history.Workflow = wf
	note(&history.Finished, wf.Status.Phase.Finished(), now)
	note(&history.Deleted, kind == watch.Deleted, now)
}

func (c *Checker) seePod(kind watch.EventType, p *corev1.Pod, now time.Time) {
	if kind == watch.Added {
		c.pods[p.UID] = &Pod{Created: now}
	}
	history := c.pods[p.UID]
	if history == nil {
		return
	}
	history.Pod = p
	note(&history.Ungated, len(p.Spec.SchedulingGates) == 0, now)
	note(&history.Deleted, kind == watch.Deleted, now)
	for _, container := range p.Status.ContainerStatuses {
		ended := container.State.Terminated
		note(&history.Started, container.State.Running != nil || ended != nil && !ended.StartedAt.IsZero(), now)
		note(&history.Exited, container.Name == "main" && ended != nil, now)
	}
}

// Workflow returns the newest workflow of this name, or an empty one if none has been seen.
func (c *Checker) Workflow(name string) Workflow {
	c.mu.Lock()
	defer c.mu.Unlock()
	if history := c.newest[name]; history != nil {
		return *history
	}
	return Workflow{Workflow: &api.Workflow{}}
}

// Names returns the name of every workflow seen, sorted.
func (c *Checker) Names() []string {
	c.mu.Lock()
	defer c.mu.Unlock()
	return slices.Sorted(maps.Keys(c.newest))
}

// Pods returns the pods of the workflows of this name, or of all if it is empty, oldest first.
func (c *Checker) Pods(workflow string) (pods []Pod) {
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, p := range c.pods {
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
