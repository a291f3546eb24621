package track

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"

	"k8s.io/apimachinery/pkg/types"

	"oarlock.dev/oarlock/controller/api"
)

// audit reads watch events, and counts each time that a finished node or workflow changed its phase. Nobody retries the
// harness's workflows, so that must never happen.
func audit(events io.Reader) (backwards int, err error) {
	const wholeWorkflow = "" // no node's ID
	finished := map[types.UID]map[string]api.Phase{}
	for decoder := json.NewDecoder(events); ; {
		var event struct{ Object api.Workflow }
		if err = decoder.Decode(&event); errors.Is(err, io.EOF) {
			return backwards, nil
		}
		wf := &event.Object
		if err == nil {
			err = wf.Status.ExpandNodes()
		}
		if err != nil {
			return 0, fmt.Errorf("check a version of workflow %q: %w", wf.Name, err)
		}
		now := map[string]api.Phase{}
		for id, node := range wf.Status.Nodes {
			if node.Phase.Finished() {
				now[id] = node.Phase
			}
		}
		if wf.Status.Phase.Finished() {
			now[wholeWorkflow] = wf.Status.Phase
		}
		for id, phase := range finished[wf.UID] {
			if now[id] != phase {
				backwards++
			}
		}
		finished[wf.UID] = now
	}
}
