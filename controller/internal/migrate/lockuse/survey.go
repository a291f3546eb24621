package lockuse

import (
	"context"
	"encoding/json"
	"fmt"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"oarlock.dev/oarlock/controller/api"
	"oarlock.dev/oarlock/controller/internal/store"
)

// Survey returns, sorted, the uses of one instanceID's unfinished workflows and CronWorkflows, and of every
// WorkflowTemplate, in namespace or, if that is empty, in all. A kind whose CRD is not installed has none.
func Survey(ctx context.Context, kube *store.Kube, namespace, instanceID string, workflowDefaults json.RawMessage) ([]Use, error) {
	finder := NewFinder(kube, workflowDefaults)
	var uses []Use
	for _, each := range []struct {
		kind     string
		resource store.Resource
		labels   string
	}{
		{api.KindWorkflow, store.Workflows, store.OfInstance(instanceID) + "," + api.LabelCompleted + "!=true"},
		{api.KindCronWorkflow, store.CronWorkflows, store.OfInstance(instanceID)},
		// A workflow may refer to a template whatever its labels.
		{api.KindWorkflowTemplate, store.WorkflowTemplates, ""},
	} {
		var failure error
		_, err := kube.Each(ctx, each.resource, namespace, each.labels, store.Whole, func(o *store.Object) {
			if failure == nil {
				var own []Use
				own, failure = finder.Of(ctx, each.kind, o)
				uses = append(uses, own...)
			}
		})
		if err != nil && !apierrors.IsNotFound(err) {
			return nil, fmt.Errorf("listing %s: %w", each.resource, err)
		}
		if failure != nil {
			return nil, failure
		}
	}
	return sorted(uses), nil
}
