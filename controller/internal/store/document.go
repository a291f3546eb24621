package store

import (
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"reflect"
	"slices"
	"strings"

	"oarlock.dev/oarlock/controller/api"
	"oarlock.dev/oarlock/controller/internal/parse/quantity"
)

// Document is a decoded workflow, with what is needed to write it back whole.
type Document struct {
	Workflow *api.Workflow
	// Damage says why part of the status could not be decoded, if it could not.
	// That part is written back as it came.
	Damage error

	// foreign and foreignStatus hold the fields that Workflow does not: those that Oarlock does not know, or cannot read.
	foreign, foreignStatus fields
	nodes                  nodeEncoder
}

type fields map[string]json.RawMessage

// statusFields are the keys that api.Status holds.
var statusFields = func() (names []string) {
	for field := range reflect.TypeFor[api.Status]().Fields() {
		name, _, _ := strings.Cut(field.Tag.Get("json"), ",")
		names = append(names, name)
	}
	return names
}()

// Unreadable returns the error that a workflow ends with for a Document's Damage.
func Unreadable(damage error) error {
	return errors.New("cannot read the workflow's " + damage.Error())
}

// Decode reads a workflow. It takes whatever can be read, and reports the rest as Damage.
func Decode(o *Object) *Document {
	d := &Document{Workflow: &api.Workflow{ObjectMeta: *o.DeepCopy()}}
	d.Damage = json.Unmarshal(o.JSON, &d.foreign)
	if d.Damage != nil {
		return d
	}
	d.Workflow.Spec = d.foreign["spec"]
	if status := d.foreign["status"]; status != nil {
		d.noteDamage("status", json.Unmarshal(status, &d.foreignStatus))
	}
	for _, name := range []string{"apiVersion", "kind", "metadata", "spec", "status"} {
		delete(d.foreign, name)
	}
	if api.Marked(&o.ObjectMeta, api.LabelHung) {
		d.decodeEnding()
		return d
	}
	d.decodeNodes()
	d.decodeStatus()
	return d
}

func (d *Document) noteDamage(path string, err error) {
	if err != nil && d.Damage == nil {
		d.Damage = fmt.Errorf("%s: %w", path, err)
	}
}

func (d *Document) decodeNodes() {
	var nodes fields
	if raw := d.foreignStatus["nodes"]; raw != nil {
		if err := json.Unmarshal(raw, &nodes); err != nil {
			d.noteDamage("status.nodes", err)
			return
		}
	}
	delete(d.foreignStatus, "nodes")
	d.Workflow.Status.Nodes = make(map[string]*api.Node, len(nodes))
	for _, id := range slices.Sorted(maps.Keys(nodes)) {
		node := &api.Node{}
		d.noteDamage("status.nodes."+id, json.Unmarshal(nodes[id], node))
		d.Workflow.Status.Nodes[id] = node
		d.nodes.addStored(id, node, nodes[id])
	}
}

func (d *Document) decodeStatus() {
	status := &d.Workflow.Status
	for _, name := range statusFields {
		raw := d.foreignStatus[name]
		if raw == nil || name == "nodes" {
			continue
		}
		next, text := *status, fields{name: raw}.object()
		err := quantity.Check[api.Status](text)
		if err == nil {
			err = json.Unmarshal(text, &next)
		}
		if packed := next.CompressedNodes; err == nil && packed != "" {
			err = next.ExpandNodes()
			if err == nil && len(status.Nodes) == 0 {
				d.nodes.addPacked(next.Nodes, raw)
			}
		}
		d.noteDamage("status."+name, err)
		if err == nil {
			*status = next
			delete(d.foreignStatus, name)
		}
	}
	for id, node := range status.Nodes {
		if node == nil {
			delete(status.Nodes, id)
		}
	}
}

// errHung is the Damage of a workflow that bears api.LabelHung.
var errHung = errors.New("spec and status: the controller hung on them, which is a bug, and has logged where. " +
	"The nodes stay as they were last recorded. To try again, remove the label " + api.LabelHung + " and retry the workflow")

// decodeEnding reads only the fields of the status that end a workflow. The rest is written back as it came.
func (d *Document) decodeEnding() {
	status := &d.Workflow.Status
	status.Nodes, d.Damage = map[string]*api.Node{}, errHung
	for name, field := range map[string]any{
		"phase": &status.Phase, "message": &status.Message, "conditions": &status.Conditions,
		"startedAt": &status.StartedAt, "finishedAt": &status.FinishedAt,
	} {
		if json.Unmarshal(d.foreignStatus[name], field) == nil {
			delete(d.foreignStatus, name)
		}
	}
}
