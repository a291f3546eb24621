package reconciler

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"oarlock.dev/oarlock/controller/api"
	"oarlock.dev/oarlock/controller/internal/engine"
	"oarlock.dev/oarlock/controller/internal/store"
)

// ungateBatch is how many pods are ungated between looks for a newer workflow, which
// may be a terminate. It bounds the pods that start after one has been seen.
const ungateBatch = 16

// releaseDelay is how long a pod's release may wait, so that it is out of the next step's way.
const releaseDelay = 200 * time.Millisecond

// pollInterval is how often a pod that no watch covers is read.
const pollInterval = time.Second

// effect is a settlement on its way to the API server.
type effect struct {
	settlement
	pod *corev1.Pod
	// after is the pod as the effect left it, or nil if it is gone or going.
	after *corev1.Pod
	err   error
}

// settle carries out what the committed workflow owes its pods.
func (p *pass) settle(ctx context.Context) error {
	l := newLedger(p.loaded.doc.Workflow, p.Term)
	// Releases wait as one batch, from when the first was owed.
	due := cmp.Or(p.releasesDue, p.now.Add(releaseDelay))
	p.releasesDue = time.Time{}
	overlaps := l.overlapWaits(p.pods, p.gone, p.now)
	halt := sync.OnceValue(func() engine.StoredShutdown { return engine.ShutdownOf(l.wf, p.now) })
	return p.settlePods(ctx, func(pod *corev1.Pod) settlement {
		s := l.settle(pod, p.shardLabel, p.now).unlessHalted(halt, pod, p.now)
		if p.gone[pod.Name] {
			// Its last state is kept for as long as its node may need it.
			return settlement{done: l.standing(pod) != current}
		}
		if s.writes() && stampOf(&pod.ObjectMeta).generation > l.ours.generation && p.view.Pods[pod.Name].Pod == nil {
			// It turned up during the pass and is ahead of the snapshot, so read that again first.
			return settlement{recheckAt: p.now}
		}
		if until, waits := overlaps[pod.Name]; waits && (s.change.Ungate || s.done) {
			return settlement{recheckAt: until}
		}
		// To put off one that has failed would end its back-off, and make its refusal seem over.
		if s.onlyReleases() && pod.DeletionTimestamp == nil && !finished(l.wf) && p.now.Before(due) && p.failures == 0 {
			p.releasesDue = due
			return settlement{recheckAt: due}
		}
		return s
	})
}

// settlePods starts pods first, since steps wait for that, and cleans up afterwards.
func (p *pass) settlePods(ctx context.Context, decide func(*corev1.Pod) settlement) error {
	var ungates, others []*effect
	for _, name := range slices.Sorted(maps.Keys(p.pods)) {
		e := &effect{settlement: decide(p.pods[name]), pod: p.pods[name], after: p.pods[name]}
		switch {
		case e.change.Ungate:
			ungates = append(ungates, e)
		case e.writes():
			others = append(others, e)
		default:
			p.record(e)
		}
	}
	var errs []error
	for batch := range slices.Chunk(ungates, ungateBatch) {
		errs = append(errs, p.apply(ctx, batch))
		if !p.cache.Current(p.loaded.snapshot) {
			p.wakeAt(p.now)
			break
		}
	}
	p.unprotectClaims(ctx, others)
	return errors.Join(append(errs, p.apply(ctx, others))...)
}

func (p *pass) apply(ctx context.Context, effects []*effect) error {
	err := p.each(len(effects), func(i int) error {
		e := effects[i]
		e.after, e.err = carryOut(ctx, p.API, e.pod, e.settlement, p.cfg.PodGCGracePeriodSeconds)
		if apierrors.IsNotFound(e.err) {
			e.after, e.err = nil, nil
		}
		if e.err != nil {
			return fmt.Errorf("settling pod %s: %w", e.pod.Name, e.err)
		}
		return nil
	})
	for _, e := range effects {
		p.record(e)
	}
	return err
}

// carryOut makes a settlement's writes. grace, if set, is for a pod that is collected.
func carryOut(ctx context.Context, client store.API, pod *corev1.Pod, s settlement, grace *int64) (*corev1.Pod, error) {
	if s.deletion != keep {
		var options metav1.DeleteOptions
		switch s.deletion {
		case deleteUnchanged:
			options.Preconditions = &metav1.Preconditions{ResourceVersion: &pod.ResourceVersion}
		case collect:
			options.GracePeriodSeconds = grace
		}
		if err := client.DeletePod(ctx, pod, options); err != nil {
			return nil, err
		}
	}
	if s.change == (store.PodChange{}) {
		return pod, nil
	}
	after, err := client.PatchPod(ctx, pod, s.change)
	if s.change.Stop && store.Denied(err) {
		// A deadline moves a pod into the Terminating scope of quotas, which may be full. And few webhooks see deletions.
		return nil, client.DeletePod(ctx, pod, metav1.DeleteOptions{})
	}
	return after, err
}

// record tells the cache how an effect went, and plans the next look at its pod.
func (p *pass) record(e *effect) {
	p.wakeAt(e.recheckAt)
	if e.change.Ungate && e.err == nil && e.after != nil {
		p.observeUngate(e.after)
	}
	switch {
	case e.err != nil:
		p.refused.add(refusedWrite{kind: e.kind(), pod: e.pod}, e.err)
		p.cache.MarkPodStale(p.key, e.pod.Name)
	case e.done:
		if e.after == nil {
			e.after = e.pod
		}
		p.cache.DropPod(p.key, e.after)
		delete(p.pods, e.pod.Name)
	case e.after == nil:
		p.cache.MarkPodStale(p.key, e.pod.Name)
		p.wakeAt(p.now)
	case e.after.Labels[api.LabelShard] != p.shardLabel:
		p.cache.MarkPodStale(p.key, e.pod.Name)
		p.wakeAt(p.now.Add(pollInterval))
	case e.writes():
		p.found(e.after)
		// A reply can hold changes that the watch has yet to bring, and will now seem old.
		if !e.change.Ungate || e.after.DeletionTimestamp != nil || e.after.Spec.NodeName != "" {
			p.wakeAt(p.now.Add(retryBackoff.First))
		}
	}
}
