package testrun

import (
	"cmp"
	"encoding/json"
	"maps"
	"slices"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"oarlock.dev/oarlock/controller/api"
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
	if len(t.Workflows) == 0 {
		all = []submission{{Workflow: testspec.Workflow{Submission: t.Submission}, at: root}}
	}
	for i, w := range t.Workflows {
		at := root.Field("workflows").Index(i)
		parameters := map[string]testspec.Text{}
		maps.Copy(parameters, t.Parameters)
		maps.Copy(parameters, w.Parameters)
		w.Submission = testspec.Submission{From: cmp.Or(w.From, t.From), Entrypoint: cmp.Or(w.Entrypoint, t.Entrypoint), Parameters: parameters}
		all = append(all, submission{Workflow: w, at: at})
	}
	for i := range all {
		sub := &all[i]
		var err error
		if sub.from, err = s.catalog.Choose(catalog.Choice{From: sub.From, Entrypoint: sub.Entrypoint}); err != nil {
			at := sub.at
			if sub.From != "" {
				at = at.Field("from")
			}
			problems.Add(at, "%v", err)
		}
	}
	if *problems != nil {
		return nil
	}
	s.checkParameters(root, t.Parameters, all, problems)
	for i, w := range t.Workflows {
		s.checkParameters(all[i].at, w.Parameters, all[i:i+1], problems)
	}
	slices.SortStableFunc(all, func(a, b submission) int { return cmp.Compare(a.After, b.After) })
	return all
}

func keep[T any](all []T, holds func(T) bool) (kept []T) {
	for _, item := range all {
		if holds(item) {
			kept = append(kept, item)
		}
	}
	return kept
}

// parts returns a document's metadata and spec, with the name that the submission gives it.
func (sub *submission) parts(doc manifest.Document) (object api.WorkflowTemplate) {
	_ = json.Unmarshal(doc.JSON, &object) // What cannot be read is left out, and lint then says why the workflow fails.
	object.Name = cmp.Or(sub.Name, sub.from.ShortName())
	object.Namespace, object.UID = cmp.Or(object.Namespace, metav1.NamespaceDefault), types.UID(object.Name)
	return object
}

// workflow returns what `argo submit` would create of a Workflow, or `argo submit --from` of a shared template.
func (sub *submission) workflow() *api.Workflow {
	doc := sub.from.Document
	if sub.from.Ref().Name != "" {
		doc = doc.AsWorkflow(time.Time{})
	}
	object := sub.parts(doc)
	wf := &api.Workflow{
		TypeMeta: metav1.TypeMeta{APIVersion: api.APIVersion, Kind: api.KindWorkflow},
		ObjectMeta: metav1.ObjectMeta{
			Name: object.Name, Namespace: object.Namespace, UID: object.UID, Labels: object.Labels, Annotations: object.Annotations,
		},
		Spec: object.Spec,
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
