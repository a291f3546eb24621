package manifest

import (
	"bytes"
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"

	apivalidation "k8s.io/apimachinery/pkg/api/validation"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/validation"
	kjson "sigs.k8s.io/json"

	"oarlock.dev/oarlock/controller/api"
	"oarlock.dev/oarlock/controller/internal/language/expr"
	"oarlock.dev/oarlock/controller/internal/language/plan"
)

var kinds = []string{api.KindWorkflow, api.KindWorkflowTemplate, api.KindClusterWorkflowTemplate, api.KindCronWorkflow}

// IsArgo reports whether the document is a Workflow, CronWorkflow, WorkflowTemplate or ClusterWorkflowTemplate.
// The argo command goes by the kind alone, so an apiVersion that is missing or misspelt does not rule one out.
func (d Document) IsArgo() bool { return slices.Contains(kinds, d.Kind) && !d.isForeign() }

// isForeign reports whether the apiVersion names another project's group.
func (d Document) isForeign() bool {
	group, _, hasGroup := strings.Cut(d.APIVersion, "/")
	return hasGroup && group != api.Group && plan.Nearest(group, slices.Values([]string{api.Group})) == ""
}

// checkKind reports whether the document is one to lint. If it looks like a misspelt one, that is a problem.
func (l *linter) checkKind(d *Document) bool {
	isOurs := slices.Contains(kinds, d.Kind)
	// The argo command passes over what is no object, and submits the rest of the file.
	skipped := l.Lenient && l.argoFiles[d.File]
	switch {
	case !bytes.HasPrefix(d.JSON, []byte("{")):
		l.report(d.problem("", "not a Kubernetes object: expected a mapping with apiVersion and kind").warningIf(skipped))
	case d.Kind == "":
		l.report(d.problem("", "not a Kubernetes object: kind is required").warningIf(skipped))
	case d.isForeign():
		if isOurs {
			l.report(d.problem("apiVersion", "not checked, as Argo's apiVersion is "+api.APIVersion).asWarning())
		}
	case !isOurs:
		if meant := plan.Nearest(d.Kind, slices.Values(kinds)); meant != "" {
			l.report(d.problem("kind", fmt.Sprintf("unknown kind %q; did you mean %q?", d.Kind, meant)))
		}
	default:
		if d.APIVersion != api.APIVersion {
			groupIsRight := strings.HasPrefix(d.APIVersion+"/", api.Group+"/")
			l.report(d.problem("apiVersion", "must be "+api.APIVersion).warningIf(l.Lenient || groupIsRight && !l.Submit))
		}
		return true
	}
	return false
}

// envelope is what may stand at the top of an object.
type envelope struct {
	metav1.TypeMeta `json:",inline"`
	Metadata        metav1.ObjectMeta `json:"metadata"`
	Spec            json.RawMessage   `json:"spec"`
	Status          json.RawMessage   `json:"status"`
}

// checkMetadata reports what the API server would refuse or drop.
func (l *linter) checkMetadata(d *Document, meta *metav1.ObjectMeta) {
	faults := plan.CheckFields[envelope](d.JSON)
	// If the object decodes, its only faults are unknown fields, which the API server drops.
	tolerated := len(faults) == 0 || l.Lenient && kjson.UnmarshalCaseSensitivePreserveInts(d.JSON, new(envelope)) == nil
	for _, f := range faults {
		l.report(d.problem(f.Path, f.Cause).warningIf(tolerated || f.Kind == plan.Warning))
	}
	reported := 0
	// Argo's lint passes all of these, as submitting may yet replace them. A strict lint passes only a missing name and bad labels.
	check := func(path, value string, reasons []string) {
		if len(reasons) > 0 && reported < maxProblems {
			reported++
			passes := !l.Submit && (l.Lenient || strings.HasPrefix(path, "metadata.labels"))
			l.report(d.problem(path, fmt.Sprintf("%q is invalid: %s", expr.Excerpt(value), reasons[0])).warningIf(passes))
		}
	}
	switch {
	case meta.Name != "":
		check("metadata.name", meta.Name, apivalidation.NameIsDNSSubdomain(meta.Name, false))
	case meta.GenerateName != "":
		check("metadata.generateName", meta.GenerateName, apivalidation.NameIsDNSSubdomain(meta.GenerateName, true))
	case tolerated:
		l.report(d.problem("metadata", "name or generateName is required").warningIf(!l.Submit))
	}
	if meta.Namespace != "" {
		check("metadata.namespace", meta.Namespace, validation.IsDNS1123Label(meta.Namespace))
	}
	for _, key := range slices.Sorted(maps.Keys(meta.Labels)) {
		path := "metadata.labels[" + strconv.Quote(expr.Excerpt(key)) + "]"
		check(path, key, validation.IsQualifiedName(key))
		check(path, meta.Labels[key], validation.IsValidLabelValue(meta.Labels[key]))
	}
	for _, key := range slices.Sorted(maps.Keys(meta.Annotations)) {
		check("metadata.annotations["+strconv.Quote(expr.Excerpt(key))+"]", key, validation.IsQualifiedName(strings.ToLower(key)))
	}
	if err := apivalidation.ValidateAnnotationsSize(meta.Annotations); err != nil {
		l.report(d.problem("metadata.annotations", err.Error()))
	}
}
