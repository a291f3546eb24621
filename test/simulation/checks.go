package simulation

import (
	"cmp"
	"maps"
	"net/http"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"

	"oarlock.dev/oarlock/controller/api"
	"oarlock.dev/oarlock/test/internal/invariants"
	"oarlock.dev/oarlock/test/simulation/internal/apimodel"
)

// A promise is the name under which a check fails.
type promise string

const (
	nothingBackwards promise = "P1, nothing goes backwards"
	atMostOnce       promise = "P2, at most once"
	trueResults      promise = "P2, true results"
	noOverwrite      promise = "P3, no overwrite"
	stampFirst       promise = "P3, the stamp comes first"
	onlyCommitted    promise = "P3, only committed pods start"
	nothingStuck     promise = "P4, nothing is stuck"
	stopMeansNow     promise = "P5, stop means now"
	retryResumes     promise = "P6, a retry resumes"
	noHarm           promise = "P8, one workflow cannot harm another"

	stopWithoutCommit promise = "stopping needs no commit"
	refusalsAreShown  promise = "every refusal reaches its user"
	trulyDeleted      promise = "only a deleted pod is called deleted"
	steadyParameters  promise = "a parameter keeps its value"
	oneController     promise = "only one controller acts"
	allHandedBack     promise = "a release leaves nothing behind"

	logsAreListed  promise = "a stored log is listed"
	withinLimit    promise = "no holder too many"
	oneForEachSlot promise = "one workflow for each slot"
	onlyFinishedGo promise = "only finished workflows are collected"
	leaseDeadline  promise = "no write past the lease"
	ownWrites      promise = "no conflict with one's own write"
	noErrors       promise = "no error is logged"
	// soundModel is broken by the simulation itself, not by the product.
	soundModel promise = "the simulation is at fault"
)

// The things that are counted besides faults and clients' verbs.
const (
	workflowsRun       = "workflows"
	stepsRun           = "steps run"
	permitsUsed        = "steps run under a limit"
	slotsStarted       = "slots started"
	workflowsCollected = "workflows collected"
	haltsTimed         = "halts timed"
	stoppedLogs        = "logs of stopped steps listed"
	daemonsTested      = "daemons reached after a retry"
	severalOfBoth      = "seeds with several shards and replicas"
	reshardedCommits   = "commits over a stamp of another shard count"
	releasesJudged     = "releases seen to their end"
	takenBack          = "workflows taken back after a release"
	argosResults       = "results of Argo's pods"
	finishedNextDoor   = "runs finished beside a neighbour in trouble"
	grantsNextDoor     = "locks granted beside a neighbour in trouble"
	uncommittedStops   = "pods stopped while commits were refused"
	refusalsShown      = "lasting refusals shown"
	parametersKept     = "parameters kept after an edit"
	rewrittenSteps     = "steps run after a replacement or restore"
	deletionsConfirmed = "pods called deleted"
)

// checkCommit judges a replica's write to a workflow.
func (w *world) checkCommit(s *story, before *api.Workflow) {
	wf := s.wf
	w.checkSuccession(wf.Name, stampOf(before), stampOf(wf))
	if replaced := s.isScheduled() && s.controls.halted(); !replaced && !apimodel.SameJSON(before.Spec, wf.Spec) {
		w.fail(noOverwrite, "a replica changed the spec of %s from\n%s to\n%s", wf.Name, before.Spec, wf.Spec)
	}
	if broken := invariants.Broken(before, wf); len(broken) > 0 {
		w.fail(nothingBackwards, "%s: %s", wf.Name, slices.Min(broken))
	}
	if before.Status.Phase.Finished() && wf.Labels[api.LabelCompleted] != "true" {
		w.fail(nothingBackwards, "a replica reopened %s", wf.Name)
	}
	for _, id := range slices.Sorted(maps.Keys(wf.Status.Nodes)) {
		n, was := wf.Status.Nodes[id], before.Status.Nodes[id]
		if n.Type.RunsPod() && n.Phase.Finished() && (was == nil || !was.Phase.Finished()) {
			w.checkResult(s, n)
			w.checkLog(s, n)
			w.checkCalledDeleted(s, n)
		}
	}
	if wf.Status.Phase.Finished() && !before.Status.Phase.Finished() {
		w.checkEnding(s)
	}
}

// checkResult compares a node that has just finished with what truly became of its pod.
func (w *world) checkResult(s *story, n *api.Node) {
	a := s.attemptOf(n.ID)
	l := a.ran
	succeeded := l != nil && l.ranToEnd && l.exitCode == 0
	switch {
	case n.Phase == api.Succeeded && a.listed != nil && a.listed.result.Daemon:
	case n.Phase == api.Succeeded && !succeeded:
		w.fail(trueResults, "node %s succeeded, and no pod of this attempt did", n.Name)
	case n.Phase == api.Succeeded && !l.gave(n.Outputs):
		w.fail(trueResults, "node %s does not show the outputs of its pod, %+v", n.Name, l.result)
	case n.Phase == api.Error && a.listed != nil && !s.disturbed[n.ID] && !s.rewritten:
		w.fail(trueResults, "node %s ended in Error, though nobody touched its pod: %s", n.Name, n.Message)
	case n.Phase == api.Failed && (l == nil || !l.ranToEnd || succeeded) && !s.controls.halted() && len(s.disturbed) == 0:
		w.fail(trueResults, "node %s failed, and its pod did not: %s", n.Name, n.Message)
	case n.Phase == api.Succeeded && l.byArgo:
		w.Counts[argosResults]++
	}
}

