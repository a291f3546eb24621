package walk

import (
	"errors"
	"fmt"
	"time"

	"oarlock.dev/oarlock/controller/api"
	"oarlock.dev/oarlock/controller/internal/engine/calls"
	"oarlock.dev/oarlock/controller/internal/engine/flow"
	"oarlock.dev/oarlock/controller/internal/engine/vars"
	"oarlock.dev/oarlock/controller/internal/language/expr"
	"oarlock.dev/oarlock/controller/internal/statustext"
	"oarlock.dev/oarlock/controller/internal/times"
)

// timeouts says when a Pod node's timeout and pendingTimeout run out. Each is zero if it has none.
type timeouts struct{ whole, pending time.Time }

func (w *Walker) preparePod(f *frame, n *api.Node) error {
	n.Phase, n.Message = api.Pending, statustext.PodQueued.Message()
	if cause := w.Interrupts.ShutdownOf(f.Call); cause != nil {
		n.Phase, n.Message = api.Failed, cause.UnstartedPodMessage()
	}
	return nil
}

// runPod sees to it that a node gets its pod in time. What the pod then does is for package podresult.
func (w *Walker) runPod(f *frame, n *api.Node) flow.Result {
	if n.Stopping() {
		return flow.Waiting(flow.WaitPod)
	}
	if n.StartedAt.IsZero() {
		n = w.Graph.Update(n.ID, func(n *api.Node) { n.StartedAt, n.Message = w.Clock.WholeSeconds(), statustext.PodQueued.Message() })
	}
	ended, err := w.timeOut(f, n)
	switch {
	case err != nil:
		return flow.Failed(err)
	case ended:
		return resultOf(w.Graph.Get(n.ID))
	case n.AwaitsPod():
		w.starting = true
		return w.Builder.Offer(&f.Frame, n, f.timeouts.whole)
	case n.Daemoned:
		return flow.Serving
	case *f.timeouts == timeouts{} && len(f.Call.Step.Hooks) == 0:
		f.idle = n
	}
	return flow.Waiting(flow.WaitPod)
}

// timeOut ends a node that has been pending for too long, and reports whether it has. A pod that runs has its own deadline.
func (w *Walker) timeOut(f *frame, n *api.Node) (ended bool, err error) {
	if f.timeouts == nil {
		whole, errWhole := endOf(w.Vars, &f.Frame, n, f.Call.Template.Timeout)
		pending, errPending := endOf(w.Vars, &f.Frame, n, f.Call.Template.PendingTimeout)
		if err := errors.Join(errWhole, errPending); err != nil {
			return false, fmt.Errorf("invalid timeout format %w", err)
		}
		f.timeouts = &timeouts{whole, pending}
	}
	end := times.Earliest(f.timeouts.whole, f.timeouts.pending)
	if end.IsZero() || !w.Pods.StillPending(n) || !w.Clock.Due(end) {
		return false, nil
	}
	w.Finisher.Close(n, api.Failed, "timeout")
	return true, nil
}

// endOf returns when a timeout of a node runs out, or zero if none is written.
func endOf(v *vars.Sources, f *calls.Frame, n *api.Node, written string) (time.Time, error) {
	if written == "" {
		return time.Time{}, nil
	}
	written, err := expr.Expand(written, v.InTemplate(f).Env("timeout"))
	if err != nil || written == "" {
		return time.Time{}, err
	}
	timeout, err := flow.ParseDuration(written)
	return flow.SurelyAfter(n.StartedAt, timeout), err
}
