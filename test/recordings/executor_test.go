package recordings

import (
	"context"
	"encoding/json"
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"

	"oarlock.dev/oarlock/controller/api"
	"oarlock.dev/oarlock/test/generate"
)

const labelReported = "workflows.argoproj.io/report-outputs-completed"

// outputs are as much of a template's outputs as generated workflows have.
type outputs struct {
	Parameters []struct {
		Name      string          `json:"name"`
		Value     string          `json:"value"`
		ValueFrom json.RawMessage `json:"valueFrom"`
	} `json:"parameters,omitempty"`
	Result *string `json:"result,omitempty"`
}

type taskResult struct {
	metav1.ObjectMeta `json:"metadata"`
	Outputs           outputs `json:"outputs"`
}

// openResult makes the empty WorkflowTaskResult with which Argo's executor starts.
func (n *node) openResult(ctx context.Context, pod *corev1.Pod) error {
	workflow := metav1.GetControllerOf(pod)
	result := &unstructured.Unstructured{}
	result.SetAPIVersion(workflow.APIVersion)
	result.SetKind("WorkflowTaskResult")
	result.SetName(pod.Annotations[api.AnnotationNodeID])
	result.SetLabels(map[string]string{api.LabelWorkflow: workflow.Name, labelReported: "false"})
	result.SetOwnerReferences([]metav1.OwnerReference{{APIVersion: workflow.APIVersion, Kind: workflow.Kind, Name: workflow.Name, UID: workflow.UID}})
	_, err := n.results.Create(ctx, result, metav1.CreateOptions{})
	return err
}

// closeResult reports the outputs, as Argo's executor does for a pod that failed too.
func (n *node) closeResult(ctx context.Context, pod *corev1.Pod, result generate.Result) error {
	var report taskResult
	var template struct{ Outputs outputs }
	if err := json.Unmarshal([]byte(variable(pod, "ARGO_TEMPLATE")), &template); err != nil {
		return fmt.Errorf("ARGO_TEMPLATE: %w", err)
	}
	report.Labels, report.Outputs = map[string]string{labelReported: "true"}, template.Outputs
	for i := range report.Outputs.Parameters {
		report.Outputs.Parameters[i].Value = result.Output
	}
	if variable(pod, "ARGO_INCLUDE_SCRIPT_OUTPUT") == "true" {
		report.Outputs.Result = &result.Stdout
	}
	patch, err := json.Marshal(report)
	if err != nil {
		return err
	}
	_, err = n.results.Patch(ctx, pod.Annotations[api.AnnotationNodeID], types.MergePatchType, patch, metav1.PatchOptions{})
	return err
}

// variable returns what Argo tells its executor under a name, in whichever container.
func variable(pod *corev1.Pod, name string) string {
	for _, c := range slices.Concat(pod.Spec.InitContainers, pod.Spec.Containers) {
		if i := slices.IndexFunc(c.Env, func(v corev1.EnvVar) bool { return v.Name == name }); i >= 0 {
			return c.Env[i].Value
		}
	}
	return ""
}
