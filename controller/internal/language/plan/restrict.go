package plan

import (
	"fmt"
	"reflect"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/api/equality"

	"oarlock.dev/oarlock/controller/internal/config"
	"oarlock.dev/oarlock/controller/internal/language/spec"
)

// overridable are the fields that a workflow may set when it must use a shared template.
// None of them decides what a pod runs, or with which permissions.
var overridable = []string{
	"activeDeadlineSeconds", "archiveLogs", "arguments", "artifactGC", "entrypoint", "metrics", "podGC", "priority", "shutdown", "suspend",
	"ttlStrategy", "volumeClaimGC", "workflowMetadata", "workflowTemplateRef",
}

// CheckOverrides refuses a name in config.Settings.AllowedOverrides that is no field of a spec.
func CheckOverrides(names []string) error {
	for _, name := range names {
		if _, known := fieldsOf(reflect.TypeFor[rawSpec]())[name]; !known {
			return fmt.Errorf("%q is not a field of a workflow's spec", name)
		}
	}
	return nil
}

// checkRestrictions enforces templateReferencing.
func (l *layers) checkRestrictions() Faults {
	if l.cfg.TemplateReferencing == "" {
		return nil
	}
	var r faultList
	at := newPath("spec")
	if l.own.WorkflowTemplateRef == nil {
		r.add(Refused, at, "workflows must use workflowTemplateRef to be executed when the controller is in reference mode")
		return r.faults
	}
	var forbidden []string
	for name, f := range fieldsOf(reflect.TypeFor[rawSpec]()) {
		if !slices.Contains(overridable, name) && !slices.Contains(l.cfg.AllowedOverrides, name) && !isZero(l.own, name) {
			forbidden = append(forbidden, f.Name)
		}
	}
	// artifactGC may be overridden, except for the fields that decide what its pod runs, and as whom.
	gc := l.own.ArtifactGC
	shapesPod := gc != nil && (gc.ServiceAccountName+gc.PodSpecPatch != "" || gc.PodMetadata != nil)
	if shapesPod && !slices.Contains(l.cfg.AllowedOverrides, "artifactGC") {
		forbidden = append(forbidden, "ArtifactGC")
	}
	if len(forbidden) > 0 {
		slices.Sort(forbidden)
		r.add(Refused, at, "fields [%s] are not permitted when using workflowTemplateRef with templateReferencing restriction",
			strings.Join(forbidden, " "))
	}
	return r.faults
}

// Verify enforces `templateReferencing: Secure`: a workflow must end if its shared template has changed so that it
// gives another spec. Under any other setting Verify does nothing.
func (p *Plan) Verify(lib Library) (missing []Ref, faults Faults) {
	l := p.layers
	if l.cfg.TemplateReferencing != config.ReferencingSecure {
		return nil, nil
	}
	var r faultList
	shared, missing := l.fetch(lib, &r)
	if shared == nil || shared.ResourceVersion != "" && shared.ResourceVersion == l.verified {
		return missing, r.faults
	}
	_, defaults := l.defaults()
	if !equality.Semantic.DeepEqual(fixedPart(l.join(shared, defaults)), fixedPart(l.stored)) {
		r.add(Refused, newPath("spec.workflowTemplateRef"),
			"WorkflowSpec may not change during execution when the controller is set `templateReferencing: Secure`")
		return nil, r.faults
	}
	l.verified = shared.ResourceVersion
	return nil, nil
}

// fixedPart returns a spec without the fields that clients edit while it runs. It encodes the spec again first, because
// the spacing and key order of loop items depend on who stored them.
func fixedPart(data []byte) *spec.Workflow {
	s, _ := decode[spec.Workflow](encode(parseObject(data)), fieldPath{}, new(faultList))
	s.Suspend, s.Shutdown, s.ActiveDeadlineSeconds = nil, "", nil
	return s
}
