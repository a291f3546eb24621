package walk

import (
	"errors"

	"oarlock.dev/oarlock/controller/api"
	"oarlock.dev/oarlock/controller/internal/engine/calls"
	"oarlock.dev/oarlock/controller/internal/engine/flow"
	"oarlock.dev/oarlock/controller/internal/engine/need"
	"oarlock.dev/oarlock/controller/internal/engine/vars"
	"oarlock.dev/oarlock/controller/internal/language/expr"
)

// cacheGet looks a call up in its template's cache, once. On a hit it finishes the call's node.
func (w *Walker) cacheGet(f *frame) (hit bool, r flow.Result) {
	c := f.Call
	if c.Template.Memoize == nil {
		return false, flow.Done
	}
	n := find(w.Graph, f.Position)
	if n != nil && n.Memoization != nil {
		c.Memoization = n.Memoization
		return false, flow.Done
	}
	// Whoever has the lock now may be about to fill the cache.
	if f.TakesLocks() && (n == nil || !w.Locks.Held.Holds(n.ID)) {
		return false, flow.Done
	}
	// The key may name inputs. A node is there already if it waited for a lock, or a client has reopened it.
	if n == nil {
		_, r = w.Vars.BindInputs(&f.Frame)
	} else {
		_, r = w.reenter(f, n, n.Type)
	}
	if !r.IsDone() {
		return false, r
	}
	entry, memo, r := readCache(w.Vars, w.Asker, &f.Frame)
	if !r.IsDone() {
		return false, r
	}
	notBegun := n == nil || n.AwaitsPod() || !n.Type.RunsPod() && len(n.Children) == 0
	entry.Hit = memo != nil && notBegun
	c.Memoization = entry
	if n != nil {
		w.Graph.Update(n.ID, func(n *api.Node) { n.Memoization = entry })
	}
	if !entry.Hit {
		return false, flow.Done
	}
	if n == nil {
		kind := c.Template.NodeType()
		if c.Template.RetryStrategy != nil {
			kind = api.TypeRetry
		}
		if n, r = w.enterNew(f, kind, body{}); !r.IsDone() {
			return false, r
		}
	}
	w.Finisher.Finish(n.ID, api.Succeeded, "", func(n *api.Node) { n.Outputs = memo.Outputs })
	if n.Type == api.TypeRetry {
		// A Retry node leaves that to its attempts, and this one has none.
		w.Status.ExportOutputs(w.Graph.Get(n.ID).Outputs)
	}
	return true, flow.Done
}

// readCache returns where a frame's result is kept, and the memo there if that can stand in for the call.
func readCache(v *vars.Sources, asker *need.Asker, f *calls.Frame) (*api.Memoization, *need.Memo, flow.Result) {
	settings, err := expr.ExpandTree(*f.Call.Template.Memoize, v.InTemplate(f).Env("memoize"))
	if err != nil {
		return nil, nil, flow.Failed(err).Wrap("memoize: ")
	}
	maxAge, errAge := settings.Age()
	if err := errors.Join(settings.CheckKey(), settings.CheckCache(), errAge); err != nil {
		return nil, nil, flow.Failed(err)
	}
	entry := &api.Memoization{Key: settings.Key, CacheName: settings.Cache.ConfigMap.Name}
	answer, r := asker.Get(need.ForMemo(need.ReadMemo, entry))
	memo := answer.Memo
	if memo == nil || memo.NodeID == "" || v.Now.Sub(memo.CreatedAt.Time) > maxAge {
		return entry, nil, r
	}
	// Standard output is captured only for a caller that reads it, and an earlier one may not have.
	if f.Call.Template.NodeType().RunsPod() && f.Call.ResultIsRead() && (memo.Outputs == nil || memo.Outputs.Result == nil) {
		return entry, nil, r
	}
	return entry, memo, r
}
