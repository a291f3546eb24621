package engine

import (
	"cmp"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"oarlock.dev/oarlock/controller/api"
	"oarlock.dev/oarlock/controller/internal/inpod/wire"
	"oarlock.dev/oarlock/controller/internal/pod"
)

// watch is a pod and what it was found to say.
type watch struct {
	pod     *corev1.Pod
	report  *wire.Report
	outcome pod.Outcome
	// replaced says that the node has given this pod up, and awaits another.
	replaced bool
}

// watchPods takes in what is known of every open Pod node's pod, and ends those that a halt covers.
func (p *pass) watchPods() {
	halted := p.halt(false) != nil
	for _, id := range p.graph.OpenPods() {
		if n := p.graph.Get(id); n.Stopping() {
			p.watchStopping(n, p.facts.Pod(id))
			continue
		}
		p.watchPod(p.graph.Get(id), p.facts.Pod(id))
		if n := p.graph.Get(id); halted && !n.Phase.Finished() {
			if h := p.halt(p.inExitHandler(n)); h != nil && (!h.oversize || n.AwaitsPod()) {
				created := !n.AwaitsPod()
				p.recordNow(id)
				p.closeNode(n, api.Failed, h.podMessage(created))
			}
		}
	}
}

func (p *pass) watchPod(n *api.Node, fact PodFact) {
	if w := p.watches[n.ID]; w != nil && w.replaced && fact.Pod != nil && fact.Pod.UID == w.pod.UID {
		return
	}
	if n.AwaitsPod() {
		switch {
		case fact.Pod != nil:
			n = p.graph.Update(n.ID, func(n *api.Node) { n.Message = "" })
		case fact.Permanent:
			p.finish(n.ID, api.Error, fact.CreateError)
			return
		case fact.CreateError != "":
			p.setMessage(n, api.WaitingForPod+" "+fact.CreateError)
			return
		default:
			return
		}
	}
	switch {
	case fact.NeverStarted:
		p.replacePod(n, "the last one was removed before it started", 0)
	case fact.Gone:
		p.losePod(n, cmp.Or(fact.Cause, pod.Deleted))
	case fact.Unmarked && p.needsMarks(n, fact.Pod):
		p.losePod(n, "pod "+fact.Pod.Name+" lost its annotations, without which its result cannot be read")
	case fact.Pod != nil:
		p.takeOutcome(n, p.assess(n.ID, fact))
	default:
		delete(p.watches, n.ID)
	}
}

func (p *pass) losePod(n *api.Node, cause string) {
	ofMembers := cause
	if strings.HasPrefix(cause, pod.Deleted) {
		ofMembers = "container deleted"
	}
	p.closeMembers(n.ID, api.Error, ofMembers)
	p.finish(n.ID, api.Error, cause)
}

// needsMarks reports whether a pod's status alone may say less than its node needs.
func (p *pass) needsMarks(n *api.Node, own *corev1.Pod) bool {
	t := p.storedTemplate(n)
	return t == nil || pod.NeedsMarks(t.Template, own)
}

// assess returns what a pod says, and works that out only if there is news.
func (p *pass) assess(id string, fact PodFact) *pod.Outcome {
	w := p.watches[id]
	if w == nil || w.pod != fact.Pod || w.report != fact.Report || !w.outcome.RecheckAt.IsZero() {
		w = &watch{pod: fact.Pod, report: fact.Report, outcome: pod.Assess(fact.Pod, fact.Report, p.now)}
		p.watches[id] = w
	}
	if w.outcome.NeedsReport && p.reportIsLost(id) {
		w.outcome = pod.Assess(fact.Pod, pod.LostReport(fact.Pod), p.now)
	}
	if !w.outcome.RecheckAt.IsZero() {
		p.wakeAt(w.outcome.RecheckAt)
	}
	p.amendOutcome(p.graph.Get(id), fact, &w.outcome)
	return &w.outcome
}

// reportIsLost asks for a task result that a node still lacks, and reports whether this pass has already looked for it.
func (p *pass) reportIsLost(id string) bool {
	_, answered := p.ask(Request{Need: Need{Kind: NeedReport, Name: id}})
	return answered
}

