package fakekubelet

import (
	"encoding/json"
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"oarlock.dev/oarlock/controller/api"
)

// A message is one container's termination message.
type message struct{ container, text string }

// oarlockReport returns what oarlock-exec would say in the pod, if the pod has it.
func oarlockReport(p *corev1.Pod, output string) message {
	var layout struct {
		Reporter string
		Outputs  []struct{ Name string }
	}
	if json.Unmarshal([]byte(p.Annotations["oarlock.dev/layout"]), &layout) != nil || layout.Reporter == "" {
		return message{}
	}
	report := struct {
		Result     string            `json:"result"`
		Parameters map[string]string `json:"parameters"`
	}{output, map[string]string{}}
	for _, parameter := range layout.Outputs {
		report.Parameters[parameter.Name] = output
	}
	text, _ := json.Marshal(report) // Strings always marshal.
	return message{layout.Reporter, "oarlock-report/1 " + string(text) + "\n"}
}

type argoOutputs struct {
	Parameters []struct {
		Name  string `json:"name"`
		Value string `json:"value"`
	} `json:"parameters,omitempty"`
	Result *string `json:"result,omitempty"`
}

// argoTaskResult returns the task result of one of Argo's pods, or nil for any other.
// The real executor creates it and then marks it complete. Doing both in one write is to Argo's advantage.
func argoTaskResult(p *corev1.Pod, output string) ([]byte, error) {
	nodeID := variable(p, "ARGO_NODE_ID")
	if _, ours := p.Annotations[api.AnnotationFence]; ours || nodeID == "" {
		return nil, nil
	}
	var template struct{ Outputs argoOutputs }
	// A template too large for a variable is in a ConfigMap, and then its outputs are left out.
	_ = json.Unmarshal([]byte(variable(p, "ARGO_TEMPLATE")), &template)
	outputs := template.Outputs
	for i := range outputs.Parameters {
		outputs.Parameters[i].Value = output
	}
	if variable(p, "ARGO_INCLUDE_SCRIPT_OUTPUT") == "true" {
		outputs.Result = &output
	}
	owner := metav1.GetControllerOf(p)
	if owner == nil {
		return nil, fmt.Errorf("it has no owner, though it runs node %s", nodeID)
	}
	labels := map[string]string{api.LabelWorkflow: owner.Name, "workflows.argoproj.io/report-outputs-completed": "true"}
	if id := p.Labels[api.LabelInstanceID]; id != "" {
		labels[api.LabelInstanceID] = id
	}
	return json.Marshal(struct {
		metav1.TypeMeta
		Metadata metav1.ObjectMeta `json:"metadata"`
		Outputs  argoOutputs       `json:"outputs,omitzero"`
	}{
		metav1.TypeMeta{APIVersion: api.APIVersion, Kind: "WorkflowTaskResult"},
		metav1.ObjectMeta{Name: nodeID, Labels: labels, OwnerReferences: []metav1.OwnerReference{
			{APIVersion: owner.APIVersion, Kind: owner.Kind, Name: owner.Name, UID: owner.UID},
		}},
		outputs,
	})
}

// variable returns a variable's value from the first of the pod's containers that sets it.
func variable(p *corev1.Pod, name string) string {
	for _, c := range slices.Concat(p.Spec.InitContainers, p.Spec.Containers) {
		if i := slices.IndexFunc(c.Env, func(v corev1.EnvVar) bool { return v.Name == name }); i >= 0 {
			return c.Env[i].Value
		}
	}
	return ""
}
