package follow

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/dynamic"
	corev1client "k8s.io/client-go/kubernetes/typed/core/v1"
	"k8s.io/client-go/rest"

	"oarlock.dev/oarlock/cmd/internal/gantt"
	"oarlock.dev/oarlock/controller/api"
)

// noticeDelay is how long a new workflow may go untouched before that is worth a note.
const noticeDelay = 10 * time.Second

var workflows = schema.GroupVersionResource{Group: api.Group, Version: api.Version, Resource: "workflows"}

var (
	errDeleted  = errors.New("the workflow was deleted")
	errFinished = errors.New("the workflow has finished")
)

// Display is told what happens, from several goroutines.
type Display interface {
	// Update gives the workflow's newest state, which is never changed afterwards.
	Update(*api.Workflow)
	// Log returns the function that takes the lines of one container.
	Log(nodeName, container string) func(line string)
	// Warn gives a Warning Event about a node's pod.
	Warn(nodeName, text string)
	Note(text string)
}

// Snapshot is a workflow at one moment, with its nodes expanded.
type Snapshot struct {
	Workflow *api.Workflow
	// Object is the whole object, including what Workflow has no field for.
	Object *unstructured.Unstructured
}

func snapshotOf(object *unstructured.Unstructured) (Snapshot, error) {
	s := Snapshot{Workflow: new(api.Workflow), Object: object}
	text, err := object.MarshalJSON()
	if err == nil {
		err = json.Unmarshal(text, s.Workflow)
	}
	if err == nil {
		err = s.Workflow.Status.ExpandNodes()
	}
	if err != nil {
		return s, fmt.Errorf("reading workflow %s: %w", object.GetName(), err)
	}
	maps.DeleteFunc(s.Workflow.Status.Nodes, func(_ string, node *api.Node) bool { return node == nil })
	if status, ok := object.Object["status"].(map[string]any); ok && status["compressedNodes"] != nil {
		status["nodes"] = s.Workflow.Status.Nodes
		delete(status, "compressedNodes")
	}
	return s, nil
}

// Run is one workflow on a cluster.
type Run struct {
	// Chart, if set before Wait, is shown the workflow and its pods.
	Chart *gantt.Chart

	name      string
	uid       types.UID
	created   Snapshot
	workflows dynamic.ResourceInterface
	pods      corev1client.PodInterface
	events    corev1client.EventInterface
}

// New returns the run of a workflow, given the API server's reply to its creation.
func New(config *rest.Config, created *unstructured.Unstructured) (*Run, error) {
	objects, err := dynamic.NewForConfig(config)
	if err != nil {
		return nil, err
	}
	core, err := corev1client.NewForConfig(config)
	if err != nil {
		return nil, err
	}
	r := &Run{
		name: created.GetName(), uid: created.GetUID(),
		workflows: objects.Resource(workflows).Namespace(created.GetNamespace()),
		pods:      core.Pods(created.GetNamespace()),
		events:    core.Events(created.GetNamespace()),
	}
	r.created, err = snapshotOf(created)
	return r, err
}

// Wait shows the workflow and its logs until it has finished and they are complete.
// It returns the last state that it saw, also with an error.
func (r *Run) Wait(ctx context.Context, display Display) (Snapshot, error) {
	logs := followLogs(ctx, r, display)
	defer logs.stop()
	unnoticed := time.AfterFunc(noticeDelay, func() {
		display.Note("No controller has taken the workflow up yet. `oarlock shards` shows whether any is running.")
	})
	defer unnoticed.Stop()

	last := r.created
	r.Chart.SeeWorkflow(last.Workflow, time.Now())
	display.Update(last.Workflow)
	see := func(object *unstructured.Unstructured) error {
		now := time.Now()
		if object.GetUID() != r.uid {
			return errDeleted
		}
		seen, err := snapshotOf(object)
		if err != nil {
			return err
		}
		if seen.Workflow.Status.OffloadNodeStatusVersion != "" && last.Workflow.Status.OffloadNodeStatusVersion == "" {
			display.Note("The workflow's nodes have moved to the database. Its logs and result still show here; " +
				"to see or resume its steps, use `argo` through Argo Server.")
		}
		last = seen
		r.Chart.SeeWorkflow(last.Workflow, now)
		display.Update(last.Workflow)
		if last.Workflow.Status.Phase != "" {
			unnoticed.Stop()
		}
		if last.Workflow.Status.Phase.Completed() {
			return errFinished
		}
		return nil
	}
	err := keepUp(ctx, r.workflows, metav1.ListOptions{FieldSelector: "metadata.name=" + r.name},
		func(found *unstructured.UnstructuredList) error {
			if len(found.Items) == 0 {
				return errDeleted
			}
			return see(&found.Items[0])
		},
		func(event watch.Event) error {
			err := see(event.Object.(*unstructured.Unstructured))
			if err == nil && event.Type == watch.Deleted {
				return errDeleted
			}
			return err
		})
	if !errors.Is(err, errFinished) {
		return last, err
	}
	logs.drain()
	return last, nil
}
