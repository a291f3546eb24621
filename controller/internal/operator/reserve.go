package operator

import (
	"context"
	"fmt"
	"log/slog"
	"maps"
	"slices"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"oarlock.dev/oarlock/controller/api"
	"oarlock.dev/oarlock/controller/internal/permit"
	"oarlock.dev/oarlock/controller/internal/store"
)

// restoreTimeout is how long one workflow may keep its shard's locks from being restored. Until then, no lock is granted anywhere.
const restoreTimeout = 5 * time.Second

// restoring is what is kept of a workflow while the restoring of its shard's locks waits for it.
type restoring struct {
	since time.Time
	// wished holds what it has asked for. An earlier owner may have granted any of that, in a commit that has yet to land.
	wished map[permit.Permit]bool
}

func (r *restoring) note(wishes []permit.Wish) {
	if r.wished == nil {
		r.wished = map[permit.Permit]bool{}
	}
	for _, wish := range wishes {
		for _, p := range wish.Permits() {
			r.wished[p] = true
		}
	}
}

// reserveIfOverdue follows every pass. If the shard has waited too long for the workflow, it reserves all that
// the workflow may hold, so that other locks can be granted.
func (p *pass) reserveIfOverdue(ctx context.Context) error {
	if !p.Term.Permits.Awaits(p.key) {
		p.restoring = restoring{}
		return nil
	}
	if p.restoring.since.IsZero() {
		p.restoring.since = p.now
	}
	if due := p.restoring.since.Add(restoreTimeout); p.now.Before(due) {
		p.wakeAt(due)
		return nil
	}
	inUse, possible, err := p.readPermits(ctx)
	if err == nil {
		err = p.openAccount().Reserve(ctx, inUse, possible)
	}
	if err != nil {
		return fmt.Errorf("reserving permits: %w", err)
	}
	p.log(ctx, slog.LevelWarn, "Workflow's permits could not be confirmed, so all that it may hold is reserved", "permits", len(inUse)+len(possible))
	return nil
}

// readPermits reads afresh which permits the workflow uses, and which it may come to use without a grant from this term.
func (p *pass) readPermits(ctx context.Context) (inUse, possible []permit.Permit, _ error) {
	if p.key.Name != "" {
		object, err := p.API.Get(ctx, store.Workflows, p.key.Namespace, p.key.Name)
		if err != nil && !apierrors.IsNotFound(err) {
			return nil, nil, err
		}
		if err == nil && object.UID == p.key.UID {
			inUse, possible = recordedPermits(store.Decode(object).Workflow, p.restoring.wished)
		}
	}
	pods, err := p.API.ListPods(ctx, p.key)
	if err != nil {
		return nil, nil, err
	}
	for _, pod := range pods {
		if WorkflowOf(pod) == p.key {
			p.pods[pod.Name], p.gone[pod.Name] = pod, false
		}
	}
	running, gated := p.podPermits()
	return append(running, inUse...), append(gated, possible...), nil
}

func recordedPermits(wf *api.Workflow, wished map[permit.Permit]bool) (held, possible []permit.Permit) {
	if finished(wf) {
		return nil, nil
	}
	// Nothing is granted to a workflow before its mark is committed.
	if _, marked := permit.MarkOf(&wf.ObjectMeta); marked {
		possible = slices.SortedFunc(maps.Keys(wished), permit.Compare)
	}
	return permit.RecordOf(wf).Held(), possible
}
