package reconciler

import (
	"context"
	"errors"
	"fmt"
	"log/slog"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"oarlock.dev/oarlock/controller/api"
	"oarlock.dev/oarlock/controller/internal/store"
)

var errListingLost = errors.New("metadata.annotations: " + api.AnnotationStarting +
	" was removed or changed as the workflow was written, probably by an admission webhook. No pod can start without it")

// commitIfNeeded commits a change, or a missing shard label, or the stamp that must
// precede this term's first effect.
func (p *pass) commitIfNeeded(ctx context.Context, f *facts) error {
	if p.dirty || f.wf.Labels[api.LabelShard] != p.shardLabel || !p.isStamped() && p.owesWrites(f.ledger, anyPod) {
		return p.commit(ctx, f)
	}
	return nil
}

func (p *pass) isStamped() bool {
	return stampOf(&p.loaded.snapshot.ObjectMeta).sameTerm(p.Term.stamp(p.key.UID))
}

func anyPod(*corev1.Pod) bool { return true }

func (p *pass) owesWrites(l ledger, among func(*corev1.Pod) bool) bool {
	return p.owes(func(pod *corev1.Pod) settlement {
		if !among(pod) || p.gone[pod.Name] {
			return settlement{}
		}
		return l.settle(pod, p.shardLabel, p.now)
	})
}

// commit stores the workflow and lists the pods made for it, on the condition of the snapshot.
func (p *pass) commit(ctx context.Context, f *facts) error {
	for _, pod := range f.made {
		f.starting[pod.UID] = true
	}
	encoding, err := p.stamped(ctx, f.ledger)
	if err != nil {
		return err
	}
	if err := encoding.Oversize(); err != nil && (!f.oversize || !encoding.FitsToEnd()) {
		return fatalError{err}
	}
	starting := f.wf.Annotations[api.AnnotationStarting]
	if err := p.put(ctx, encoding); err != nil {
		if store.Permanent(err) {
			return fatalError{err}
		}
		return err
	}
	if starting != "" && f.wf.Annotations[api.AnnotationStarting] != starting {
		return fatalError{errListingLost}
	}
	f.ledger = newLedger(f.wf, p.Term)
	clear(f.made)
	return nil
}

// stamped marks the workflow as this term's, from memory, and encodes it.
func (p *pass) stamped(ctx context.Context, l ledger) (store.Encoding, error) {
	p.setCheckpoint(l)
	meta := &l.wf.ObjectMeta
	metav1.SetMetaDataLabel(meta, api.LabelShard, p.shardLabel)
	metav1.SetMetaDataAnnotation(meta, api.AnnotationFence, l.ours.onWorkflow())
	metav1.SetMetaDataAnnotation(meta, api.AnnotationReplica, p.Replica)
	p.trace.Mark(meta)
	if starting := l.stillStarting(p.pods); starting != "" {
		meta.Annotations[api.AnnotationStarting] = starting
	} else {
		delete(meta.Annotations, api.AnnotationStarting)
	}
	if err := fitAnnotations(l.wf); err != nil {
		return store.Encoding{}, fatalError{err}
	}
	return p.encode(ctx)
}

func (p *pass) put(ctx context.Context, encoding store.Encoding) error {
	stored, err := p.API.PutWorkflow(ctx, p.key, encoding.JSON)
	if err != nil {
		p.cache.MarkWorkflowStale(p.key)
		p.refused.add(refusedWrite{kind: writeWorkflow, version: p.loaded.snapshot.ResourceVersion}, err)
		p.observeCommit(nil, err)
		return fmt.Errorf("writing the workflow: %w", err)
	}
	wf := p.loaded.doc.Workflow
	wf.ObjectMeta = *stored.DeepCopy()
	p.loaded.snapshot, p.dirty = stored, false
	p.remember(stored)
	clear(p.drafts)
	p.refused.ended(writeWorkflow)
	p.observeCommit(stored, nil)
	p.restUntil = p.Env.Now().Add(restAfter(encoding.Size))
	if len(p.events) > 0 {
		p.Env.Publish(p.key, p.events)
		p.events = nil
	}
	if finished(wf) {
		p.log(ctx, slog.LevelInfo, "Workflow finished", "phase", wf.Status.Phase)
	}
	return nil
}

// label sets one label, for a workflow that is not this shard's to run.
func (p *pass) label(ctx context.Context, wf *store.Object, label, value string) error {
	err := p.API.LabelWorkflow(ctx, wf, label, value)
	p.refused.add(refusedWrite{kind: writeWorkflow, version: wf.ResourceVersion}, err)
	return err
}
