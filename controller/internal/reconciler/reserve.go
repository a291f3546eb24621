package reconciler

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/util/validation"

	"oarlock.dev/oarlock/controller/api"
	"oarlock.dev/oarlock/controller/internal/config"
	"oarlock.dev/oarlock/controller/internal/language/plan"
	"oarlock.dev/oarlock/controller/internal/locks"
	"oarlock.dev/oarlock/controller/internal/locks/permit"
	"oarlock.dev/oarlock/controller/internal/store"
)

const (
	// restoreTimeout is how long a shard's workflows have to confirm their permits. Until then, no lock is granted anywhere.
	restoreTimeout = time.Second
	// failuresBeforeReserving lets a conflict or two pass.
	failuresBeforeReserving = 3
	// catchUpTime is about how long a write to etcd takes to come back by the watch.
	catchUpTime = 20 * time.Millisecond
)

// restorePermits is the pass of locks.Chore. It waits for no other pass, so workflows whose passes fail,
// hang or queue behind their namespace's hold it up for no longer than restoreTimeout.
func (p *pass) restorePermits(ctx context.Context) error {
	if awaited := p.Term.Permits.Awaited(); len(awaited) > 0 {
		if p.restoringSince.IsZero() {
			p.restoringSince = p.now
		}
		if due := p.restoringSince.Add(restoreTimeout); p.now.Before(due) {
			p.wakeAt(due)
			return nil
		}
		failures := make([]error, len(awaited))
		err := p.each(len(awaited), func(i int) error {
			failures[i] = p.reserve(ctx, awaited[i], p.now)
			return nil
		})
		for _, failure := range failures {
			if errors.Is(failure, locks.ErrBehind) {
				p.wakeAt(p.Env.Now().Add(catchUpTime))
			} else if err == nil {
				err = failure
			}
		}
		if err != nil {
			return err
		}
	}
	switch err := p.Term.Permits.Restore(ctx); {
	case errors.Is(err, locks.ErrErased):
		return errors.Join(ErrFenced, err)
	case errors.Is(err, locks.ErrBehind):
		p.unanswered = true
		return nil
	default:
		return err
	}
}

// reserveIfOverdue follows every pass. It spares the shard its wait for a workflow whose passes keep failing.
func (p *pass) reserveIfOverdue(ctx context.Context) error {
	if p.failures < failuresBeforeReserving || !p.Term.Permits.Awaits(p.key) {
		return nil
	}
	return p.reserve(ctx, p.key, p.now)
}

// reserve keeps for a workflow all that it may hold, so that other locks can be granted.
func (o *Reconciler) reserve(ctx context.Context, key store.Key, now time.Time) error {
	view, cfg := o.cache.View(key), o.Env.ConfigIn(key.Namespace)
	wf, err := o.readForReserving(ctx, key, view.Workflow)
	if err != nil {
		return fmt.Errorf("reading workflow %s to reserve its permits: %w", key, err)
	}
	pods := map[string]*corev1.Pod{}
	for name, cached := range view.Pods {
		pods[name] = cached.Pod
	}
	r := locks.Reservation{NamespaceParallelism: cfg.ParallelismIn(key.Namespace)}
	r.InUse, r.Possible = permitsOnPods(pods, nil, now)
	if wf != nil && !finished(wf) && !plan.StatusIsSubmitted(wf) {
		r.InUse = append(r.InUse, permit.RecordOf(wf).Held()...)
		r.Possible = append(r.Possible, possiblePermits(wf, cfg, o.Term)...)
	}
	if err := o.Term.Permits.Reserve(ctx, key, r); err != nil {
		return fmt.Errorf("reserving the permits of workflow %s: %w", key, err)
	}
	if count := len(r.InUse) + len(r.Possible); count > 0 {
		o.Log.WarnContext(ctx, "Workflow's permits are not confirmed yet, so all that it may hold is reserved",
			"namespace", key.Namespace, "workflow", key.Name, "permits", count)
	}
	return nil
}

// readForReserving returns a workflow without its nodes, or nil if it is gone. Any version since the term's first list will do.
func (o *Reconciler) readForReserving(ctx context.Context, key store.Key, object *store.Object) (*api.Workflow, error) {
	if object == nil || object.JSON == nil {
		// A tenant's pod may name anything as its owner.
		if len(validation.IsDNS1123Subdomain(key.Name)) > 0 {
			return nil, nil
		}
		var err error
		object, err = o.API.Get(ctx, store.Workflows, key.Namespace, key.Name)
		if apierrors.IsNotFound(err) || err == nil && object.UID != key.UID {
			return nil, nil
		}
		if err != nil {
			return nil, err
		}
	}
	var parts struct {
		Spec   json.RawMessage `json:"spec"`
		Status struct {
			Phase           api.Phase                  `json:"phase"`
			Synchronization *api.SynchronizationStatus `json:"synchronization"`
			StoredSpec      json.RawMessage            `json:"storedWorkflowTemplateSpec"`
			StoredTemplates map[string]json.RawMessage `json:"storedTemplates"`
		} `json:"status"`
	}
	_ = json.Unmarshal(object.JSON, &parts) // What cannot be read ends the workflow.
	status := parts.Status
	return &api.Workflow{ObjectMeta: object.ObjectMeta, Spec: parts.Spec, Status: api.Status{
		Phase: status.Phase, Synchronization: status.Synchronization, StoredWorkflowTemplateSpec: status.StoredSpec, StoredTemplates: status.StoredTemplates,
	}}, nil
}

// possiblePermits returns those that a workflow may come to have without a grant from this term.
func possiblePermits(wf *api.Workflow, cfg *config.Config, term Term) (possible []permit.Permit) {
	// Nothing is granted to a workflow before its mark is committed, and a stamp voids the commits of earlier owners.
	_, marked := permit.MarkOf(&wf.ObjectMeta)
	if marked && !stampOf(&wf.ObjectMeta).sameTerm(term.stamp(wf.UID)) {
		return permit.Possible(wf)
	}
	// One that Argo's controller started will count as admitted.
	for _, namespace := range []string{"", wf.Namespace} {
		if !marked && wf.Status.Phase == api.Running && cfg.ParallelismIn(namespace) > 0 {
			possible = append(possible, permit.Permit{Holder: permit.Admission, Lock: permit.ParallelismLock(namespace)})
		}
	}
	return possible
}
