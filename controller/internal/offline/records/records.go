// Package records reads finished workflows for a replay: from files, from a cluster, or from its archive. It only reads.
//
// Each source visits one record at a time and keeps none, so a month of workflows takes no more memory than a day's.
package records

import (
	"encoding/json"
	"fmt"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/labels"

	"oarlock.dev/oarlock/controller/api"
	"oarlock.dev/oarlock/controller/internal/parse/quantity"
)

// A Record is a workflow as it was stored, with its nodes expanded, and those of its pods that still exist.
type Record struct {
	Workflow *api.Workflow
	Pods     []*corev1.Pod
	// Damage, if not nil, is why a part of it could not be read.
	Damage error
}

// A Filter chooses workflows by their namespace, name and labels, and by having finished after Since. Only Selector must be set.
type Filter struct {
	Namespace, Name string
	Selector        labels.Selector
	Since           time.Time
}

// wants takes a damaged record to be recent, so that it does not go unreported.
func (f Filter) wants(r Record) bool {
	wf := r.Workflow
	return (f.Name == "" || wf.Name == f.Name) && (f.Namespace == "" || wf.Namespace == f.Namespace) &&
		f.Selector.Matches(labels.Set(wf.Labels)) && (f.Since.IsZero() || r.Damage != nil || wf.Status.FinishedAt.After(f.Since))
}

// A Visitor is given each record.
type Visitor func(Record)

func decode(data []byte) Record {
	r := Record{Workflow: &api.Workflow{}}
	if r.Damage = decodeInto(data, r.Workflow); r.Damage == nil {
		r.Damage = r.Workflow.Status.ExpandNodes()
	}
	for id, n := range r.Workflow.Status.Nodes {
		if n == nil || n.ID != id {
			r.Damage = fmt.Errorf("status.nodes[%q] is not a node with that ID", id)
		}
	}
	return r
}

func decodeInto[T any](data []byte, v *T) error {
	if err := quantity.Check[T](data); err != nil {
		return err
	}
	return json.Unmarshal(data, v)
}
