package load

import (
	"context"
	"encoding/json"
	"fmt"
	"net/http"
	"time"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"

	"oarlock.dev/oarlock/bench/internal/environment"
	"oarlock.dev/oarlock/bench/internal/fakekubelet"
	"oarlock.dev/oarlock/controller/api"
)

// Workflows returns a Submit that creates Workflow objects.
func Workflows(env *environment.Environment, shape Shape) (Submit, error) {
	model, err := env.Adopt(shape.document())
	if err == nil && !env.RealPods {
		err = unstructured.SetNestedField(model.Object, fakekubelet.SchedulerName, "spec", "schedulerName")
	}
	if err != nil {
		return nil, err
	}
	return func(ctx context.Context, name types.NamespacedName) error {
		workflow := model.DeepCopy()
		workflow.SetName(name.Name)
		text, err := workflow.MarshalJSON()
		if err == nil {
			_, err = environment.Send(ctx, env.Workflows(http.MethodPost, name.Namespace).Body(text))
		}
		if err != nil {
			return fmt.Errorf("submit workflow %s: %w", name, err)
		}
		return nil
	}, nil
}

// Resume lets a Suspended workflow go on, by the change that `argo resume` makes.
func Resume(ctx context.Context, env *environment.Environment, name types.NamespacedName) error {
	patch := fmt.Appendf(nil, `{"status":{"nodes":{%q:{"phase":"Succeeded","finishedAt":%q}}}}`,
		api.NodeID(name.Name, name.Name+suspendedNode), time.Now().UTC().Format(time.RFC3339))
	_, err := environment.Send(ctx, env.Workflows(http.MethodPatch, name.Namespace).Suffix(name.Name).
		SetHeader("Content-Type", string(types.MergePatchType)).Body(patch))
	if err != nil {
		return fmt.Errorf("resume workflow %s: %w", name, err)
	}
	return nil
}

// Status reads a workflow's status.
func Status(ctx context.Context, env *environment.Environment, name types.NamespacedName) (api.Status, error) {
	var workflow api.Workflow
	text, err := environment.Send(ctx, env.Workflows(http.MethodGet, name.Namespace).Suffix(name.Name))
	if err == nil {
		err = json.Unmarshal(text, &workflow)
	}
	return workflow.Status, err
}