// checkCalledDeleted checks that a node that has just finished says "pod deleted" only if that is so.
func (w *world) checkCalledDeleted(s *story, n *api.Node) {
	if !strings.Contains(n.Message, "pod deleted") {
		return
	}
	if l := s.attemptOf(n.ID).listed; l != nil && !l.removed && l.pod.DeletionTimestamp == nil {
		w.fail(trulyDeleted, "node %s says %q of %s", n.Name, n.Message, podChange{l.pod})
	}
	w.Counts[deletionsConfirmed]++
}

// checkLog checks that a node that has just finished lists a log if, and only if, its pod has stored one or yet will.
func (w *world) checkLog(s *story, n *api.Node) {
	l := s.attemptOf(n.ID).ran
	listed := n.Outputs != nil && len(n.Outputs.Artifacts) > 0
	switch {
	case listed && (l == nil || l.exited.IsZero()):
		w.fail(logsAreListed, "node %s lists a log that no pod of this attempt has stored", n.Name)
	case l == nil || !l.archivesLog():
	case listed && !l.ranToEnd:
		w.Counts[stoppedLogs]++
	case !listed && !s.disturbed[n.ID] && !s.rewritten:
		w.fail(logsAreListed, "node %s finished without the log of its pod: %s", n.Name, n.Message)
	}
}

func (l *life) gave(outputs *api.Outputs) bool {
	differs := func(p api.Parameter) bool { return p.Value == nil || string(*p.Value) != l.result.Output }
	if outputs == nil || l.byArgo && len(outputs.Parameters) == 0 && !l.story.disturbed[l.nodeID] {
		return false
	}
	return !slices.ContainsFunc(outputs.Parameters, differs) && (outputs.Result == nil || *outputs.Result == l.result.Stdout)
}

func (w *world) checkEnding(s *story) {
	status := s.wf.Status
	switch {
	case strings.Contains(status.Message, "a bug in the controller"):
		w.fail(nothingStuck, "%s: %s", s.wf.Name, status.Message)
	case status.Phase != api.Error || len(s.disturbed) > 0 || s.controls.halted():
	case s.retries > 0 && (w.plan.Mended || !s.flaked):
		w.fail(retryResumes, "%s ended in Error after a retry: %s", s.wf.Name, status.Message)
	case !s.flaked:
		w.fail(trueResults, "%s ended in Error with nothing wrong: %s", s.wf.Name, status.Message)
	}
}

// checkCollected judges a replica's deletion of a workflow.
func (w *world) checkCollected(s *story) {
	if !s.wf.Status.Phase.Finished() && s.wf.Labels[api.LabelHeld] == "" {
		w.fail(onlyFinishedGo, "a replica deleted %s, which is %q", s.wf.Name, s.wf.Status.Phase)
	}
	w.Counts[workflowsCollected]++
}

// checkListed judges the commit that lets a pod start.
func (w *world) checkListed(l *life) {
	if l.story.halts(l) {
		w.fail(stopMeansNow, "pod %s was committed to a halted workflow", l.key.Name)
	}
}

// checkPod judges a write to a pod.
func (w *world) checkPod(l *life, was *corev1.Pod, user string) {
	if l.story.forged {
		return
	}
	if !gated(l.pod) && l.attempt == nil {
		w.fail(onlyCommitted, "%s let pod %s be scheduled, which no commit has listed", user, l.key.Name)
	}
	// A replica may still take a retried workflow for finished, and then owes it no stamp.
	if s := l.story; w.replica(user) != nil && needsStamp(was, l) && !s.stampedBy[user] && !s.over() && s.retries == 0 && !l.handedBack {
		w.fail(stampFirst, "%s changed pod %s before it had stamped %s", user, l.key.Name, s.wf.Name)
	}
	if l.pod.DeletionTimestamp != nil && was.DeletionTimestamp == nil && w.replica(user) == nil && user != releaser && !apimodel.Ended(was) {
		l.story.disturbed[l.nodeID] = true
	}
}

// needsStamp reports whether a write to a pod follows from a decision that a rival's commit could undo. Moving it
// to another shard or adopting it from Argo does not, nor does stopping it for a stored halt while its result is kept.
func needsStamp(was *corev1.Pod, l *life) bool {
	kind, deleted := writeOf(was, l.pod), l.pod.DeletionTimestamp != nil && was.DeletionTimestamp == nil
	if l.story.halts(l) && (kind == podStop || deleted && held(l.pod)) {
		return false
	}
	// A gated pod that a restored workflow has not adopted is still the deleted one's, and adopting it would void its deletion.
	if stamp := was.Annotations[api.AnnotationFence]; gated(was) && stamp != "" && !strings.Contains(stamp, string(l.story.wf.UID)) {
		return false
	}
	return l.removed || kind != "" || deleted
}

