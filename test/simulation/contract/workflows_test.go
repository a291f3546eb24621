package contract

import (
	"context"
	"fmt"
	"testing"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/metadata"
	"k8s.io/client-go/rest"

	"oarlock.dev/oarlock/controller/api"
	"oarlock.dev/oarlock/test/internal/client"
)

type workflow = *unstructured.Unstructured

func workflows(config *rest.Config) resource[workflow] {
	c := dynamic.NewForConfigOrDie(config).Resource(client.Resource("workflows")).Namespace(namespace)
	return resource[workflow]{
		create: func(ctx context.Context, wf workflow, options metav1.CreateOptions) (workflow, error) {
			return c.Create(ctx, wf, options)
		},
		get: func(ctx context.Context, name string) (workflow, error) { return c.Get(ctx, name, metav1.GetOptions{}) },
		update: func(ctx context.Context, wf workflow) error {
			return errorOf(c.Update(ctx, wf, metav1.UpdateOptions{}))
		},
		patch: func(ctx context.Context, name string, kind types.PatchType, patch string) error {
			return errorOf(c.Patch(ctx, name, kind, []byte(patch), metav1.PatchOptions{}))
		},
		delete: func(ctx context.Context, name string, options metav1.DeleteOptions) error {
			return c.Delete(ctx, name, options)
		},
		list:  func(ctx context.Context, options metav1.ListOptions) (listing, error) { return c.List(ctx, options) },
		watch: c.Watch,
		fresh: func(meta metav1.ObjectMeta) workflow {
			wf := &unstructured.Unstructured{Object: map[string]any{"apiVersion": api.APIVersion, "kind": "Workflow", "spec": map[string]any{"a": "1", "b": "2"}}}
			wf.SetName(meta.Name)
			wf.SetLabels(meta.Labels)
			wf.SetFinalizers(meta.Finalizers)
			return wf
		},
		describe: func(o metav1.Object) (words []string) {
			if wf, whole := o.(workflow); whole && wf.Object["status"] != nil {
				words = append(words, fmt.Sprint(wf.Object["status"].(map[string]any)["phase"]))
			}
			if len(o.GetManagedFields()) == 0 {
				words = append(words, "untracked")
			}
			return words
		},
	}
}

func commit(phase string, edits ...func(workflow)) operation[workflow] {
	return func(s *subject[workflow]) error {
		wf := s.known.DeepCopy()
		wf.Object["status"] = map[string]any{"phase": phase}
		for _, edit := range edits {
			edit(wf)
		}
		return s.update(s.ctx, wf)
	}
}

var workflowOperations = map[string]operation[workflow]{
	"commit Running":         commit("Running"),
	"commit Failed":          commit("Failed"),
	"commit with no version": commit("Running", func(wf workflow) { wf.SetResourceVersion("") }),
	"commit untracked":       commit("Running", func(wf workflow) { wf.SetManagedFields([]metav1.ManagedFieldsEntry{{}}) }),
	"put the manifest": func(s *subject[workflow]) error {
		wf := s.fresh(metav1.ObjectMeta{Name: s.name, Labels: map[string]string{"of": s.name}})
		wf.SetResourceVersion(s.known.GetResourceVersion())
		return s.update(s.ctx, wf)
	},
	"terminate": func(s *subject[workflow]) error { return s.merge(`{"spec":{"shutdown":"Terminate"}}`) },
}

func TestWorkflows(t *testing.T) {
	checkResource(t, workflows, workflowOperations, map[string]string{
		"a commit is conditional, and raises the generation": `
			create: ok, g1
			commit Running: ok, g2 Running
			commit Failed: Conflict, same
			commit with no version: Invalid, same
			read: ok, same
			commit Running: ok, same
			terminate: ok, g3 Running
			annotate by version: Conflict, same
			watch: ADDED g1, MODIFIED g2 Running, MODIFIED g3 Running`,
		"one that loses its label leaves the watch as it was": `
			create: ok, g1
			unlabel: ok, g1 unlabelled
			terminate: ok, g2 unlabelled
			label: ok, g2
			watch: ADDED g1, DELETED g1, ADDED g2`,
		"the manifest takes the status away, and does not bring the tracking of fields back": `
			create: ok, g1
			commit untracked: ok, g2 Running untracked
			read: ok, same
			put the manifest: ok, g3 untracked
			watch: ADDED g1, MODIFIED g2 Running untracked, MODIFIED g3 untracked`,
		"annotations may take 256 KiB, and no more": `
			create: ok, g1
			overfill annotations: Invalid, same
			fill annotations: ok, g1
			read: ok, same
			annotate by version: Invalid, same
			commit Running: ok, g2 Running
			watch: ADDED g1, MODIFIED g1, MODIFIED g2 Running`,
		"a webhook is asked before the version is compared": `
			create: ok, g1
			have refused: ok, g1
			annotate by version: ` + denial + `, same
			delete: ` + denial + `, same
			have mutated: ok, g1 mutated
			watch: ADDED g1, MODIFIED g1, MODIFIED g1 mutated`,
		"a commit neither revives one nor reaches its successor": `
			create: ok, g1
			replace: ok, g1
			commit Running: Conflict, same
			delete: ok, gone
			commit Running: NotFound, gone
			watch: ADDED g1, DELETED g1, ADDED g1, DELETED g1`,
	})
}

func TestMetadataOfWorkflows(t *testing.T) {
	checkResource(t, func(config *rest.Config) resource[workflow] {
		r, c := workflows(config), metadata.NewForConfigOrDie(config).Resource(client.Resource("workflows")).Namespace(namespace)
		r.watch, r.list = c.Watch, func(ctx context.Context, options metav1.ListOptions) (listing, error) { return c.List(ctx, options) }
		return r
	}, workflowOperations, map[string]string{
		"a change of content is seen without it": `
			create held: ok, g1 held
			commit Running: ok, g2 held Running
			delete: ok, g3 held deleting/0 Running
			watch: ADDED g1 held, MODIFIED g2 held, MODIFIED g3 held deleting/0`,
	})
}

func TestAWatchFromBeforeTheHistoryIsToldToList(t *testing.T) {
	for server, config := range map[string]*rest.Config{"model": modelAPI, "real": realAPI} {
		watcher := must(workflows(config).watch(t.Context(), metav1.ListOptions{ResourceVersion: "1"}))
		if err := apierrors.FromObject(next(t, watcher.ResultChan()).Object); !apierrors.IsResourceExpired(err) {
			t.Errorf("the %s server sent %v", server, err)
		}
		watcher.Stop()
	}
}
