package wire

import "encoding/json"

// parseArgos reads a task result that Argo's executor wrote.
func parseArgos(object []byte, t *taskResult) (*Report, error) {
	var whole struct {
		Outputs json.RawMessage `json:"outputs"`
	}
	err := json.Unmarshal(object, &whole)
	return &Report{Final: t.Metadata.Labels[labelCompleted] == "true", Progress: t.Progress, ArgoOutputs: whole.Outputs}, err
}
