package load

import (
	"encoding/json"
	"fmt"
	"hash/crc32"
	"strings"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"

	"oarlock.dev/oarlock/controller/api"
)

// An Original is a workflow as a controller has left it. Its copies are what that controller would have left under other names.
type Original struct {
	workflow api.Workflow
	text     string
}

// NewOriginal takes a workflow's JSON. Its nodes must not be compressed, and its name must be no part of its spec.
func NewOriginal(text []byte) (*Original, error) {
	o, object := &Original{}, &unstructured.Unstructured{}
	if err := json.Unmarshal(text, &o.workflow); err != nil {
		return nil, err
	}
	if o.workflow.Status.CompressedNodes != "" {
		return nil, fmt.Errorf("workflow %s is too large to be copied: give it fewer steps", o.workflow.Name)
	}
	if err := object.UnmarshalJSON(text); err != nil {
		return nil, err
	}
	object.SetResourceVersion("")
	text, err := object.MarshalJSON()
	o.text = string(text)
	return o, err
}

// Copy returns the workflow's JSON under another name and UID. The UID should be of the same shard.
func (o *Original) Copy(name string, uid types.UID) []byte {
	wf := &o.workflow
	var pairs []string
	for id, node := range wf.Status.Nodes {
		if id != wf.Name {
			pairs = append(pairs, id, api.NodeID(name, name+strings.TrimPrefix(node.Name, wf.Name)))
		}
	}
	// A checkpoint ends with a checksum of the name and the stamp, and the stamp holds the UID.
	if checkpoint := wf.Annotations[api.AnnotationCheckpoint]; checkpoint != "" {
		stamp := strings.ReplaceAll(wf.Annotations[api.AnnotationFence], string(wf.UID), string(uid))
		counts := checkpoint[:strings.LastIndex(checkpoint, "/")+1]
		pairs = append(pairs, checkpoint, fmt.Sprintf("%s%x", counts, crc32.ChecksumIEEE([]byte(name+"/"+stamp))))
	}
	return []byte(strings.NewReplacer(append(pairs, wf.Name, name, string(wf.UID), string(uid))...).Replace(o.text))
}
