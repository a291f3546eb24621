package timeline

import (
	"encoding/json"
	"testing"
	"time"

	"oarlock.dev/oarlock/controller/api"
)

func TestANullNodeHasNoSpan(t *testing.T) {
	var wf api.Workflow
	const stored = `{"metadata":{"name":"w","creationTimestamp":"2030-01-02T03:04:00Z"},"status":{"phase":"Running","startedAt":"2030-01-02T03:04:09Z",
		"nodes":{"w-1":null,"w":{"id":"w","name":"w","type":"Steps","phase":"Running","startedAt":"2030-01-02T03:04:09Z"}}}}`
	if err := json.Unmarshal([]byte(stored), &wf); err != nil {
		t.Fatal(err)
	}
	spans := Of(&wf, nil, nil, wf.Status.StartedAt.Add(time.Minute))
	if len(spans) != 2 || spans["w"].End.Sub(spans["w"].Start) != time.Minute {
		t.Errorf("got %+v", spans)
	}
}
