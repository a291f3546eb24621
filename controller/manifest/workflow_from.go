package manifest

import (
	"encoding/json"
	"time"

	"go.yaml.in/yaml/v3"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"oarlock.dev/oarlock/controller/api"
	"oarlock.dev/oarlock/controller/internal/config"
	"oarlock.dev/oarlock/controller/internal/language/plan"
	"oarlock.dev/oarlock/controller/internal/language/spec"
)

// AsWorkflow returns the Workflow that `argo submit --from` makes of a WorkflowTemplate, a ClusterWorkflowTemplate or a
// CronWorkflow, except that it has no owner. Any other document is returned as it is. now is a CronWorkflow's scheduled time.
// [Lint] reports the Workflow's faults at their lines in d.
func (d Document) AsWorkflow(now time.Time) Document {
	from := decodeObject(d.JSON)
	wf := &api.Workflow{TypeMeta: metav1.TypeMeta{APIVersion: api.APIVersion, Kind: api.KindWorkflow}}
	var e editor
	switch d.Kind {
	case api.KindCronWorkflow:
		cron, _ := plan.ReadCron(&from.ObjectMeta, from.Spec, time.UTC, config.Settings{}) // Lint reports its faults.
		wf = cron.Workflow(now)
		// The spec stays as it was written, so that Lint sees all that is wrong with it.
		wf.Name, wf.OwnerReferences, wf.Spec = "", nil, e.open(from.Spec)["workflowSpec"]
		d.root = workflowSpecAsSpec(d.root)
	case api.KindWorkflowTemplate:
		wf.Namespace, wf.Labels = d.Namespace, map[string]string{api.LabelWorkflowTemplate: d.Name}
		wf.Spec = e.encode(spec.Workflow{WorkflowTemplateRef: &spec.WorkflowTemplateRef{Name: d.Name}})
	case api.KindClusterWorkflowTemplate:
		wf.Labels = map[string]string{api.LabelClusterWorkflowTemplate: d.Name}
		wf.Spec = e.encode(spec.Workflow{WorkflowTemplateRef: &spec.WorkflowTemplateRef{Name: d.Name, ClusterScope: true}})
	default:
		return d
	}
	wf.GenerateName = d.Name + "-"
	data, _ := json.Marshal(wf) // Each part of it was read from JSON.
	return Document{File: d.File, APIVersion: api.APIVersion, Kind: api.KindWorkflow, Namespace: wf.Namespace, JSON: data, root: d.root}
}

// workflowSpecAsSpec returns the root of a CronWorkflow in which spec leads to spec.workflowSpec.
func workflowSpecAsSpec(root *yaml.Node) *yaml.Node {
	if root == nil {
		return nil
	}
	_, cronSpec := child(root, "spec")
	if cronSpec == nil {
		return root
	}
	key, value := child(cronSpec, "workflowSpec")
	if key == nil {
		return root
	}
	renamed, moved := *key, *dealias(root)
	renamed.Kind, renamed.Tag, renamed.Value = yaml.ScalarNode, "!!str", "spec"
	// Of two members with one name, the last counts.
	moved.Content = append(moved.Content[:len(moved.Content):len(moved.Content)], &renamed, value)
	return &moved
}