func (p *pass) takeOutcome(n *api.Node, outcome *pod.Outcome) {
	restart := p.cfg.FailedPodRestart
	switch {
	case outcome.Restartable && restart.Enabled && n.FailedPodRestarts < restart.MaxRestarts:
		p.replacePod(n, "restarting after: "+outcome.Message, 1)
	case outcome.Unequipped:
		p.replacePod(n, "restarting after: "+outcome.Message, 1)
	case outcome.Phase == api.Error && p.dropMissingInputs(n):
		p.replacePod(n, "the last one found that optional inputs are missing", 0)
	case outcome.Phase.Finished():
		if outcome = p.memorizePod(n, outcome); outcome == nil {
			return
		}
		p.recordContainers(n, outcome)
		p.finish(n.ID, outcome.Phase, outcome.Message, func(n *api.Node) {
			n.Outputs, n.ResourcesDuration, n.HostNodeName = outcome.Outputs, outcome.ResourcesDuration, outcome.HostNodeName
			n.Progress = cmp.Or(outcome.Progress, n.Progress)
			if !outcome.FinishedAt.IsZero() {
				n.FinishedAt = wholeSeconds(outcome.FinishedAt)
			}
		})
	case outcome.Ready && !n.Daemoned:
		p.recordNow(n.ID)
	case p.hasNews(n, outcome):
		p.quiet = append(p.quiet, n.ID)
	}
}

// dropMissingInputs records the optional inputs that a node's pod could not find as not supplied, and reports whether there were any.
func (p *pass) dropMissingInputs(n *api.Node) bool {
	rest := pod.WithoutMissingInputs(n.Inputs, p.watches[n.ID].pod)
	if rest != nil {
		p.graph.Update(n.ID, func(n *api.Node) { n.Inputs = rest })
	}
	return rest != nil
}

// replacePod gives up a pod whose step never began.
func (p *pass) replacePod(n *api.Node, cause string, restarts int32) {
	if w := p.watches[n.ID]; w != nil {
		w.replaced = true
	}
	p.graph.Update(n.ID, func(n *api.Node) {
		n.Phase, n.Message, n.HostNodeName = api.Pending, api.WaitingForPod+" "+cause, ""
		n.FailedPodRestarts += restarts
	})
}

// current returns the outcome of the pod that an open node has now, or nil.
func (p *pass) current(n *api.Node) *pod.Outcome {
	if w := p.watches[n.ID]; w != nil && !w.replaced && !n.Phase.Finished() {
		return &w.outcome
	}
	return nil
}

// stillPending looks past the record, which may lag behind a pod that is running.
func (p *pass) stillPending(n *api.Node) bool {
	if outcome := p.current(n); outcome != nil {
		return outcome.Phase == api.Pending
	}
	return n.AwaitsPod()
}

// hasNews reports whether the outcome of a pod that has not ended differs from its node.
func (p *pass) hasNews(n *api.Node, outcome *pod.Outcome) bool {
	if n.Phase == api.Running && outcome.Phase == api.Pending {
		return false
	}
	return outcome.Phase != n.Phase || outcome.Message != n.Message || outcome.Ready && !n.Daemoned ||
		outcome.Progress != "" && outcome.Progress != n.Progress ||
		slices.ContainsFunc(outcome.Containers, func(c pod.ContainerOutcome) bool { return p.changedContainer(n, c) != nil })
}

// recordNow writes down the news of a node's pod, if it has a pod and there is any.
func (p *pass) recordNow(id string) {
	n := p.graph.Get(id)
	outcome := p.current(n)
	if outcome == nil || !p.hasNews(n, outcome) {
		return
	}
	p.recordContainers(n, outcome)
	p.graph.Update(id, func(n *api.Node) {
		n.Phase, n.Message, n.HostNodeName = outcome.Phase, outcome.Message, outcome.HostNodeName
		n.Progress = cmp.Or(outcome.Progress, n.Progress)
		if outcome.Ready {
			n.Daemoned, n.PodIP = true, outcome.PodIP
		}
	})
}

// recordQuietNews writes down what open pods say once any of them has lasted, or for
// free along with another change. So a short, healthy step costs no write of its own.
func (p *pass) recordQuietNews() {
	if p.changed() || slices.ContainsFunc(p.quiet, p.hasLasted) {
		for _, id := range p.quiet {
			p.recordNow(id)
		}
	}
}

func (p *pass) hasLasted(id string) bool {
	n := p.graph.Get(id)
	if outcome := p.current(n); outcome.Phase == api.Running {
		return p.due(cmp.Or(outcome.StartedAt, n.StartedAt.Time).Add(quietRunning))
	}
	return p.due(n.StartedAt.Add(quietPending))
}