// checkStart judges the start of a pod's container.
func (w *world) checkStart(l *life) {
	s := l.story
	if s.forged {
		return
	}
	if earlier := l.attempt.ran; earlier != nil && !l.attempt.mayRepeat && !earlier.leftNoTrace() {
		w.fail(atMostOnce, "pods %s and %s both ran for one attempt of %s", earlier.pod.UID, l.pod.UID, l.nodeName)
	}
	l.attempt.ran = l
	if s.rewritten {
		w.Counts[rewrittenSteps]++
	}
	w.checkParameter(l)

	peer := l.variable("PEER")
	if peer == "" || s.over() || s.controls.halted() || len(s.disturbed) > 0 || s.attempts[l.nodeID] != l.attempt {
		return
	}
	if !slices.ContainsFunc(s.lives, func(daemon *life) bool { return daemon.address == peer && daemon.running() && !daemon.stopping }) {
		w.fail(retryResumes, "pod %s was told of a daemon at %s, and none runs there", l.key.Name, peer)
	}
	if s.retries > 0 {
		w.Counts[daemonsTested]++
	}
}

// recovery bounds the time from a fault's end until every shard is worked: a lease, and two back-offs.
const recovery = 20 * time.Second

// expectHalt checks that a workflow's pods are told to stop within the time of a few requests.
func (w *world) expectHalt(s *story) {
	bound, retries, asked := time.Second+40*w.plan.Latency, s.retries, time.Now()
	var check func()
	check = func() {
		if wait := time.Until(w.calmAt(s)); wait > 0 {
			w.unlessOver(wait, check)
			return
		}
		if s.removed || s.forged || s.retries != retries || !s.halt.Equal(asked) {
			return
		}
		broken := stopMeansNow
		if w.refusesCommits(s) {
			broken = stopWithoutCommit
		}
		for _, l := range s.lives {
			told := l.removed || l.pod.DeletionTimestamp != nil || l.pod.Spec.ActiveDeadlineSeconds != nil
			if s.halts(l) && !told && !gated(l.pod) && l.exited.IsZero() && !l.final {
				w.fail(broken, "pod %s has not been told to stop, %s after the halt", l.key.Name, time.Since(asked))
			}
			if broken == stopWithoutCommit && told && !l.ranToEnd && !s.over() {
				w.Counts[uncommittedStops]++
			}
		}
	}
	s.halt = asked
	w.Counts[haltsTimed]++
	w.unlessOver(bound, check)
}

// checkLease judges a request as it leaves a replica.
func (w *world) checkLease(f *flight) {
	if f.endpoint == f.api && f.calls[0].Write && f.isWork() && !w.etcd.Leased(f.name) && time.Now().After(f.misledUntil) {
		w.fail(leaseDeadline, "%s sent %s after its lease had run out", f.name, f.what)
	}
}

// checkConflict judges a refused write to a workflow.
func (w *world) checkConflict(user, method string, key apimodel.Key) {
	s := w.storyAt(key)
	// The operator is not told of what its replica writes for a CronWorkflow.
	if p := w.replica(user); p != nil && !p.unsure && method == http.MethodPut && s.writer == user && !s.isScheduled() {
		w.fail(ownWrites, "%s wrote %s from an older version than it had written itself", user, key.Name)
	}
}

// outstanding names something in a namespace that is yet to be finished or cleared away, or is empty.
func (w *world) outstanding(in string) string {
	for _, o := range w.api.All(apimodel.Workflows) {
		switch s := w.stories[o.GetUID()]; {
		case o.GetNamespace() != in:
		case !s.over() || o.GetLabels()[api.LabelCompleted] != "true":
			return "workflow " + s.wf.Name + " has not ended: " + s.wf.Status.Message
		case s.controls.TTLStrategy != nil:
			return "workflow " + s.wf.Name + " has outlived its time"
		}
	}
	for _, o := range w.api.All(apimodel.Pods) {
		l := w.lives[o.GetUID()]
		strategy, _, _ := strings.Cut(l.pod.Annotations[api.AnnotationPodGCStrategy], "/")
		collected := l.story.removed || strings.HasSuffix(strategy, "Completion") && !l.handedBack
		// A pod with no owner is the business of whoever orphaned it.
		owed := len(o.GetOwnerReferences()) > 0 && (!apimodel.Ended(l.pod) || collected)
		if o.GetNamespace() == in && (gated(l.pod) || len(l.pod.Finalizers) > 0 || owed) {
			return "this pod is left: " + podChange{l.pod}.String()
		}
	}
	return cmp.Or(w.cron.outstanding(), w.leftTicket(in))
}
