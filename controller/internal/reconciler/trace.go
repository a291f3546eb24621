package reconciler

import (
	"context"

	"go.opentelemetry.io/otel/attribute"

	"oarlock.dev/oarlock/controller/internal/observe/tracing"
	"oarlock.dev/oarlock/controller/internal/store"
	"oarlock.dev/oarlock/telemetry"
)

// tracePass starts the pass's span, if its workflow is sampled, and notes how far the pods have come.
func (p *pass) tracePass(ctx context.Context) context.Context {
	if p.view.Workflow != nil && p.trace == nil {
		p.trace = tracing.Follow(nil, &p.view.Workflow.ObjectMeta)
	}
	if !p.trace.Sampled() || p.view.Workflow == nil && !p.view.Doubted && len(p.pods) == 0 {
		return ctx
	}
	for _, pod := range p.pods {
		p.trace.SeePod(pod, p.now)
	}
	ctx, p.span = telemetry.StartLinked(ctx, "pass", p.trace.Root(), append(tracing.Names(p.key.Namespace, p.key.Name, string(p.key.UID)),
		attribute.Int("oarlock.shard", p.Term.Shard), attribute.Int64("oarlock.epoch", p.Term.Epoch), attribute.String("oarlock.replica", p.Replica))...)
	return ctx
}

// traceStored takes each version of the workflow that is known to be stored.
func (p *pass) traceStored() {
	p.trace, p.traced = tracing.Follow(p.trace, &p.loaded.snapshot.ObjectMeta), nil
	if p.trace.See(p.loaded.doc.Workflow, p.now); p.trace.Open() {
		p.traced = p.loaded.snapshot
	}
}

// traceGone ends the trace of a workflow that was deleted while it ran.
func (p *pass) traceGone(ctx context.Context) {
	if p.traced == nil {
		return
	}
	if last, err := p.load(ctx, p.traced); err == nil {
		p.trace.End(last.doc.Workflow, p.now)
	}
	p.traced = nil
}

// Retrace sends the whole trace of a finished workflow, whose owner may have died before it could.
func (o *Reconciler) Retrace(ctx context.Context, wf *store.Object) error {
	trace := tracing.Follow(nil, &wf.ObjectMeta)
	if !trace.Sampled() {
		return nil
	}
	return guard(func() error {
		live, err := o.API.Get(ctx, store.Workflows, wf.Namespace, wf.Name)
		if err != nil || live.UID != wf.UID {
			return err
		}
		stored, err := (&pass{Reconciler: o, key: wf.Key(), cfg: o.Env.Config()}).load(ctx, live)
		if err == nil && finished(stored.doc.Workflow) {
			trace.End(stored.doc.Workflow, o.Env.Now())
		}
		return err
	})
}
