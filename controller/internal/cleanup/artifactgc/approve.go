package artifactgc

import (
	"context"
	"encoding/json"
	"fmt"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"oarlock.dev/oarlock/controller/api"
	"oarlock.dev/oarlock/controller/api/storage"
	"oarlock.dev/oarlock/controller/internal/config"
	"oarlock.dev/oarlock/controller/internal/language/plan"
	"oarlock.dev/oarlock/controller/internal/store"
)

// approve returns what a workflow's pod may run, and as whom. It reads shared templates only under templateReferencing.
func approve(ctx context.Context, kube store.API, cfg *config.Config, wf *api.Workflow, asked storage.GC) (plan.ArtifactGCPod, error) {
	fetched := map[plan.Ref]*api.WorkflowTemplate{}
	library := func(ref plan.Ref) (*api.WorkflowTemplate, bool) {
		template, known := fetched[ref]
		return template, known
	}
	for {
		approved, missing := plan.ApproveArtifactGC(wf, asked, cfg, library)
		if len(missing) == 0 {
			return approved, nil
		}
		for _, ref := range missing {
			var err error
			if fetched[ref], err = readTemplate(ctx, kube, wf.Namespace, ref); err != nil {
				return plan.ArtifactGCPod{}, fmt.Errorf("reading %s: %w", ref, err)
			}
		}
	}
}

// readTemplate returns nil if there is none that the controller can use.
func readTemplate(ctx context.Context, kube store.API, namespace string, ref plan.Ref) (*api.WorkflowTemplate, error) {
	resource := store.WorkflowTemplates
	if ref.Cluster {
		resource, namespace = store.ClusterWorkflowTemplates, ""
	}
	object, err := kube.Get(ctx, resource, namespace, ref.Name)
	if apierrors.IsNotFound(err) || ref.Cluster && apierrors.IsForbidden(err) {
		return nil, nil
	} else if err != nil {
		return nil, err
	}
	template := &api.WorkflowTemplate{}
	return template, json.Unmarshal(object.JSON, template)
}
