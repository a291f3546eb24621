package reconciler

import (
	"context"
	"errors"
	"log/slog"

	"oarlock.dev/oarlock/controller/api"
	"oarlock.dev/oarlock/controller/internal/observe/metrics"
	"oarlock.dev/oarlock/controller/internal/store"
)

// rewind gives up all that the pass has decided and not committed.
func (p *pass) rewind(ctx context.Context) error {
	stored, err := p.load(ctx, p.loaded.snapshot)
	if err != nil {
		return err
	}
	p.loaded, p.events, p.uncommitted = stored, nil, nil
	clear(p.refusals)
	return nil
}

// stepOversize decides again, for a workflow that is now to end since the first decision did not fit.
func (p *pass) stepOversize(ctx context.Context, cause *store.OversizeError) error {
	if err := p.rewind(ctx); err != nil {
		return err
	}
	if err := p.takeOver(ctx, p.loaded); err != nil {
		return err
	}
	p.loaded.engine.MarkOversize(cause.Error())
	p.dirty = true
	return p.step(ctx)
}

// abort ends the workflow in Error, from its stored state.
func (p *pass) abort(ctx context.Context, cause error) error {
	if bug, ok := errors.AsType[*panicError](cause); ok {
		metrics.Errors.Inc(metrics.OperationPanic)
		p.log(ctx, slog.LevelError, "Workflow ended by a panic", "error", cause, "stack", string(bug.stack))
	}
	// The pods' results may be the very thing that panics, or that the API server refuses.
	err := guard(func() error { return p.abortFromStored(ctx, cause, true) })
	if _, panicked := errors.AsType[*panicError](err); panicked || store.Permanent(err) && len(p.pods) > 0 {
		return p.abortFromStored(ctx, cause, false)
	}
	return err
}

func (p *pass) abortFromStored(ctx context.Context, cause error, keepResults bool) error {
	if err := p.rewind(ctx); err != nil {
		return err
	}
	if keepResults {
		p.note(ctx, p.loaded.engine.KeepResults(p.now, p.newFacts()))
	}
	p.note(ctx, p.loaded.engine.Abort(p.now, api.Error, cause.Error()))
	encoding, err := p.stamped(ctx, newLedger(p.loaded.doc.Workflow, p.Term))
	if err != nil {
		return err
	}
	return p.put(ctx, encoding)
}
