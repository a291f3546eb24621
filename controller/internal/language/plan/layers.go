package plan

import (
	"cmp"
	"encoding/json"
	"reflect"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"oarlock.dev/oarlock/controller/api"
	"oarlock.dev/oarlock/controller/internal/config"
	"oarlock.dev/oarlock/controller/internal/language/spec"
)

// layers are the specs that make up a workflow's: its own, over that of its
// workflowTemplateRef, over the controller's defaults.
type layers struct {
	cfg *config.Config
	// own is decoded from ownJSON. stored is status.storedWorkflowTemplateSpec.
	own             *rawSpec
	ownJSON, stored json.RawMessage
	// reopened says that a client's retry may have edited stored.
	reopened bool
	// shared is nil unless this compilation read it.
	shared *rawSpec
	// damaged says that decoding lost a part of some layer.
	damaged bool
	// verified is the resourceVersion of the shared template that Verify last accepted.
	verified string
}

var specType = reflect.TypeFor[spec.Workflow]()

func readLayers(wf *api.Workflow, cfg *config.Config, r *report) *layers {
	l := &layers{cfg: cfg, ownJSON: wf.Spec, stored: wf.Status.StoredWorkflowTemplateSpec}
	_, marked := wf.Annotations[api.AnnotationFinished]
	l.reopened = marked || wf.Status.Phase == ""
	l.own = l.decode(wf.Spec, place{path: "spec"}, r)
	return l
}

func (l *layers) decode(data json.RawMessage, at place, r *report) *rawSpec {
	if hasTooManyValues(data) {
		r.add(Invalid, at, "%v", errTooManyValues)
		data, l.damaged = nil, true
	}
	s, damaged := decode[rawSpec](data, at, r)
	l.damaged = l.damaged || damaged
	return s
}

// ref names the workflowTemplateRef, which must be set.
func (l *layers) ref() Ref {
	return Ref{Cluster: l.own.WorkflowTemplateRef.ClusterScope, Name: l.own.WorkflowTemplateRef.Name}
}

// defaults returns the controller's workflowDefaults, whose outline package config has checked.
func (l *layers) defaults() (meta metav1.ObjectMeta, data json.RawMessage) {
	return l.readDefaults(&report{strict: l.cfg.StrictFields})
}

// readDefaults is defaults with a report of their faults.
func (l *layers) readDefaults(r *report) (meta metav1.ObjectMeta, data json.RawMessage) {
	var wf api.WorkflowTemplate
	_ = json.Unmarshal(l.cfg.WorkflowDefaults, &wf)
	at := place{path: "workflowDefaults.spec"}
	if r.strict {
		l.decode(wf.Spec, at, r)
		return wf.ObjectMeta, wf.Spec
	}
	return wf.ObjectMeta, siftConfigured[spec.Workflow](wf.Spec, at, r)
}

// flatten returns the spec that executes, and notes in unsaved what must be stored of it.
// It returns nil if the workflowTemplateRef is missing or at fault.
func (l *layers) flatten(started bool, lib Library, unsaved *changes, r *report) (*rawSpec, []Ref) {
	hasRef := l.own.WorkflowTemplateRef != nil
	if hasRef && len(l.stored) > 0 {
		if missing := l.restoreParameters(lib, unsaved); missing != nil {
			return nil, missing
		}
		return l.fromStored(unsaved, r), nil
	}
	if !hasRef && (started || len(l.cfg.WorkflowDefaults) == 0) {
		return l.own, nil
	}

	var defaults json.RawMessage
	unsaved.metadata, defaults = l.readDefaults(r)
	if !hasRef {
		own := parseObject(l.ownJSON)
		merged := merge(own, parseObject(defaults), specType)
		if reflect.DeepEqual(merged, own) {
			return l.own, nil
		}
		unsaved.spec = encode(merged)
		return l.decodeMerged(unsaved.spec, r), nil
	}

	shared, missing := l.fetch(lib, r)
	if shared == nil {
		return nil, missing
	}
	l.shared = l.decode(shared.Spec, place{source: l.ref(), path: "spec"}, r)
	l.stored = l.join(shared, defaults)
	unsaved.storedSpec, unsaved.madeFrom = readableSpec(l.stored), l.ref()
	return l.decodeMerged(l.stored, r), nil
}

