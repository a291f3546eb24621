package reconciler

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"log/slog"
	"time"

	"k8s.io/apimachinery/pkg/util/validation"

	"oarlock.dev/oarlock/controller/api"
	"oarlock.dev/oarlock/controller/internal/config"
	"oarlock.dev/oarlock/controller/internal/language/plan"
	"oarlock.dev/oarlock/controller/internal/locks"
	"oarlock.dev/oarlock/controller/internal/locks/permit"
	"oarlock.dev/oarlock/controller/internal/reconciler/fence"
	"oarlock.dev/oarlock/controller/internal/store"
)

// RestoreKey stands in the shard's queue for the task that restores its permits. No workflow has this key.
// Queue it whenever locks.Options.WakeRestore is called.
var RestoreKey = store.Key{}

const (
	// restoreTimeout is how long a shard's workflows have to confirm their permits. Until then, no lock is granted anywhere.
	restoreTimeout = time.Second
	// failuresBeforeReserving is high enough that a conflict or two cause no reservation.
	failuresBeforeReserving = 3
	// catchUpTime is about how long a write to etcd takes to come back by the watch.
	catchUpTime = 20 * time.Millisecond
)

// A restorer tells the other shards when etcd has all of this shard's permits again, as after etcd was wiped.
//
// Each workflow that may hold a permit confirms it in its own reconcile. But a reconcile may fail, hang, or queue behind
// others of its namespace. For such a workflow the restorer reserves all that it may hold, so that other locks can be granted.
type restorer struct {
	api   store.Reader
	env   Environment
	cache *store.Cache
	term  Term
	log   *slog.Logger
	now   time.Time
}

// restore is the task of RestoreKey. waitingSince is kept from one call to the next.
func (r restorer) restore(ctx context.Context, waitingSince *time.Time, q *requeue) error {
	if awaited := r.term.Permits.Awaited(); len(awaited) > 0 {
		*waitingSince = cmp.Or(*waitingSince, r.now)
		if due := waitingSince.Add(restoreTimeout); r.now.Before(due) {
			q.at(due)
			return nil
		}
		failures := make([]error, len(awaited))
		err := each(r.env, len(awaited), func(i int) error {
			failures[i] = r.reserve(ctx, awaited[i])
			return nil
		})
		for _, failure := range failures {
			if errors.Is(failure, locks.ErrBehind) {
				q.at(r.env.Now().Add(catchUpTime))
			} else if err == nil {
				err = failure
			}
		}
		if err != nil {
			return err
		}
	}
	err := r.term.Permits.MarkRestored(ctx)
	switch {
	case errors.Is(err, locks.ErrErased):
		return errors.Join(ErrFenced, err)
	case errors.Is(err, locks.ErrBehind):
		q.retry = true
		return nil
	}
	return err
}

// reserve keeps for a workflow all that it may hold. It may be called while the workflow is being reconciled.
func (r restorer) reserve(ctx context.Context, key store.Key) error {
	view, cfg := newView(r.cache, key, r.now), r.env.ConfigIn(key.Namespace)
	wf, err := r.workflow(ctx, key, view.cached.Workflow)
	if err != nil {
		return fmt.Errorf("reading workflow %s to reserve its permits: %w", key, err)
	}
	reservation := locks.Reservation{NamespaceParallelism: cfg.ParallelismIn(key.Namespace)}
	reservation.InUse, reservation.Possible = permitsOnPods(view.Pods, r.now)
	if wf != nil && !fence.Finished(wf) && !plan.StatusIsSubmitted(wf) {
		reservation.InUse = append(reservation.InUse, permit.RecordOf(wf).Held()...)
		reservation.Possible = append(reservation.Possible, r.possiblePermits(wf, cfg)...)
	}
	if err := r.term.Permits.Reserve(ctx, key, reservation); err != nil {
		return fmt.Errorf("reserving the permits of workflow %s: %w", key, err)
	}
	if count := len(reservation.InUse) + len(reservation.Possible); count > 0 {
		r.log.WarnContext(ctx, "Workflow's permits are not confirmed yet, so all that it may hold is reserved",
			"namespace", key.Namespace, "workflow", key.Name, "permits", count)
	}
	return nil
}

// workflow returns a workflow without its nodes, or nil if it is gone. Any version since the term's first list will do,
// so it is read live only if the cached one is nil or has no content.
func (r restorer) workflow(ctx context.Context, key store.Key, object *store.Object) (_ *api.Workflow, err error) {
	if object == nil || object.JSON == nil {
		// A tenant's pod may name anything as its owner.
		if len(validation.IsDNS1123Subdomain(key.Name)) > 0 {
			return nil, nil
		}
		if object, err = store.GetWorkflow(ctx, r.api, key); object == nil || err != nil {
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
		Phase: status.Phase, Synchronization: status.Synchronization,
		StoredWorkflowTemplateSpec: status.StoredSpec, StoredTemplates: status.StoredTemplates,
	}}, nil
}

// possiblePermits returns those that a workflow may come to have without a grant from this term.
func (r restorer) possiblePermits(wf *api.Workflow, cfg *config.Config) (possible []permit.Permit) {
	// An earlier owner's commit may yet land with a permit in it. That takes a committed mark, and our stamp rules it out.
	_, marked := permit.MarkOf(&wf.ObjectMeta)
	if marked && !r.term.stamp(wf.UID).IsOn(wf) {
		return permit.Possible(wf)
	}
	// A workflow that Argo's controller started will count as admitted under parallelism.
	for _, namespace := range []string{"", wf.Namespace} {
		if !marked && wf.Status.Phase == api.Running && cfg.ParallelismIn(namespace) > 0 {
			possible = append(possible, permit.Permit{Holder: permit.Admission, Lock: permit.ParallelismLock(namespace)})
		}
	}
	return possible
}
