package follow

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/util/retry"

	"oarlock.dev/oarlock/controller/api"
)

// conflicts retries for long enough to get a write in between those of a busy workflow's controller.
var conflicts = wait.Backoff{Steps: 50, Duration: 20 * time.Millisecond, Jitter: 1}

// Answer is what a person says to a suspended step or workflow.
type Answer struct {
	// NodeID is empty if it is the whole workflow that is suspended.
	NodeID string
	// Refused fails the step, or stops the workflow.
	Refused bool
	// Values are the step's supplied outputs.
	Values map[string]string
}

// Terminate ends the workflow at once, as `argo terminate` does.
func (r *Run) Terminate(ctx context.Context) error {
	return r.patchSpec(ctx, `{"shutdown":"Terminate"}`)
}

func (r *Run) patchSpec(ctx context.Context, spec string) error {
	patch := fmt.Appendf(nil, `{"metadata":{"uid":%q},"spec":%s}`, r.uid, spec)
	_, err := r.workflows.Patch(ctx, r.name, types.MergePatchType, patch, metav1.PatchOptions{})
	return err
}

// Answer writes an answer as `argo node set` and `argo resume` would.
func (r *Run) Answer(ctx context.Context, answer Answer) error {
	switch {
	case answer.NodeID == "" && answer.Refused:
		return r.patchSpec(ctx, `{"suspend":null,"shutdown":"Stop"}`)
	case answer.NodeID == "":
		return r.patchSpec(ctx, `{"suspend":null}`)
	}
	return retry.RetryOnConflict(conflicts, func() error {
		object, err := r.workflows.Get(ctx, r.name, metav1.GetOptions{})
		if err != nil {
			return err
		}
		if object.GetUID() != r.uid {
			return errDeleted
		}
		if err := applyAnswer(object, answer, time.Now()); err != nil {
			return err
		}
		_, err = r.workflows.Update(ctx, object, metav1.UpdateOptions{})
		return err
	})
}

func applyAnswer(object *unstructured.Unstructured, answer Answer, now time.Time) error {
	compressed, _, _ := unstructured.NestedString(object.Object, "status", "compressedNodes")
	snapshot, err := snapshotOf(object)
	if err != nil {
		return err
	}
	status := &snapshot.Workflow.Status
	node := status.Nodes[answer.NodeID]
	if node == nil || node.Phase != api.Running {
		return errors.New("the step no longer waits")
	}
	node.Phase, node.Message, node.FinishedAt = api.Succeeded, "", metav1.NewTime(now)
	if answer.Refused {
		node.Phase, node.Message = api.Failed, "refused at the terminal"
	} else {
		supply(status, node, answer.Values)
	}

	stored := object.Object["status"].(map[string]any)
	if status.Outputs != nil {
		stored["outputs"] = status.Outputs
	}
	if compressed == "" {
		stored["nodes"].(map[string]any)[node.ID] = node
		return nil
	}
	delete(stored, "nodes")
	stored["compressedNodes"], err = compress(status.Nodes)
	return err
}

// supply fills in a node's outputs, and exports those that have a global name.
func supply(status *api.Status, node *api.Node, values map[string]string) {
	if node.Outputs == nil {
		return
	}
	for i := range node.Outputs.Parameters {
		output := &node.Outputs.Parameters[i]
		value, ok := values[output.Name]
		if !ok {
			continue
		}
		output.Value, output.ValueFrom = new(api.Text(value)), nil
		if output.GlobalName == "" {
			continue
		}
		if status.Outputs == nil {
			status.Outputs = new(api.Outputs)
		}
		others := slices.DeleteFunc(status.Outputs.Parameters, func(p api.Parameter) bool { return p.Name == output.GlobalName })
		status.Outputs.Parameters = slices.Concat(others, []api.Parameter{{Name: output.GlobalName, Value: output.Value}})
	}
}

func compress(nodes map[string]*api.Node) (string, error) {
	text, err := json.Marshal(nodes)
	return api.CompressNodes(text), err
}
