package schedules

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/validate/content"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/rest"

	"oarlock.dev/oarlock/controller/api"
	"oarlock.dev/oarlock/controller/internal/config"
	"oarlock.dev/oarlock/controller/internal/cron"
	"oarlock.dev/oarlock/controller/internal/language/plan"
	"oarlock.dev/oarlock/controller/internal/store"
	"oarlock.dev/oarlock/internal/install"
)

// Options say which CronWorkflows to explain.
type Options struct {
	// Namespace is empty for all. Name picks one in it, and otherwise Selector, which is a label selector, may pick some.
	Namespace, Name, Selector string
	// Installation is the namespace that Oarlock is installed in. Empty means the default.
	Installation string
}

// Explain returns the CronWorkflows in the API server's order. The error is a NotFound if the named one does not exist.
func Explain(ctx context.Context, cluster *rest.Config, o Options) ([]Schedule, error) {
	kube, err := store.NewCommandKube(cluster)
	if err != nil {
		return nil, err
	}
	// The time comes first, so that whatever was due by then shows in what is read.
	now := time.Now()
	crons, err := o.readCrons(ctx, kube)
	if err != nil || len(crons) == 0 {
		return []Schedule{}, err
	}
	// The default settings will do, since what depends on the replicas' own is in the SpecError condition.
	cfg, _, err := config.Parse(nil, config.Settings{})
	if err != nil {
		return nil, err
	}
	workflows, err := o.readWorkflows(ctx, kube)
	if err != nil && !apierrors.IsForbidden(err) {
		return nil, fmt.Errorf("listing workflows: %w", err)
	}
	listed, refusals := err == nil, o.readRefusals(ctx, kube)
	installed := readInstallation(ctx, kube, cmp.Or(o.Installation, install.DefaultNamespace))
	library := templates{kube: kube, read: map[templateKey]templateReply{}}

	schedules := make([]Schedule, len(crons))
	for i, object := range crons {
		own := workflows[types.NamespacedName{Namespace: object.Namespace, Name: object.Name}]
		check := func(c *plan.Cron) plan.Faults { return library.check(ctx, c, cfg) }
		in := cron.Inspect(cron.Subject{Object: object, Workflows: own, Listed: listed, CheckWorkflow: check}, cfg.Settings, now)
		schedules[i] = evidence{Inspection: in, workflows: own, refusal: refusals[object.UID], installed: installed, now: now}.schedule()
		if last := schedules[i].LastRun; last != nil && o.Name != "" {
			readRun(ctx, kube, object.Namespace, last)
		}
	}
	return schedules, nil
}

func (o Options) readCrons(ctx context.Context, kube *store.Kube) (crons []*store.Object, err error) {
	if o.Name != "" {
		object, err := kube.Get(ctx, store.CronWorkflows, o.Namespace, o.Name)
		return []*store.Object{object}, err
	}
	const whole = true
	_, err = kube.Each(ctx, store.CronWorkflows, o.Namespace, o.Selector, whole, func(object *store.Object) { crons = append(crons, object) })
	if err != nil {
		return nil, fmt.Errorf("listing CronWorkflows: %w", err)
	}
	return crons, nil
}

// readWorkflows returns the workflows' metadata, by the CronWorkflow that their labels name.
func (o Options) readWorkflows(ctx context.Context, kube *store.Kube) (map[types.NamespacedName][]*store.Object, error) {
	selector := api.LabelCronWorkflow
	if o.Name != "" && len(content.IsLabelValue(o.Name)) == 0 {
		selector += "=" + o.Name
	}
	workflows := map[types.NamespacedName][]*store.Object{}
	_, err := kube.EachWorkflow(ctx, o.Namespace, selector, store.MetadataOnly, func(wf *store.Object) {
		parent := types.NamespacedName{Namespace: wf.Namespace, Name: wf.Labels[api.LabelCronWorkflow]}
		workflows[parent] = append(workflows[parent], wf)
	})
	return workflows, err
}

// readRun adds what a workflow's metadata does not tell, if the workflow can be read.
func readRun(ctx context.Context, kube *store.Kube, namespace string, run *Run) {
	wf, err := kube.Get(ctx, store.Workflows, namespace, run.Name)
	if err != nil {
		return
	}
	var parts struct {
		Status struct {
			Phase   api.Phase
			Message string
		}
	}
	if json.Unmarshal(wf.JSON, &parts) == nil {
		run.Phase, run.Message, run.Gone = parts.Status.Phase, parts.Status.Message, false
	}
}

// readRefusals returns each CronWorkflow's latest Event about a refused write, or nothing if Events may not be read.
func (o Options) readRefusals(ctx context.Context, kube *store.Kube) map[types.UID]*corev1.Event {
	wanted := fields.Set{"reason": api.ReasonWriteRefused, "involvedObject.kind": api.KindCronWorkflow}
	if o.Name != "" {
		wanted["involvedObject.name"] = o.Name
	}
	list, err := kube.Core().Events(o.Namespace).List(ctx, metav1.ListOptions{FieldSelector: wanted.AsSelector().String()})
	if err != nil {
		return nil
	}
	latest := map[types.UID]*corev1.Event{}
	for i, event := range list.Items {
		if uid := event.InvolvedObject.UID; latest[uid] == nil || latest[uid].LastTimestamp.Before(&event.LastTimestamp) {
			latest[uid] = &list.Items[i]
		}
	}
	return latest
}
