package wire

import "encoding/json"

// parseArgos reads a task result that Argo's executor wrote.
func parseArgos(object []byte, t *taskResult) (*Report, error) {
	var whole struct {
		Outputs json.RawMessage `json:"outputs"`
	}
	err := json.Unmarshal(object, &whole)
	completed, labelled := t.Metadata.Labels[labelCompleted]
	// Before 3.5.2 there is no label. The executor then writes all outputs at once, as the last thing that it does.
	final := completed == "true" || !labelled && t.Outputs != nil
	return &Report{Final: final, Progress: t.Progress, ArgoOutputs: whole.Outputs}, err
}
