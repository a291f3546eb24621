package reconciler

import (
	"context"
	"fmt"

	"oarlock.dev/oarlock/controller/internal/store"
)

// databaseError says that offloaded nodes could not be read or saved, which keeps their workflow from being written.
type databaseError struct{ error }

func (e databaseError) Unwrap() error { return e.error }

// load decodes a snapshot, and fetches its nodes if they are offloaded.
func (p *pass) load(ctx context.Context, snapshot *store.Object) (*loaded, error) {
	doc := p.decode(snapshot)
	version := doc.Workflow.Status.OffloadNodeStatusVersion
	if version == "" {
		return newLoaded(snapshot, doc, p.cfg), nil
	}
	var nodes []byte
	if p.cfg.Persistence != nil {
		var err error
		if nodes, err = p.Offloads.LoadNodes(ctx, p.key, version); err != nil {
			return nil, databaseError{fmt.Errorf("reading offloaded nodes: %w", err)}
		}
	}
	// If a stale snapshot is why they are missing, the commit that would end the workflow is refused.
	doc.Restore(nodes)
	l := newLoaded(snapshot, doc, p.cfg)
	l.offloaded = true
	return l, nil
}

// encode returns the workflow to write, and first offloads its nodes if they no longer fit.
func (p *pass) encode(ctx context.Context) (store.Encoding, error) {
	l, allowed := p.loaded, p.cfg.Persistence.Offloads()
	// Once they have not fitted, compressing them again for every commit would be a waste.
	if !allowed || !l.offloaded && !p.cfg.Upkeep.AlwaysOffload {
		encoding, err := l.doc.Encode()
		if err != nil {
			return encoding, fatalError{err}
		}
		if !allowed || encoding.Oversize() == nil {
			return encoding, nil
		}
	}
	l.offloaded = true
	return l.doc.EncodeOffloaded(func(nodes []byte) (string, error) {
		version, err := p.Offloads.SaveNodes(ctx, p.key, nodes)
		if err != nil {
			return "", databaseError{fmt.Errorf("offloading nodes: %w", err)}
		}
		return version, nil
	})
}
