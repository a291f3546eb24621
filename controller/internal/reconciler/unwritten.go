package reconciler

import (
	"context"
	"errors"
	"fmt"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"oarlock.dev/oarlock/controller/internal/engine"
	"oarlock.dev/oarlock/controller/internal/pod"
	"oarlock.dev/oarlock/controller/internal/store"
)

// settleUnwritten follows a pass that failed with cause before it could settle, and makes the writes that need no commit.
// They start nothing, and each is one that any owner would come to from the same stored workflow.
func (p *pass) settleUnwritten(ctx context.Context, snapshot *store.Object, cause error) error {
	if failure, ok := errors.AsType[databaseError](cause); ok && ctx.Err() == nil {
		p.refused.note(refusedWrite{kind: writeWorkflow, version: snapshot.ResourceVersion}, failure)
	}
	if len(p.pods) == 0 || ctx.Err() != nil || errors.Is(cause, ErrFenced) || apierrors.IsConflict(cause) && !store.Obstructed(cause) {
		return cause
	}
	return errors.Join(cause, p.stopHalted(ctx, snapshot), p.leaveNamespace(ctx))
}

// stopHalted stops the pods that the workflow wants stopped. They keep their finalizers, so their results wait for a commit.
func (p *pass) stopHalted(ctx context.Context, snapshot *store.Object) error {
	// A commit that timed out has taken seconds, in which pods may have ended.
	for name, cached := range p.cache.View(p.key).Pods {
		if p.pods[name] != nil && !p.gone[name] && cached.UID == p.pods[name].UID {
			p.pods[name] = cached.Pod
		}
	}
	decide := p.halting(snapshot)
	if p.owes(decide) {
		// A commit that got no answer says nothing of whether the halt still stands.
		live, err := p.API.Get(ctx, store.Workflows, p.key.Namespace, p.key.Name)
		if err != nil {
			return fmt.Errorf("reading the workflow: %w", err)
		}
		if live.UID != p.key.UID {
			return nil
		}
		decide = p.halting(live)
	}
	return p.settlePods(ctx, decide)
}

func (p *pass) halting(wf *store.Object) func(*corev1.Pod) settlement {
	halt := engine.ShutdownOf(p.decode(wf).Workflow, p.now)
	p.wakeAt(halt.Deadline)
	if !halt.Steps {
		p.haltedAt = time.Time{}
	} else if p.haltedAt.IsZero() {
		p.haltedAt = p.now
	}
	return func(pod *corev1.Pod) settlement {
		if p.gone[pod.Name] || !halt.Covers(pod) || stampOf(&pod.ObjectMeta).generation > wf.Generation {
			return settlement{}
		}
		return stopAndKeep(pod, p.haltedAt, p.shardLabel, p.now)
	}
}

// leaveNamespace releases the deleted pods of a workflow that cannot be written, if its namespace is being deleted.
// Their results would go with it, and their finalizers would keep it for ever.
func (p *pass) leaveNamespace(ctx context.Context) error {
	decide := func(deleted *corev1.Pod) settlement {
		if p.gone[deleted.Name] || deleted.DeletionTimestamp == nil || pod.Live(deleted) && !neverStarts(deleted) && presumedEnd(deleted).IsZero() {
			return settlement{}
		}
		return letGo(deleted, keep).whileOccupied(deleted, p.shardLabel, p.now)
	}
	if !p.refused.refused(writeWorkflow) || !p.owes(decide) {
		return nil
	}
	if terminating, err := p.API.NamespaceTerminating(ctx, p.key.Namespace); !terminating {
		return err
	}
	return p.settlePods(ctx, decide)
}

func (p *pass) owes(decide func(*corev1.Pod) settlement) bool {
	for _, pod := range p.pods {
		if decide(pod).writes() {
			return true
		}
	}
	return false
}