// decodeMerged does not repeat the faults that were reported in the layers that they came from.
func (l *layers) decodeMerged(data json.RawMessage, r *report) *rawSpec {
	own := r.fresh()
	s := l.decode(data, place{path: "spec"}, own)
	if r.counts[Invalid] == 0 {
		r.include(own.faults.filter(Kind.stops)...)
	}
	return s
}

func (l *layers) fetch(lib Library, r *report) (shared *api.WorkflowTemplate, missing []Ref) {
	ref, at := l.ref(), place{path: "spec.workflowTemplateRef.name"}
	if ref.Name == "" {
		r.add(Invalid, at, "name is required")
		return nil, nil
	}
	shared, known := lib(ref)
	switch {
	case !known:
		return nil, []Ref{ref}
	case shared == nil && ref.Cluster:
		r.add(Refused, at, "clusterworkflowtemplate.argoproj.io %q not found", ref.Name)
	case shared == nil:
		r.add(Refused, at, "workflowtemplate.argoproj.io %q not found", ref.Name)
	}
	return shared, nil
}

// join makes a storedWorkflowTemplateSpec.
func (l *layers) join(shared *api.WorkflowTemplate, defaults json.RawMessage) json.RawMessage {
	own := parseObject(l.ownJSON)
	dropRepeatedParameters(own)
	merged := merge(own, parseObject(shared.Spec), specType)
	merged = merge(merged, parseObject(defaults), specType)
	// Resuming removes suspend from the workflow alone, so no other layer may set it.
	if l.own.Suspend == nil {
		delete(merged, "suspend")
	}
	return encode(merged)
}

// dropRepeatedParameters keeps the last argument of each name. Argo allows repeats beside a workflowTemplateRef.
func dropRepeatedParameters(own object) {
	arguments, _ := own["arguments"].(object)
	parameters, _ := arguments["parameters"].([]any)
	var kept []any
	position := map[string]int{}
	for _, item := range parameters {
		parameter, _ := item.(object)
		name, _ := parameter["name"].(string)
		if i, repeated := position[name]; repeated {
			kept[i] = item
			continue
		}
		position[name], kept = len(kept), append(kept, item)
	}
	if len(kept) < len(parameters) {
		arguments["parameters"] = kept
	}
}

// fromStored lays over the stored spec the fields that clients edit in a running workflow.
func (l *layers) fromStored(unsaved *changes, r *report) *rawSpec {
	s := l.decode(l.stored, place{path: "status.storedWorkflowTemplateSpec"}, r)
	shutdown := cmp.Or(l.own.Shutdown, s.Shutdown)
	if shutdown != s.Shutdown || !reflect.DeepEqual(s.Suspend, l.own.Suspend) {
		live := spec.Workflow{Suspend: l.own.Suspend, Shutdown: shutdown}
		stored := parseObject(l.stored)
		delete(stored, "suspend")
		unsaved.storedSpec = encode(merge(parseObject(encode(live)), stored, specType))
	}
	unsaved.madeFrom = l.ref()
	s.WorkflowTemplateRef, s.Suspend, s.Shutdown = l.own.WorkflowTemplateRef, l.own.Suspend, shutdown
	s.ActiveDeadlineSeconds = cmp.Or(l.own.ActiveDeadlineSeconds, s.ActiveDeadlineSeconds)
	return s
}

// origin returns where a top-level field of the flattened spec was written.
func (l *layers) origin(field string) place {
	if l.shared != nil && isZero(l.own, field) && !isZero(l.shared, field) {
		return place{source: l.ref(), path: "spec." + field}
	}
	return place{path: "spec." + field}
}

// parameterOrigins returns where each argument of the flattened spec was written.
func (l *layers) parameterOrigins() map[string]place {
	origins := map[string]place{}
	note := func(s *rawSpec, source Ref) {
		for i, param := range s.Arguments.Parameters {
			origins[param.Name] = place{source: source, path: "spec.arguments.parameters"}.index(i)
		}
	}
	if l.shared != nil {
		note(l.shared, l.ref())
	}
	note(l.own, Ref{})
	return origins
}

func isZero(s *rawSpec, field string) bool {
	v := reflect.ValueOf(s).Elem()
	return v.FieldByName(fieldsOf(v.Type())[field].Name).IsZero()
}
