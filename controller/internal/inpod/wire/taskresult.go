package wire

import (
	"encoding/json"
	"fmt"
	"maps"
	"slices"
)

// These repeat constants of package api, which would make oarlock-exec too large.
const (
	apiVersion      = "argoproj.io/v1alpha1"
	labelWorkflow   = "workflows.argoproj.io/workflow"
	labelInstanceID = "workflows.argoproj.io/controller-instanceid"
	labelShard      = "oarlock.dev/shard"
)

const (
	labelCompleted = "workflows.argoproj.io/report-outputs-completed"
	// annotationPod is the UID of the pod that wrote last. annotationOutputsOf is the UID of the pod whose outputs the
	// task result holds. The outputs count only if the two are equal. A report of progress sets only the first, so it
	// neither passes off an earlier pod's outputs as its own, nor undoes its own pod's if it arrives late.
	annotationPod       = "oarlock.dev/pod"
	annotationOutputsOf = "oarlock.dev/outputs-of"
)

// taskResult has only fields that Argo's full CRD keeps. Within outputs an absent
// value is written as null, so that a merge patch clears an earlier pod's.
type taskResult struct {
	APIVersion string   `json:"apiVersion"`
	Kind       string   `json:"kind"`
	Metadata   metadata `json:"metadata"`
	Phase      *string  `json:"phase,omitempty"`
	Message    *string  `json:"message,omitempty"`
	Outputs    *outputs `json:"outputs,omitempty"`
	Progress   string   `json:"progress"`
}

type metadata struct {
	Name            string            `json:"name"`
	Labels          map[string]string `json:"labels"`
	Annotations     map[string]string `json:"annotations"`
	OwnerReferences []owner           `json:"ownerReferences"`
}

type owner struct {
	APIVersion string `json:"apiVersion"`
	Kind       string `json:"kind"`
	Name       string `json:"name"`
	UID        string `json:"uid"`
}

type outputs struct {
	Result     *string      `json:"result"`
	Parameters []namedValue `json:"parameters"`
	Artifacts  []named      `json:"artifacts"`
}

type named struct {
	Name string `json:"name"`
}

type namedValue struct {
	Name  string `json:"name"`
	Value string `json:"value"`
}

// TaskResultsPath returns the API path of the collection that takes the task result.
func (d *Delivery) TaskResultsPath() string {
	return "/apis/" + apiVersion + "/namespaces/" + d.Namespace + "/workflowtaskresults"
}

// TaskResult returns the report as a WorkflowTaskResult, fit both to create and to send as a merge patch.
func (d *Delivery) TaskResult(r *Report, shard string) []byte {
	t := taskResult{
		APIVersion: apiVersion,
		Kind:       "WorkflowTaskResult",
		Metadata: metadata{
			Name:            d.NodeID,
			Labels:          map[string]string{labelWorkflow: d.Workflow, labelShard: shard},
			Annotations:     map[string]string{annotationPod: r.PodUID},
			OwnerReferences: []owner{{APIVersion: apiVersion, Kind: "Workflow", Name: d.Workflow, UID: d.WorkflowUID}},
		},
		Progress: r.Progress,
	}
	if d.InstanceID != "" {
		t.Metadata.Labels[labelInstanceID] = d.InstanceID
	}
	if r.Final {
		t.Metadata.Labels[labelCompleted] = "true"
		t.Metadata.Annotations[annotationOutputsOf] = r.PodUID
		t.Phase, t.Message, t.Outputs = new(""), &r.Error, &outputs{Result: r.Result}
		for _, name := range slices.Sorted(maps.Keys(r.Parameters)) {
			t.Outputs.Parameters = append(t.Outputs.Parameters, namedValue{name, r.Parameters[name]})
		}
		for _, name := range r.Artifacts {
			t.Outputs.Artifacts = append(t.Outputs.Artifacts, named{name})
		}
		if r.Verdict != nil {
			t.Phase, t.Message = &r.Verdict.Phase, &r.Verdict.Message
		}
	}
	return marshal(t)
}

// ParseTaskResult reads a WorkflowTaskResult. One that Argo wrote names no pod.
func ParseTaskResult(object []byte) (*Report, error) {
	var t taskResult
	if err := json.Unmarshal(object, &t); err != nil {
		return nil, fmt.Errorf("reading a task result: %w", err)
	}
	if t.Metadata.Annotations[annotationPod] == "" {
		return parseArgoResult(object, &t)
	}
	r := &Report{PodUID: t.Metadata.Annotations[annotationPod], Progress: t.Progress}
	r.Final = r.PodUID == t.Metadata.Annotations[annotationOutputsOf]
	if !r.Final {
		return r, nil
	}
	if t.Message != nil {
		r.Error = *t.Message
	}
	if t.Phase != nil && *t.Phase != "" {
		r.Verdict, r.Error = &Verdict{*t.Phase, r.Error}, ""
	}
	if t.Outputs != nil {
		r.Result = t.Outputs.Result
		for _, a := range t.Outputs.Artifacts {
			r.Artifacts = append(r.Artifacts, a.Name)
		}
		for _, p := range t.Outputs.Parameters {
			if r.Parameters == nil {
				r.Parameters = map[string]string{}
			}
			r.Parameters[p.Name] = p.Value
		}
	}
	return r, nil
}

// parseArgoResult reads a task result that Argo's executor wrote.
func parseArgoResult(object []byte, t *taskResult) (*Report, error) {
	var whole struct {
		Outputs json.RawMessage `json:"outputs"`
	}
	err := json.Unmarshal(object, &whole)
	completed, labelled := t.Metadata.Labels[labelCompleted]
	// Before 3.5.2 there is no label. The executor then writes all outputs at once, as the last thing that it does.
	final := completed == "true" || !labelled && t.Outputs != nil
	return &Report{Final: final, Progress: t.Progress, ArgoOutputs: whole.Outputs}, err
}
