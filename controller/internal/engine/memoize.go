package engine

import (
	"errors"
	"fmt"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"oarlock.dev/oarlock/controller/api"
	"oarlock.dev/oarlock/controller/internal/language/expr"
	"oarlock.dev/oarlock/controller/internal/pod"
)

// Requests of the cache with the Need's Name, in the controller's namespace, for the entry under its Key.
const (
	NeedMemo NeedKind = "read cache"
	SaveMemo NeedKind = "write cache"
)

// Memo is one entry of a cache, in Argo's format.
type Memo struct {
	NodeID    string       `json:"nodeID"`
	Outputs   *api.Outputs `json:"outputs"`
	CreatedAt metav1.Time  `json:"creationTimestamp"`
	LastHitAt metav1.Time  `json:"lastHitTimestamp"`
}

// recall looks a call up in its template's cache, once, and reports whether that has finished its node.
func (p *pass) recall(c *call) (hit bool, err error) {
	if c.template.Memoize == nil {
		return false, nil
	}
	f := c.frame
	n := p.find(&f.site)
	if n != nil && n.Memoization != nil {
		c.memoization = n.Memoization
		return false, nil
	}
	// Whoever has the lock now may be about to fill the cache.
	if f.locked() && (n == nil || !p.holds(n.ID)) {
		return false, nil
	}
	status, memo, err := p.lookUp(f, n)
	if err != nil {
		return false, err
	}
	// A node may be there already, if it waited for a lock or a client has reopened it.
	status.Hit = memo != nil && (n == nil || n.AwaitsPod() || !n.Type.RunsPod() && len(n.Children) == 0)
	if c.memoization = status; n != nil {
		p.graph.Update(n.ID, func(n *api.Node) { n.Memoization = status })
	} else if status.Hit {
		kind := c.template.NodeType()
		if c.template.RetryStrategy != nil {
			kind = api.TypeRetry
		}
		if n, err = p.enter(f, kind, nil); err != nil {
			return false, err
		}
	}
	if status.Hit {
		p.finish(n.ID, api.Succeeded, "", func(n *api.Node) { n.Outputs = memo.Outputs })
		if done := *p.graph.Get(n.ID); done.Type == api.TypeRetry {
			// No attempt has exported them.
			done.Type = c.template.NodeType()
			p.exportOutputs(&done)
		}
	}
	return status.Hit, nil
}

// lookUp returns where a frame's result is kept, and the entry there if it will do. n is nil for a new node.
func (p *pass) lookUp(f *frame, n *api.Node) (*api.Memoization, *Memo, error) {
	var err error
	if n == nil {
		_, err = p.bindInputs(f)
	} else {
		_, err = p.reenter(f, n, n.Type)
	}
	if err != nil {
		return nil, nil, err
	}
	c := f.call
	settings, err := expr.ExpandTree(*c.template.Memoize, p.newScope(f).env("memoize"))
	if err != nil {
		return nil, nil, fmt.Errorf("memoize: %w", err)
	}
	maxAge, errAge := settings.Age()
	if err := errors.Join(settings.CheckKey(), settings.CheckCache(), errAge); err != nil {
		return nil, nil, err
	}
	status := &api.Memoization{Key: settings.Key, CacheName: settings.Cache.ConfigMap.Name}
	answer, ok := p.ask(Request{Need: Need{Kind: NeedMemo, Name: status.CacheName, Key: status.Key}})
	switch {
	case !ok:
		return nil, nil, errNotYet
	case answer.Err != "":
		return nil, nil, errors.New(answer.Err)
	case !answer.Memo.serves(c, p.now, maxAge):
		return status, nil, nil
	}
	return status, answer.Memo, nil
}

// serves reports whether an entry, which may be nil, can stand in for a call.
func (m *Memo) serves(c *call, now time.Time, maxAge time.Duration) bool {
	if m == nil || m.NodeID == "" || now.Sub(m.CreatedAt.Time) > maxAge {
		return false
	}
	// Standard output is captured only for a caller that reads it, and an earlier one may not have.
	readsResult := c.in != nil && c.subject == nil && c.template.NodeType().RunsPod() && c.in.call.template.UsesResult(c.step.Name)
	return !readsResult || m.Outputs != nil && m.Outputs.Result != nil
}

// memorize saves the outputs of a node that is about to succeed, if it is memoized. Saving
// comes first, so that no crash can lose an entry.
func (p *pass) memorize(n *api.Node, outputs *api.Outputs) error {
	if n.Memoization == nil || p.Oversize() != "" && p.lostOutputsIn(n) {
		return nil
	}
	answer, ok := p.ask(Request{
		Need: saveOf(n),
		Memo: &Memo{NodeID: n.ID, Outputs: outputs, CreatedAt: p.stamp, LastHitAt: p.stamp},
	})
	switch {
	case !ok:
		return errNotYet
	case answer.Err != "":
		return errors.New(answer.Err)
	}
	return nil
}

// memorizePod returns the outcome of a pod as it stands once its result is saved, or nil until then.
func (p *pass) memorizePod(n *api.Node, outcome *pod.Outcome) *pod.Outcome {
	if outcome.Phase != api.Succeeded {
		return outcome
	}
	switch err := p.memorize(n, outcome.Outputs); {
	case err == nil:
		return outcome
	case !errors.Is(err, errNotYet):
		unsaved := *outcome
		unsaved.Phase, unsaved.Message = api.Error, err.Error()
		return &unsaved
	case p.halt(p.inExitHandler(n)) != nil:
		// A halt waits for no cache, and the work was done.
		return outcome
	}
	// The walk that follows starts its list of waits afresh, so the cause goes on the node.
	need := saveOf(n)
	if answer, asked := p.facts.Answer(need); asked {
		p.setMessage(n, fmt.Sprint("Waiting on ", need.failure(answer)))
	}
	return nil
}

func saveOf(n *api.Node) Need {
	return Need{Kind: SaveMemo, Name: n.Memoization.CacheName, Key: n.Memoization.Key}
}
