package mover

import (
	"context"
	"fmt"

	"oarlock.dev/oarlock/controller/api"
	"oarlock.dev/oarlock/controller/internal/config"
	"oarlock.dev/oarlock/controller/internal/migrate/argowatch"
	"oarlock.dev/oarlock/controller/internal/migrate/lockuse"
	"oarlock.dev/oarlock/controller/internal/migrate/marks"
	"oarlock.dev/oarlock/controller/internal/migrate/takeover"
	"oarlock.dev/oarlock/controller/internal/store"
	"oarlock.dev/oarlock/internal/install"
	"oarlock.dev/oarlock/internal/split"
)

const unfinished = api.LabelCompleted + "!=true"

// A cluster reads the facts about one state of a split.
type cluster struct {
	kube  *store.Kube
	ref   install.SplitRef
	state *split.State
}

func (c cluster) finder() *argowatch.Finder {
	return &argowatch.Finder{
		Kube: c.kube, ArgoNamespace: c.ref.Namespace(),
		ConfigMap: c.state.ArgoConfigMap, ManagedNamespace: c.state.ManagedNamespace, InstanceID: c.state.InstanceID,
	}
}

func (c cluster) settings(ctx context.Context) (*config.Config, error) {
	return argowatch.Settings(ctx, c.kube.Core(), c.ref.Namespace(), c.state.ArgoConfigMap)
}

// eachWorkflow visits the installation's workflows that a label requirement selects, in one namespace or, for "", in all.
func (c cluster) eachWorkflow(ctx context.Context, namespace, requirement string, whole bool, visit func(*store.Object)) error {
	if namespace == "" {
		namespace = c.state.ManagedNamespace
	}
	_, err := c.kube.EachWorkflow(ctx, namespace, requirement+","+store.OfInstance(c.state.InstanceID), whole, visit)
	if err != nil {
		return fmt.Errorf("listing workflows: %w", err)
	}
	return nil
}

func (c cluster) survey(ctx context.Context, finder *argowatch.Finder, rivals argowatch.Rivals) (*split.Survey, error) {
	cfg, err := c.settings(ctx)
	if err != nil {
		return nil, err
	}
	survey := &split.Survey{Unsafe: offloadsAtRisk(cfg, rivals)}
	if !c.state.SkipArgoCheck {
		elsewhere, err := finder.Elsewhere(ctx)
		if err != nil {
			return nil, err
		}
		unseen, err := finder.Unseen(ctx, rivals)
		if err != nil {
			return nil, err
		}
		if survey.Unsafe = append(survey.Unsafe, elsewhere...); unseen != "" && len(elsewhere) == 0 {
			survey.Unsafe = append(survey.Unsafe, split.Wait{Cause: unseen, Refused: true})
		}
	}
	uses, err := lockuse.Survey(ctx, c.kube, c.state.ManagedNamespace, c.state.InstanceID, cfg.WorkflowDefaults)
	if err != nil {
		return nil, err
	}
	for _, use := range uses {
		if use.Home() != use.Namespace {
			survey.Locks = append(survey.Locks, split.LockUse{Lock: use.Name(), Home: use.Home(), User: use.User, Namespace: use.Namespace})
		}
	}
	return survey, c.eachWorkflow(ctx, "", unfinished, store.Whole, func(wf *store.Object) {
		if marks.Begun(&wf.ObjectMeta) {
			return
		}
		doc := store.Decode(wf)
		if obstacles := takeover.Obstacles(doc); len(obstacles) > 0 {
			survey.NotAdoptable = append(survey.NotAdoptable, waitOf(wf, "it has to finish first, since "+obstacles[0]))
		}
		// Argo would learn of its locks and pods only by a restart.
		if doc.Workflow.Status.Phase == api.Running && !marks.Stamped(&wf.ObjectMeta) {
			survey.NotReturnable = append(survey.NotReturnable,
				waitOf(wf, "no replica has taken it over from Argo yet; `oarlock release` returns everything without one"))
		}
	})
}

func offloadsAtRisk(cfg *config.Config, rivals argowatch.Rivals) []split.Wait {
	if cause := rivals.DeletesOffloadedNodes(); cause != "" && cfg.Persistence.Offloads() {
		return []split.Wait{{Cause: cause, Refused: true}}
	}
	return nil
}

// standingWaits returns what needs a person's attention while some namespaces are Oarlock's, whether or not any is moving.
func (c cluster) standingWaits(ctx context.Context, rivals argowatch.Rivals) ([]split.Wait, error) {
	if c.state.Sides.All(split.Argo) {
		return nil, nil
	}
	cfg, err := c.settings(ctx)
	if err != nil {
		return nil, err
	}
	withheld, err := c.withheld(ctx)
	return append(offloadsAtRisk(cfg, rivals), withheld...), err
}

// withheld returns the workflows that the filter keeps from Argo, because they name a lock of Oarlock's.
func (c cluster) withheld(ctx context.Context) (waits []split.Wait, _ error) {
	sides := c.state.Sides
	if len(sides.In(split.Argo)) == 0 {
		return nil, nil
	}
	err := c.eachWorkflow(ctx, "", "!"+api.LabelCompleted, store.MetadataOnly, func(wf *store.Object) {
		if cause := marks.Waiting(&wf.ObjectMeta); cause != "" && sides.Of(wf.Namespace).Phase == split.Argo {
			waits = append(waits, waitOf(wf, cause))
		}
	})
	return waits, err
}

// waitOf bounds the cause, since a tenant may have written it.
func waitOf(wf *store.Object, cause string) split.Wait {
	return split.Wait{Namespace: wf.Namespace, Cause: fmt.Sprintf("workflow %s: %.300s", wf.Name, cause)}
}
