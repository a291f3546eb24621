package track

import (
	"bytes"
	"compress/gzip"
	"errors"
	"fmt"
	"io"

	jsoniter "github.com/json-iterator/go"
	"k8s.io/apimachinery/pkg/types"

	"oarlock.dev/oarlock/controller/api"
)

// fastJSON skips what it is not asked for several times faster than encoding/json. A large workflow's versions come to gigabytes.
var fastJSON = jsoniter.Config{CaseSensitive: true}.Froze()

// phases is as much of a workflow as an audit needs.
type phases struct {
	Metadata metadata `json:"metadata"`
	Status   struct {
		Phase api.Phase `json:"phase"`
		Nodes map[string]struct {
			Phase api.Phase `json:"phase"`
		} `json:"nodes"`
		CompressedNodes []byte `json:"compressedNodes"`
	} `json:"status"`
}

// expand uses buffer for the nodes' text.
func (p *phases) expand(buffer *bytes.Buffer) error {
	if len(p.Status.Nodes) > 0 || len(p.Status.CompressedNodes) == 0 {
		return nil
	}
	text, err := gzip.NewReader(bytes.NewReader(p.Status.CompressedNodes))
	if err != nil {
		return err
	}
	buffer.Reset()
	_, err = buffer.ReadFrom(text)
	return errors.Join(err, fastJSON.Unmarshal(buffer.Bytes(), &p.Status.Nodes))
}

// audit reads watch events, and counts each time that a finished node or workflow changed its phase. Nobody retries the
// harness's workflows, so that must never happen.
func audit(events io.Reader) (backwards int, err error) {
	const wholeWorkflow = "" // no node's ID
	finished := map[types.UID]map[string]api.Phase{}
	var buffer bytes.Buffer
	lines := eventsIn(events)
	for lines.Scan() {
		var event struct {
			Object phases `json:"object"`
		}
		wf := &event.Object
		if err = fastJSON.Unmarshal(lines.Bytes(), &event); err == nil {
			err = wf.expand(&buffer)
		}
		if err != nil {
			return 0, fmt.Errorf("check a version of workflow %q: %w", wf.Metadata.Name, err)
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
		for id, phase := range finished[wf.Metadata.UID] {
			if now[id] != phase {
				backwards++
			}
		}
		finished[wf.Metadata.UID] = now
	}
	return backwards, lines.Err()
}
