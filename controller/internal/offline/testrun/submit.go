package testrun

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"oarlock.dev/oarlock/controller/api"
	"oarlock.dev/oarlock/controller/internal/language/spec"
	"oarlock.dev/oarlock/controller/internal/offline/catalog"
	"oarlock.dev/oarlock/controller/internal/offline/testspec"
	"oarlock.dev/oarlock/controller/manifest"
)

// A submission is something that a test submits: one workflow, or a CronWorkflow.
type submission struct {
	testspec.Workflow
	at   testspec.Path
	from *catalog.Definition
}

// submissions returns what a test submits, in the order of time.
func (s *Sources) submissions(t *testspec.Spec, problems *testspec.Problems) (all []submission) {
	s.checkParameters(root, t.Parameters, problems)
	if len(t.Workflows) == 0 {
		all = []submission{{Workflow: testspec.Workflow{Submission: t.Submission}, at: root}}
	}
	for i, w := range t.Workflows {
		at := root.Field("workflows").Index(i)
		s.checkParameters(at, w.Parameters, problems)
		parameters := map[string]testspec.Text{}
		maps.Copy(parameters, t.Parameters)
		maps.Copy(parameters, w.Parameters)
		w.Submission = testspec.Submission{From: cmp.Or(w.From, t.From), Entrypoint: cmp.Or(w.Entrypoint, t.Entrypoint), Parameters: parameters}
		all = append(all, submission{Workflow: w, at: at})
	}
	for i := range all {
		sub := &all[i]
		var err error
		if sub.from, err = s.choose(sub.Submission); err != nil {
			problems.Add(sub.at.Field("from"), "%v", err)
		}
	}
	slices.SortStableFunc(all, func(a, b submission) int { return cmp.Compare(a.After, b.After) })
	return all
}

// choose finds the definition that a submission is made from.
func (s *Sources) choose(sub testspec.Submission) (*catalog.Definition, error) {
	all := s.catalog.Definitions
	if len(all) == 0 {
		return nil, errors.New("the test's files hold no Workflow, CronWorkflow or template")
	}
	if sub.From != "" {
		named := keep(all, func(d *catalog.Definition) bool {
			return sub.From == nameOf(d) || strings.EqualFold(sub.From, kindAndName(d))
		})
		if len(named) == 0 {
			return nil, fmt.Errorf("the files have no %q, only %s", sub.From, listOf(all))
		}
		all = named
	}
	if hasIt := keep(all, func(d *catalog.Definition) bool { return s.catalog.Base(d).Template(sub.Entrypoint) != nil }); len(hasIt) > 0 {
		all = hasIt
	}
	if all = outermost(all); len(all) > 1 {
		return nil, fmt.Errorf("the files hold several things to run, so name one with from: %s", listOf(all))
	}
	return all[0], nil
}

// outermost leaves out the definitions that the others refer to, unless that would leave none.
func outermost(all []*catalog.Definition) []*catalog.Definition {
	left := keep(all, func(d *catalog.Definition) bool {
		return d.Ref().Name == "" ||
			!slices.ContainsFunc(all, func(other *catalog.Definition) bool { return other != d && slices.Contains(other.Refs(), d.Ref()) })
	})
	if unshared := keep(left, func(d *catalog.Definition) bool { return d.Ref().Name == "" }); len(unshared) > 0 {
		return unshared
	}
	if len(left) == 0 {
		return all
	}
	return left
}

func keep[T any](all []T, holds func(T) bool) (kept []T) {
	for _, item := range all {
		if holds(item) {
			kept = append(kept, item)
		}
	}
	return kept
}

// parts returns a definition's metadata and spec.
func parts(d *catalog.Definition) (object api.WorkflowTemplate) {
	_ = json.Unmarshal(d.JSON, &object) // What cannot be read is left out, and lint then says why the workflow fails.
	object.Name = cmp.Or(object.Name, strings.TrimRight(object.GenerateName, "-."), "workflow")
	object.Namespace = cmp.Or(object.Namespace, metav1.NamespaceDefault)
	return object
}

func nameOf(d *catalog.Definition) string {
	if d.Name != "" {
		return d.Name
	}
	return parts(d).Name
}

func kindAndName(d *catalog.Definition) string { return d.Kind + "/" + nameOf(d) }

func listOf(all []*catalog.Definition) string {
	const most = 10
	var names []string
	for _, d := range all[:min(len(all), most)] {
		names = append(names, kindAndName(d))
	}
	if len(all) > most {
		names = append(names, fmt.Sprintf("and %d more", len(all)-most))
	}
	return strings.Join(names, ", ")
}

// workflow returns what `argo submit` would create of a Workflow, or `argo submit --from` of a shared template.
func (sub *submission) workflow() *api.Workflow {
	object := parts(sub.from)
	wf := &api.Workflow{
		TypeMeta:   metav1.TypeMeta{APIVersion: api.APIVersion, Kind: api.KindWorkflow},
		ObjectMeta: metav1.ObjectMeta{Name: cmp.Or(sub.Name, object.Name), Namespace: object.Namespace},
	}
	wf.UID = types.UID(wf.Name)
	if ref := sub.from.Ref(); ref.Name == "" {
		wf.Labels, wf.Annotations, wf.Spec = object.Labels, object.Annotations, object.Spec
	} else {
		wf.Labels = map[string]string{api.LabelWorkflowTemplate: ref.Name}
		if ref.Cluster {
			wf.Labels = map[string]string{api.LabelClusterWorkflowTemplate: ref.Name}
		}
		wf.Spec, _ = json.Marshal(spec.Workflow{WorkflowTemplateRef: &spec.WorkflowTemplateRef{Name: ref.Name, ClusterScope: ref.Cluster}})
	}
	sub.override(wf)
	return wf
}

// override gives a workflow the test's entrypoint and parameters.
func (sub *submission) override(wf *api.Workflow) {
	if sub.Entrypoint == "" && len(sub.Parameters) == 0 {
		return
	}
	values := map[string]string{}
	for name, value := range sub.Parameters {
		values[name] = string(value)
	}
	object := api.WorkflowTemplate{Spec: wf.Spec}
	data, _ := json.Marshal(object) // It was JSON.
	_ = json.Unmarshal(manifest.Document{JSON: data}.Override(sub.Entrypoint, values).JSON, &object)
	wf.Spec = object.Spec
}
