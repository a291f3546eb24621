package store

import (
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"oarlock.dev/oarlock/controller/api"
)

// maxWorkflowSize is the size at which Argo starts to compress nodes, and at which it gives up if that is not enough.
// It leaves a third of etcd's default limit free, for the write that ends the workflow.
const maxWorkflowSize = 1 << 20

// maxNodesSize keeps compressed nodes well within what api.ExpandNodes will read back.
const maxNodesSize = 48 << 20

// A workflow that is past either limit may grow by this much more, in order to end.
const (
	workflowSizeToEnd = 384 << 10
	nodesSizeToEnd    = 8 << 20
)

// Encoding is a workflow ready to be written.
type Encoding struct {
	JSON []byte
	// Size is the length of JSON before any compression, which is what the write cost to make.
	Size int
}

// Oversize says why the workflow must not be allowed to grow further, or is nil.
func (e Encoding) Oversize() error {
	if len(e.JSON) <= maxWorkflowSize && e.Size <= maxNodesSize {
		return nil
	}
	return &OversizeError{size: e.Size, stored: len(e.JSON)}
}

// FitsToEnd reports whether a workflow that is Oversize can still be stored.
func (e Encoding) FitsToEnd() bool {
	return len(e.JSON) <= maxWorkflowSize+workflowSizeToEnd && e.Size <= maxNodesSize+nodesSizeToEnd
}

// OversizeError says that a workflow is past a limit of size, and how to get room.
type OversizeError struct{ size, stored int }

func (e *OversizeError) Error() string {
	const tooLong = "workflow is longer than maximum allowed size. "
	const remedy = "To get room, pass large values as artifacts and not as parameters, or split the workflow"
	if e.size > maxNodesSize {
		return fmt.Sprintf(tooLong+"It takes %d bytes, and the limit is %d. "+remedy, e.size, maxNodesSize)
	}
	return fmt.Sprintf(tooLong+"It takes %d bytes with its nodes compressed, and the limit is %d. "+remedy+
		", or set persistence.nodeStatusOffLoad to keep its nodes in a database", e.stored, maxWorkflowSize)
}

// Encode returns the workflow as it now stands, with its nodes compressed if it is large.
func (d *Document) Encode() (Encoding, error) {
	e, err := d.encodeParts(d.metadataToWrite())
	if err != nil {
		return Encoding{}, err
	}
	size := e.size()
	if nodes := e.status["nodes"]; size > maxWorkflowSize && nodes != nil {
		delete(e.status, "nodes")
		e.status["compressedNodes"] = []byte(`"` + api.CompressNodes(nodes) + `"`)
	}
	return Encoding{JSON: e.join(), Size: size}, nil
}

// parts is an encoded workflow whose status is not yet joined to the rest.
type parts struct{ top, status fields }

func (e parts) size() int { return e.top.size() + len(`"status":,`) + e.status.size() }

func (e parts) join() []byte {
	e.top["status"] = e.status.object()
	return e.top.object()
}

// metadataToWrite has one empty entry in managedFields. That tells the API server to stop tracking fields, which halves its work.
func (d *Document) metadataToWrite() metav1.ObjectMeta {
	meta := d.Workflow.ObjectMeta
	meta.ManagedFields = []metav1.ManagedFieldsEntry{{}}
	return meta
}

func (d *Document) encodeParts(meta metav1.ObjectMeta) (parts, error) {
	metaJSON, metaErr := json.Marshal(&meta)
	status, statusErr := d.encodeStatus()
	nodes, nodesErr := d.encodeNodes()
	if err := errors.Join(metaErr, statusErr, nodesErr); err != nil {
		return parts{}, err
	}

	top := fields{"apiVersion": []byte(`"` + api.APIVersion + `"`), "kind": []byte(`"Workflow"`), "metadata": metaJSON}
	maps.Copy(top, d.foreign)
	if d.Workflow.Spec != nil {
		top["spec"] = d.Workflow.Spec
	}
	if nodes != nil {
		status["nodes"] = nodes
	}
	return parts{top, status}, nil
}

func (d *Document) encodeStatus() (fields, error) {
	known := d.Workflow.Status
	known.Nodes = nil
	text, err := json.Marshal(&known)
	if err != nil {
		return nil, err
	}
	// Argo stores null until the workflow ends, and Metaflow's commands fail if the key is missing.
	status := fields{"finishedAt": []byte("null")}
	maps.Copy(status, d.foreignStatus)
	return status, json.Unmarshal(text, &status)
}

func (d *Document) encodeNodes() ([]byte, error) {
	nodes := d.Workflow.Status.Nodes
	if len(nodes) == 0 {
		return nil, nil
	}
	encoded := make(fields, len(nodes))
	for id, node := range nodes {
		if d.nodes[id].node != node {
			text, err := json.Marshal(node)
			if err != nil {
				return nil, fmt.Errorf("node %s: %w", id, err)
			}
			d.nodes[id] = encodedNode{node, text}
		}
		encoded[id] = d.nodes[id].json
	}
	return encoded.object(), nil
}

func (f fields) size() int {
	n := len("{}")
	for name, value := range f {
		n += len(name) + len(value) + len(`"":,`)
	}
	return n
}

// object writes the fields as a JSON object. Unlike json.Marshal, it does not scan
// the values again, which for a large workflow is most of the work.
func (f fields) object() []byte {
	out := append(make([]byte, 0, f.size()), '{')
	for i, name := range slices.Sorted(maps.Keys(f)) {
		if i > 0 {
			out = append(out, ',')
		}
		out = append(appendQuoted(out, name), ':')
		out = append(out, f[name]...)
	}
	return append(out, '}')
}

func appendQuoted(out []byte, name string) []byte {
	if !strings.ContainsFunc(name, func(r rune) bool { return r < ' ' || r > '~' || r == '"' || r == '\\' }) {
		return append(append(append(out, '"'), name...), '"')
	}
	quoted, _ := json.Marshal(name) // Every string has an encoding.
	return append(out, quoted...)
}
