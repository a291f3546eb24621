package filter

import (
	"context"
	"encoding/json"
	"errors"
	"log/slog"
	"strings"
	"time"

	"oarlock.dev/oarlock/controller/api"
	"oarlock.dev/oarlock/controller/internal/migrate/argowatch"
	"oarlock.dev/oarlock/controller/internal/migrate/lockuse"
	"oarlock.dev/oarlock/controller/internal/migrate/marks"
	"oarlock.dev/oarlock/controller/internal/store"
	"oarlock.dev/oarlock/internal/split"
)

// filtered lists the resources in which Argo's controller keeps the state of workflows.
var filtered = []store.Resource{
	store.Workflows, store.CronWorkflows, store.TaskResults, "pods", "workflowtasksets", "workflowartifactgctasks",
}

// templatesKeptFor spares a burst of workflows reading the same templates again and again.
const templatesKeptFor = 2 * time.Second

// A view says which objects Argo's controller sees.
type view struct {
	sides split.Sides
	// namespace and configMap name Argo's settings.
	namespace, configMap string
	kube                 *store.Kube
	log                  *slog.Logger
}

// editor returns the editor of one list or watch, which has the given label selector.
func (v *view) editor(ctx context.Context, resource store.Resource, labels string) editor {
	if v.sides.All(split.Argo) {
		return nil
	}
	// Argo's cron controller acts on workflows as any client does. It must see Oarlock's, to keep to a concurrencyPolicy.
	if forCron := strings.Contains(labels, api.LabelCronWorkflow); resource == store.CronWorkflows || forCron {
		return keepIf(func(o *store.Object) bool { return v.sides.Of(o.Namespace).Phase != split.Oarlock })
	}
	if resource != store.Workflows {
		return keepIf(func(o *store.Object) bool {
			phase := v.sides.Of(o.Namespace).Phase
			return phase == split.Argo || phase == split.Returning && o.Labels[api.LabelShard] == ""
		})
	}
	return keepIf(func(wf *store.Object) bool { return marks.ArgoSees(v.sides, &wf.ObjectMeta) }).then(v.withholder(ctx))
}

func keepIf(wanted func(*store.Object) bool) editor {
	return func(o *store.Object) (json.RawMessage, error) {
		if !wanted(o) {
			return nil, nil
		}
		return o.JSON, nil
	}
}

// withholder keeps a new or retried workflow of Argo's own namespaces from it, if the workflow names a lock that Oarlock grants.
// A split that would divide a lock is refused, but such a workflow may be submitted at any time afterwards.
func (v *view) withholder(ctx context.Context) editor {
	var finder *lockuse.Finder
	var madeAt time.Time
	return func(wf *store.Object) (json.RawMessage, error) {
		if !marks.Fresh(&wf.ObjectMeta) || v.sides.Of(wf.Namespace).Phase != split.Argo {
			return wf.JSON, nil
		}
		if time.Since(madeAt) > templatesKeptFor {
			defaults, err := v.workflowDefaults(ctx)
			if err != nil {
				return nil, err
			}
			finder, madeAt = lockuse.NewFinder(v.kube, defaults), time.Now()
		}
		uses, err := finder.Of(ctx, api.KindWorkflow, wf)
		if err != nil {
			return nil, err
		}
		for _, use := range uses {
			if v.sides.Of(use.Home()).Phase != split.Argo {
				v.explain(ctx, wf, lockuse.Withheld(use))
				return nil, nil
			}
		}
		return wf.JSON, nil
	}
}

// workflowDefaults fails only for a reason that may pass.
func (v *view) workflowDefaults(ctx context.Context) (json.RawMessage, error) {
	cfg, err := argowatch.Settings(ctx, v.kube.Core(), v.namespace, v.configMap)
	if errors.Is(err, argowatch.ErrBadSettings) {
		return nil, nil
	} else if err != nil {
		return nil, err
	}
	return cfg.WorkflowDefaults, nil
}

// explain leaves the cause where `oarlock why` finds it. It does not wait, since a slow webhook would hold up the watch.
func (v *view) explain(ctx context.Context, wf *store.Object, cause string) {
	if wf.Annotations[marks.AnnotationWaiting] == cause {
		return
	}
	go func() {
		ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), time.Minute)
		defer cancel()
		_, err := v.kube.Patch(ctx, store.Workflows, wf.Key(), store.Change{Annotations: map[string]*string{marks.AnnotationWaiting: &cause}})
		v.log.Info("Keeping a workflow from Argo", "namespace", wf.Namespace, "workflow", wf.Name, "cause", cause, "error", err)
	}()
}
