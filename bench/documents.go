package bench

import (
	"encoding/json"
	"time"

	"oarlock.dev/oarlock/controller/api"
	"oarlock.dev/oarlock/controller/manifest"
)

// defaultDeleteDelay is podGC's default delay, in both controllers.
const defaultDeleteDelay = 5 * time.Second

// splitDocuments drops namespaces, as everything goes into the harness's own.
func splitDocuments(docs []manifest.Document) (workflow []byte, others []manifest.Document) {
	for _, d := range docs {
		if d.Kind == "Workflow" && d.APIVersion == api.APIVersion {
			workflow = d.JSON
		} else if d.Kind != "Namespace" {
			others = append(others, d)
		}
	}
	return workflow, others
}

// linger returns the longest delay that the documents ask for before a finished pod is deleted.
func linger(docs []manifest.Document) (longest time.Duration) {
	for _, d := range docs {
		var object struct {
			Spec struct {
				PodGC *struct{ DeleteDelayDuration string }
			}
		}
		if json.Unmarshal(d.JSON, &object) != nil || object.Spec.PodGC == nil {
			continue
		}
		delay, err := time.ParseDuration(object.Spec.PodGC.DeleteDelayDuration)
		if err != nil {
			delay = defaultDeleteDelay
		}
		longest = max(longest, delay)
	}
	return longest
}
