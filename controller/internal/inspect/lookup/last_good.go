package lookup

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"

	"k8s.io/apimachinery/pkg/labels"

	"oarlock.dev/oarlock/controller/api"
	"oarlock.dev/oarlock/controller/internal/engine"
	"oarlock.dev/oarlock/controller/internal/language/spec"
	"oarlock.dev/oarlock/controller/internal/persistence/archive"
	"oarlock.dev/oarlock/controller/internal/store"
)

// An origin is what several runs have in common. One of its fields is set.
type origin struct {
	label        labels.Set
	template     *spec.WorkflowTemplateRef
	generateName string
}

// originsOf returns a workflow's origins, the closest first. Unrelated workflows may share a generateName, so that counts
// only for one that has no other.
func originsOf(wf *api.Workflow) (origins []origin) {
	for _, label := range engine.OriginLabels {
		if value := wf.Labels[label]; value != "" {
			origins = append(origins, origin{label: labels.Set{label: value}})
		}
	}
	if ref := templateOf(wf.Spec); ref.Name != "" {
		origins = append(origins, origin{template: &ref})
	}
	if len(origins) == 0 && wf.GenerateName != "" {
		origins = append(origins, origin{generateName: wf.GenerateName})
	}
	return origins
}

func templateOf(workflowSpec json.RawMessage) spec.WorkflowTemplateRef {
	var s struct{ WorkflowTemplateRef spec.WorkflowTemplateRef }
	_ = json.Unmarshal(workflowSpec, &s) // A spec that cannot be read names no template.
	return s.WorkflowTemplateRef
}

// LastGood returns the last run that was created before a workflow and succeeded, in the cluster or the archive. It looks
// for one of the same CronWorkflow, and then of the same template. A workflow that has neither goes by its generateName.
// If there is no such run, the error is a NotFound that says whether the archive could be searched.
func (f *Finder) LastGood(ctx context.Context, of *Found) (*Found, error) {
	wf := of.Workflow
	origins := originsOf(wf)
	if len(origins) == 0 {
		return nil, missing(wf.Name, wf.Name+" has no CronWorkflow, template or generateName by which to find its earlier runs")
	}
	var unsearched error
	for _, o := range origins {
		var good *Found
		if archived, err := f.archived(ctx, o.query(wf), 1, nil); len(archived) > 0 {
			good = archived[0]
		} else {
			unsearched = cmp.Or(unsearched, err)
		}
		live, err := f.liveGood(ctx, wf, o, good)
		if err != nil {
			return nil, err
		}
		if live != nil {
			good = &Found{object: live}
		}
		if good != nil {
			f.warnUnsearched(unsearched)
			return f.completed(ctx, good)
		}
	}
	lack := fmt.Sprintf("namespace %s has no run like %s that succeeded before it", wf.Namespace, wf.Name)
	return nil, f.notFound(ctx, wf.Name, lack, unsearched)
}

func (o origin) query(before *api.Workflow) archive.Query {
	requirements, _ := o.label.AsSelectorPreValidated().Requirements()
	return archive.Query{
		Namespace: before.Namespace, Succeeded: true, CreatedBy: before.CreationTimestamp.Time, Except: before.UID,
		Labels: requirements, TemplateRef: o.template, GenerateName: o.generateName,
	}
}

// liveGood returns the last good run in the cluster, unless that is older than the archived one, which may be nil.
func (f *Finder) liveGood(ctx context.Context, before *api.Workflow, o origin, archived *Found) (*store.Object, error) {
	early := func(other *store.Object) bool {
		return other.UID != before.UID && !before.CreationTimestamp.Before(&other.CreationTimestamp) &&
			(archived == nil || !other.CreationTimestamp.Before(&archived.object.CreationTimestamp)) &&
			(o.generateName == "" || other.GenerateName == o.generateName)
	}
	late := func(other *store.Object) bool {
		var whole struct{ Spec json.RawMessage }
		return o.template == nil || json.Unmarshal(other.JSON, &whole) == nil && templateOf(whole.Spec) == *o.template
	}
	return f.newest(ctx, before.Namespace, and(o.label.String(), api.LabelPhase+"="+string(api.Succeeded)), early, late)
}
