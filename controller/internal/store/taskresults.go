package store

import (
	"context"
	"encoding/json"
	"fmt"
	"net/http"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"oarlock.dev/oarlock/controller/api"
	"oarlock.dev/oarlock/controller/internal/inpod/wire"
)

const labelReported = "workflows.argoproj.io/report-outputs-completed"

// GetReport reads the report that a node's pod has stored as a task result, and the name of the workflow that the result is
// labelled with. The report is nil if there is no such result, or if it is not a helper's.
func GetReport(ctx context.Context, reader Reader, namespace, nodeID string) (report *wire.Report, workflow string, _ error) {
	if nodeID == "" {
		return nil, "", nil
	}
	result, err := reader.Get(ctx, TaskResults, namespace, nodeID)
	if err != nil {
		return nil, "", ignoreNotFound(err)
	}
	if report, err = wire.ParseTaskResult(result.JSON); err != nil {
		return nil, "", nil
	}
	return report, result.Labels[api.LabelWorkflow], nil
}

// PutTaskResult stores a node's outputs as Argo's executor would have, in place of what a helper may have stored.
func (k *Kube) PutTaskResult(ctx context.Context, workflow Key, nodeID, instanceID string, outputs *api.Outputs) error {
	var result struct {
		metav1.TypeMeta
		Metadata struct {
			Name            string                  `json:"name"`
			Labels          map[string]*string      `json:"labels"`
			OwnerReferences []metav1.OwnerReference `json:"ownerReferences"`
		} `json:"metadata"`
		Outputs *api.Outputs `json:"outputs"`
	}
	result.APIVersion, result.Kind, result.Outputs = api.APIVersion, "WorkflowTaskResult", outputs
	meta := &result.Metadata
	meta.Name, meta.Labels = nodeID, map[string]*string{api.LabelWorkflow: &workflow.Name, labelReported: new("true")}
	owner := metav1.OwnerReference{APIVersion: api.APIVersion, Kind: api.KindWorkflow, Name: workflow.Name, UID: workflow.UID}
	meta.OwnerReferences = []metav1.OwnerReference{owner}
	if instanceID != "" {
		meta.Labels[api.LabelInstanceID] = &instanceID
	}
	body, err := json.Marshal(result)
	if err != nil {
		return err
	}
	_, err = send(ctx, k.write(http.MethodPost, TaskResults, workflow.Namespace).Body(body))
	if !apierrors.IsAlreadyExists(err) {
		return err
	}
	meta.Labels[api.LabelShard] = nil
	if body, err = json.Marshal(result); err == nil {
		_, err = send(ctx, k.write(http.MethodPatch, TaskResults, workflow.Namespace).Name(nodeID).Body(body))
	}
	return err
}

// DeleteTaskResultsWhere deletes the task results that labels selects, in namespace or, if that is empty, in all
// for which includes holds.
func (k *Kube) DeleteTaskResultsWhere(ctx context.Context, namespace, labels string, includes func(namespace string) bool) error {
	results, err := k.ListMetadata(ctx, TaskResults, namespace, metav1.ListOptions{LabelSelector: labels})
	if err != nil {
		return err
	}
	for _, result := range results.Items {
		if !includes(result.Namespace) {
			continue
		}
		_, failure := send(ctx, k.request(http.MethodDelete, TaskResults, result.Namespace).Name(result.Name))
		if err == nil && ignoreNotFound(failure) != nil {
			err = fmt.Errorf("deleting task result %s/%s: %w", result.Namespace, result.Name, failure)
		}
	}
	return err
}

// maxFailuresInARow is when a series of deletions is given up. Stopping at the first
// would leave most of a long series to each further try.
const maxFailuresInARow = 3

// DeleteTaskResults implements API. It deletes them one by one, each by its UID, since a
// request for the whole collection could land after a retry and take the new run's.
func (k *Kube) DeleteTaskResults(ctx context.Context, workflow Key) error {
	results, err := k.ListMetadata(ctx, TaskResults, workflow.Namespace, metav1.ListOptions{LabelSelector: ofWorkflow(workflow)})
	if err != nil {
		return err
	}
	var failure error
	inARow := 0
	for _, result := range results.Items {
		if !ownedBy(result, workflow.UID) {
			continue
		}
		options := fmt.Appendf(nil, `{"preconditions":{"uid":%q}}`, result.UID)
		_, err := send(ctx, k.write(http.MethodDelete, TaskResults, workflow.Namespace).Name(result.Name).Body(options))
		if ignoreNotFound(err) == nil {
			inARow = 0
			continue
		}
		failure = err
		inARow++
		if inARow == maxFailuresInARow {
			break
		}
	}
	return failure
}
