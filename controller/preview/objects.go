package preview

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"oarlock.dev/oarlock/controller/api"
	"oarlock.dev/oarlock/controller/internal/store"
	"oarlock.dev/oarlock/controller/manifest"
	"oarlock.dev/oarlock/internal/checkup"
)

// checkObjects lints the stored templates and CronWorkflows, and the unfinished workflows.
func (r *review) checkObjects(ctx context.Context) error {
	if err := r.checkTemplates(ctx); err != nil {
		return err
	}
	ours := store.OfInstance(r.cfg.InstanceID)
	if err := r.each(ctx, store.CronWorkflows, ours, store.Whole, func(o *store.Object) { r.lint(api.KindCronWorkflow, o, specOf(o)) }); err != nil {
		return err
	}
	return r.each(ctx, store.Workflows, ours+","+api.LabelCompleted+"!=true", store.Whole, r.checkWorkflow)
}

func (r *review) checkTemplates(ctx context.Context) error {
	var checks []func()
	note := func(kind string) func(*store.Object) {
		return func(o *store.Object) {
			r.templates[checkup.Subject(kind, o.Namespace, o.Name)] = o.JSON
			checks = append(checks, func() { r.lint(kind, o, specOf(o)) })
		}
	}
	if err := r.each(ctx, store.ClusterWorkflowTemplates, "", store.Whole, note(api.KindClusterWorkflowTemplate)); apierrors.IsForbidden(err) {
		r.add(checkup.Warning, api.KindClusterWorkflowTemplate, "they were not checked, and count as missing: "+err.Error(),
			"if workflows use any, check as a user who may list them")
	} else if err != nil {
		return err
	}
	if err := r.each(ctx, store.WorkflowTemplates, "", store.Whole, note(api.KindWorkflowTemplate)); err != nil {
		return err
	}
	for _, check := range checks {
		check()
	}
	return nil
}

// each visits the objects in the review's scope, and notes their namespaces.
func (r *review) each(ctx context.Context, resource store.Resource, labels string, whole bool, visit func(*store.Object)) error {
	scope := r.scope
	if resource == store.ClusterWorkflowTemplates {
		scope = []string{""}
	}
	for _, namespace := range scope {
		_, err := r.kube.Each(ctx, resource, namespace, labels, whole, func(o *store.Object) {
			if o.Namespace != "" {
				r.namespaces[o.Namespace] = true
			}
			visit(o)
		})
		if err != nil && (!r.crdsOptional || !apierrors.IsNotFound(err)) {
			return fmt.Errorf("listing %s: %w", resource, err)
		}
	}
	return nil
}

func specOf(o *store.Object) json.RawMessage {
	var parts api.WorkflowTemplate
	_ = json.Unmarshal(o.JSON, &parts) // Lint reports a spec that is missing.
	return parts.Spec
}

func (r *review) lint(kind string, o *store.Object, spec json.RawMessage) {
	r.objects++
	r.noteHabits(kind, o.Namespace, spec)
	// It holds only strings, and JSON that has been parsed.
	text, _ := json.Marshal(api.WorkflowTemplate{
		TypeMeta: metav1.TypeMeta{APIVersion: api.APIVersion, Kind: kind}, Spec: spec,
		ObjectMeta: metav1.ObjectMeta{Name: o.Name, Namespace: o.Namespace, Labels: o.Labels, Annotations: o.Annotations},
	})
	docs, problems := manifest.Read(checkup.Subject(kind, o.Namespace, o.Name), bytes.NewReader(text))
	problems = append(problems, manifest.Lint(docs, manifest.Options{
		Submit: kind == api.KindWorkflow, Stored: true, Lenient: !r.StrictFields, ArgoVersion: r.ArgoVersion,
		// A workflow that has started has the defaults in its spec already.
		CronDefaults: r.cfg.WorkflowDefaults,
		Library: func(kind, namespace, name string) json.RawMessage {
			return r.templates[checkup.Subject(kind, namespace, name)]
		},
	})...)
	for _, p := range problems {
		p.Line, p.Column = 0, 0
		r.problems = append(r.problems, problem{Problem: p})
	}
}
