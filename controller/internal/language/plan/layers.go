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

// layers are the specs that are merged into the one that a workflow runs by. The workflow's own spec wins over that of
// its workflowTemplateRef, and both win over the controller's workflowDefaults.
type layers struct {
	cfg *config.Config
	// own is decoded from ownJSON. stored is status.storedWorkflowTemplateSpec.
	own             *rawSpec
	ownJSON, stored json.RawMessage
	// reopened says that a client's retry may have edited the stored spec.
	reopened bool
	// shared is the spec of the workflowTemplateRef. It is nil if stored was used in its place.
	shared *rawSpec
	// damaged says that decoding lost a part of some layer.
	damaged bool
	// verified is the resourceVersion of the shared template that Verify last accepted.
	verified string
}

var specType = reflect.TypeFor[spec.Workflow]()

func readLayers(wf *api.Workflow, cfg *config.Config, r *faultList) *layers {
	l := &layers{cfg: cfg, ownJSON: wf.Spec, stored: wf.Status.StoredWorkflowTemplateSpec}
	_, marked := wf.Annotations[api.AnnotationFinished]
	l.reopened = marked || wf.Status.Phase == ""
	l.own = l.decode(wf.Spec, newPath("spec"), r)
	return l
}

func (l *layers) decode(data json.RawMessage, at fieldPath, r *faultList) *rawSpec {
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

// defaults returns the controller's workflowDefaults. Package config has checked that they are a JSON object.
func (l *layers) defaults() (meta metav1.ObjectMeta, data json.RawMessage) {
	return l.readDefaults(&faultList{strict: l.cfg.StrictFields})
}

// readDefaults is defaults, and also adds their faults to r.
func (l *layers) readDefaults(r *faultList) (meta metav1.ObjectMeta, data json.RawMessage) {
	var wf api.WorkflowTemplate
	_ = json.Unmarshal(l.cfg.WorkflowDefaults, &wf)
	at := newPath("workflowDefaults.spec")
	if r.strict {
		l.decode(wf.Spec, at, r)
		return wf.ObjectMeta, wf.Spec
	}
	return wf.ObjectMeta, pruneConfigured[spec.Workflow](wf.Spec, at, r)
}

// flatten merges the layers, and notes in unsaved what the workflow must store of the result. It returns nil if the
// workflowTemplateRef has yet to be fetched, or is at fault.
func (l *layers) flatten(started bool, lib Library, unsaved *changes, r *faultList) (*rawSpec, []Ref) {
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
	l.shared = l.decode(shared.Spec, fieldPath{source: l.ref(), path: "spec"}, r)
	l.stored = l.join(shared, defaults)
	unsaved.storedSpec, unsaved.madeFrom = readableSpec(l.stored), l.ref()
	return l.decodeMerged(l.stored, r), nil
}

// decodeMerged decodes a merged spec. It does not repeat the faults that r already has from the separate layers.
func (l *layers) decodeMerged(data json.RawMessage, r *faultList) *rawSpec {
	own := &faultList{strict: r.strict}
	s := l.decode(data, newPath("spec"), own)
	if r.counts[Invalid] == 0 {
		r.include(own.faults.filter(Kind.stops)...)
	}
	return s
}

func (l *layers) fetch(lib Library, r *faultList) (shared *api.WorkflowTemplate, missing []Ref) {
	ref, at := l.ref(), newPath("spec.workflowTemplateRef.name")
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

// join merges the three layers into a storedWorkflowTemplateSpec.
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
	parameters := itemsOf(arguments["parameters"])
	var kept []any
	position := map[string]int{}
	for _, item := range parameters {
		name, _ := childOf(item, "name").(string)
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

// fromStored returns the stored spec, updated with the fields that clients edit in a running workflow.
func (l *layers) fromStored(unsaved *changes, r *faultList) *rawSpec {
	s := l.decode(l.stored, newPath("status.storedWorkflowTemplateSpec"), r)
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
func (l *layers) origin(field string) fieldPath {
	if l.shared != nil && isZero(l.own, field) && !isZero(l.shared, field) {
		return fieldPath{source: l.ref(), path: "spec." + field}
	}
	return newPath("spec." + field)
}

// parameterOrigins returns where each argument of the flattened spec was written.
func (l *layers) parameterOrigins() map[string]fieldPath {
	origins := map[string]fieldPath{}
	note := func(s *rawSpec, source Ref) {
		for i, param := range s.Arguments.Parameters {
			origins[param.Name] = fieldPath{source: source, path: "spec.arguments.parameters"}.index(i)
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

// restoreParameters mends the stored spec after `argo retry -p`. That command replaces the stored parameters with the
// workflow's own, and so drops those that came from the shared template or from workflowDefaults. This takes them from
// there again, or as many as still exist. It returns the shared template if lib has yet to fetch it.
func (l *layers) restoreParameters(lib Library, unsaved *changes) (missing []Ref) {
	if !l.reopened || len(l.own.Arguments.Parameters) == 0 {
		return nil
	}
	stored := l.decode(l.stored, fieldPath{}, new(faultList))
	if l.damaged || len(stored.Arguments.Parameters) != len(l.own.Arguments.Parameters) {
		return nil
	}
	shared, known := lib(l.ref())
	if !known {
		return []Ref{l.ref()}
	}
	restored := parseObject(l.stored)
	if shared != nil && !hasTooManyValues(shared.Spec) {
		restored = merge(restored, onlyParameters(shared.Spec), specType)
	}
	_, defaults := l.defaults()
	l.stored = encode(merge(restored, onlyParameters(defaults), specType))
	unsaved.storedSpec = l.stored
	return nil
}

// onlyParameters returns a spec without anything but arguments.parameters.
func onlyParameters(spec json.RawMessage) object {
	return object{"arguments": object{"parameters": childOf(parseObject(spec)["arguments"], "parameters")}}
}
