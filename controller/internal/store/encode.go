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
	if size <= maxWorkflowSize || e.nodes == nil {
		return Encoding{JSON: e.join(), Size: size}, nil
	}
	e.nodes = nil
	e.status["compressedNodes"] = nil
	packed := d.nodes.pack(maxWorkflowSize - e.size())
	return Encoding{JSON: e.joinWith(e.size()+len(packed), d.nodes.packer.appendLast), Size: size}, nil
}

// parts is an encoded workflow whose status and nodes are not yet joined to the rest. nodes is nil if there are none to join.
type parts struct {
	top, status fields
	nodes       *nodeEncoder
}

func (e parts) size() int {
	size := e.top.size() + len(`"status":,`) + e.status.size()
	if e.nodes != nil {
		size += len(`"nodes":,`) + e.nodes.size()
	}
	return size
}

// join copies each part once, straight to its place.
func (e parts) join() []byte {
	size := e.size()
	if e.nodes != nil {
		e.status["nodes"] = nil
	}
	return e.joinWith(size, e.nodes.appendObject)
}

// joinWith has appendNodes write the value of the status's field that is nil.
func (e parts) joinWith(size int, appendNodes func([]byte) []byte) []byte {
	e.top["status"] = nil
	return e.top.appendObject(make([]byte, 0, size), func(out []byte) []byte { return e.status.appendObject(out, appendNodes) })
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
	if err := errors.Join(metaErr, statusErr, d.nodes.update(d.Workflow.Status.Nodes)); err != nil {
		return parts{}, err
	}

	top := fields{"apiVersion": []byte(`"` + api.APIVersion + `"`), "kind": []byte(`"Workflow"`), "metadata": metaJSON}
	maps.Copy(top, d.foreign)
	if d.Workflow.Spec != nil {
		top["spec"] = d.Workflow.Spec
	}
	if len(d.Workflow.Status.Nodes) == 0 {
		return parts{top: top, status: status}, nil
	}
	delete(status, "nodes")
	return parts{top, status, &d.nodes}, nil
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
	return f.appendObject(make([]byte, 0, f.size()), func(out []byte) []byte { return out })
}

// appendObject has appendValue write the value of a field that is nil.
func (f fields) appendObject(out []byte, appendValue func([]byte) []byte) []byte {
	out = append(out, '{')
	for i, name := range slices.Sorted(maps.Keys(f)) {
		if i > 0 {
			out = append(out, ',')
		}
		if out = append(appendQuoted(out, name), ':'); f[name] == nil {
			out = appendValue(out)
		}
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
