package reconciler

import (
	"context"
	"errors"
	"log/slog"
	"maps"

	corev1 "k8s.io/api/core/v1"

	"oarlock.dev/oarlock/controller/api"
	"oarlock.dev/oarlock/controller/internal/engine"
	"oarlock.dev/oarlock/controller/internal/inpod/wire"
	"oarlock.dev/oarlock/controller/internal/observe/metrics"
	"oarlock.dev/oarlock/controller/internal/store"
)

// maxRounds bounds the times that one pass steps the engine, so that others get their turn.
const maxRounds = 32

// fatalError is a fault of the workflow itself, which no later pass can get past.
type fatalError struct{ error }

func (e fatalError) Unwrap() error { return e.error }

// advance moves the workflow on and commits the result. After an error nothing of the
// attempt is kept: the next pass reads again and decides again.
func (p *pass) advance(ctx context.Context) error {
	wf := p.loaded.doc.Workflow
	if finished(wf) {
		if wf.Labels[api.LabelCompleted] == "true" {
			return nil
		}
		// It was made or restored as finished. Without the label it would be watched for ever.
		// The snapshot is out of date afterwards, whether the write lands or meets a conflict.
		defer p.cache.MarkWorkflowStale(p.key)
		return p.label(ctx, p.loaded.snapshot, api.LabelCompleted, "true")
	}

	wasOversize := p.loaded.engine.Oversize() != ""
	err := guard(func() error { return p.step(ctx) })
	if oversize, ok := errors.AsType[*store.OversizeError](err); ok && !wasOversize {
		err = guard(func() error { return p.stepOversize(ctx, oversize) })
	}
	_, panicked := errors.AsType[*panicError](err)
	if _, fatal := errors.AsType[fatalError](err); fatal || panicked {
		err = guard(func() error { return p.abort(ctx, err) })
	}
	if err != nil {
		p.loaded = nil
		// The commit may have landed, and a retry may bring the same nodes back before they are seen finished.
		maps.DeleteFunc(p.refusals, func(_ string, r refusal) bool { return r.permanent })
	}
	return err
}

func unreadable(damage error) error {
	return errors.New("cannot read the workflow's " + damage.Error())
}

func (p *pass) step(ctx context.Context) error {
	if damage := p.loaded.doc.Damage; damage != nil {
		return fatalError{unreadable(damage)}
	}
	f := p.newFacts()
	// A release waits for resource steps, and one may be waiting for the workflow that it made.
	if !p.cfg.Finishing || f.wf.Annotations[api.AnnotationCreator] != "" {
		f.openRoom()
	}
	p.recallBaseline(f)
	p.readNewReports(ctx, f)
	for round := 1; ; round++ {
		decision := p.loaded.engine.Decide(p.now, f)
		p.note(ctx, decision)
		if len(decision.Start) == 0 && len(decision.Needs) == 0 {
			p.wakeAt(decision.WakeAt)
			break
		}
		if round == maxRounds {
			p.wakeAt(p.now)
			break
		}
		if err := p.start(ctx, f, p.throttle(ctx, decision.Start)); err != nil {
			return err
		}
		if err := p.answer(ctx, f, decision.Needs); err != nil {
			return err
		}
	}
	if err := p.commitIfNeeded(ctx, f); err != nil {
		return err
	}
	p.tidy(f)
	return nil
}

func (p *pass) newFacts() *facts {
	return &facts{
		ledger: newLedger(p.loaded.doc.Workflow, p.Term), now: p.now, pods: p.pods, gone: p.gone,
		refusals: p.refusals, ungateErrors: p.refused.ungates, reports: p.reports,
		answers: map[engine.Need]engine.Answer{}, made: map[string]*corev1.Pod{}, oversize: p.loaded.engine.Oversize() != "",
	}
}

func (p *pass) note(ctx context.Context, decision engine.Decision) {
	p.dirty = p.dirty || decision.Changed
	p.wishes, p.priority = decision.LockRequests, decision.Priority
	p.observeDecision(decision)
	for _, event := range decision.Events {
		noted := Event{Event: event}
		if event.Node != nil && event.Node.Type.RunsPod() {
			if pod := p.pods[p.loaded.doc.Workflow.PodName(event.Node)]; pod != nil {
				noted.PodName, noted.PodUID = pod.Name, pod.UID
			}
		}
		p.events = append(p.events, noted)
	}
	if decision.Stuck {
		metrics.Stuck.Inc()
		p.log(ctx, slog.LevelError, "Workflow waited on nothing and was ended")
	}
}

// tidy forgets what is kept for nodes that have moved on, and plans the pass that the rest need.
func (p *pass) tidy(f *facts) {
	nodes := f.wf.Status.Nodes
	maps.DeleteFunc(p.reports, func(id string, _ *wire.Report) bool { return nodes[id] == nil || nodes[id].Phase.Finished() })
	maps.DeleteFunc(p.refusals, func(id string, _ refusal) bool { return nodes[id] == nil || !nodes[id].AwaitsPod() })
	for _, r := range p.refusals {
		if r.retryAt.After(p.now) {
			p.wakeAt(r.retryAt)
		}
	}
	// The next pass has a new batch, and the room that settling is about to make. No event will say so.
	if f.room > 0 {
		return
	}
	overlaps := f.overlapWaits(p.pods, p.gone, p.now)
	if f.offered || p.owesWrites(f.ledger, func(pod *corev1.Pod) bool { return api.Gated(pod) && overlaps[pod.Name].IsZero() }) {
		p.wakeAt(p.now)
	}
}
