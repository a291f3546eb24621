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
	"oarlock.dev/oarlock/internal/apimodel"
	"oarlock.dev/oarlock/test/internal/invariants"
)

// A promise names what a check verifies. P1 to P8 are the guarantees in docs/guarantees.md.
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
	allHandedBack     promise = "a hand-back leaves nothing behind"

	logsAreListed       promise = "a stored log is listed"
	withinLimit         promise = "no holder too many"
	onePerScheduledTime promise = "one workflow for each scheduled time"
	onlyFinishedGo      promise = "only finished workflows are collected"
	leaseDeadline       promise = "no write past the lease"
	ownWrites           promise = "no conflict with one's own write"
	noErrors            promise = "no error is logged"
	// soundModel is broken by the simulation itself, not by the product.
	soundModel promise = "the simulation is at fault"
)

// The keys of Result.Counts, other than faults and clients' verbs.
const (
	workflowsRun       = "workflows"
	stepsRun           = "steps run"
	permitsUsed        = "steps run under a limit"
	permitsPassed      = "permits passed from step to step"
	scheduledStarted   = "scheduled workflows started"
	workflowsCollected = "workflows collected"
	shutdownsTimed     = "shutdowns timed"
	stoppedLogs        = "logs of stopped steps listed"
	daemonsTested      = "daemons reached after a retry"
	severalOfBoth      = "seeds with several shards and replicas"
	reshardedCommits   = "commits over a stamp of another shard count"
	handBacksChecked   = "hand-backs seen to their end"
	takenBack          = "workflows taken over after a hand-back"
	argosResults       = "results of Argo's pods"
	finishedNextDoor   = "runs finished beside a neighbour in trouble"
	grantsNextDoor     = "locks granted beside a neighbour in trouble"
	uncommittedStops   = "pods stopped while commits were refused"
	refusalsShown      = "lasting refusals shown"
	parametersKept     = "parameters kept after an edit"
	rewrittenSteps     = "steps run after a replacement or restore"
	deletionsConfirmed = "pods called deleted"
)

// checkCommit checks a replica's write to a workflow.
func (w *world) checkCommit(wh *workflowHistory, before *api.Workflow) {
	wf := wh.wf
	w.checkSuccession(wf.Name, stampOf(before), stampOf(wf))
	// Under concurrencyPolicy Replace, a replica terminates the older workflow by editing its spec.
	replaced := wh.isScheduled() && wh.controls.isShutDown()
	if !replaced && !apimodel.SameJSON(before.Spec, wf.Spec) {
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
			w.checkResult(wh, n)
			w.checkLog(wh, n)
			w.checkCalledDeleted(wh, n)
		}
	}
	if wf.Status.Phase.Finished() && !before.Status.Phase.Finished() {
		w.checkEnding(wh)
	}
}

// checkResult compares a node that has just finished with what really happened to its pod.
func (w *world) checkResult(wh *workflowHistory, n *api.Node) {
	a := wh.attemptOf(n.ID)
	ph := a.ran
	succeeded := ph != nil && ph.ranToEnd && ph.exitCode == 0
	switch {
	case n.Phase == api.Succeeded && a.listed != nil && a.listed.result.Daemon:
	case n.Phase == api.Succeeded && !succeeded:
		w.fail(trueResults, "node %s succeeded, and no pod of this attempt did", n.Name)
	case n.Phase == api.Succeeded && !ph.gave(n.Outputs):
		w.fail(trueResults, "node %s does not show the outputs of its pod, %+v", n.Name, ph.result)
	case n.Phase == api.Error && a.listed != nil && !wh.disturbed[n.ID] && !wh.rewritten:
		w.fail(trueResults, "node %s ended in Error, though nobody touched its pod: %s", n.Name, n.Message)
	case n.Phase == api.Failed && (ph == nil || !ph.ranToEnd || succeeded) && !wh.controls.isShutDown() && len(wh.disturbed) == 0:
		w.fail(trueResults, "node %s failed, and its pod did not: %s", n.Name, n.Message)
	case n.Phase == api.Succeeded && ph.byArgo:
		w.Counts[argosResults]++
	}
}

// checkCalledDeleted checks that a node that has just finished says "pod deleted" only if its pod was deleted.
func (w *world) checkCalledDeleted(wh *workflowHistory, n *api.Node) {
	if !strings.Contains(n.Message, "pod deleted") {
		return
	}
	if ph := wh.attemptOf(n.ID).listed; ph != nil && !ph.removed && ph.pod.DeletionTimestamp == nil {
		w.fail(trulyDeleted, "node %s says %q of %s", n.Name, n.Message, podChange{ph.pod})
	}
	w.Counts[deletionsConfirmed]++
}

// checkLog checks that a node that has just finished lists a log if, and only if, its pod has stored one or is going to.
func (w *world) checkLog(wh *workflowHistory, n *api.Node) {
	ph := wh.attemptOf(n.ID).ran
	listed := n.Outputs != nil && len(n.Outputs.Artifacts) > 0
	switch {
	case listed && (ph == nil || ph.exited.IsZero()):
		w.fail(logsAreListed, "node %s lists a log that no pod of this attempt has stored", n.Name)
	case ph == nil || !ph.archivesLog():
	case listed && !ph.ranToEnd:
		w.Counts[stoppedLogs]++
	case !listed && !wh.disturbed[n.ID] && !wh.rewritten:
		w.fail(logsAreListed, "node %s finished without the log of its pod: %s", n.Name, n.Message)
	}
}

func (ph *podHistory) gave(outputs *api.Outputs) bool {
	differs := func(p api.Parameter) bool { return p.Value == nil || string(*p.Value) != ph.result.Output }
	if outputs == nil || ph.byArgo && len(outputs.Parameters) == 0 && !ph.workflow.disturbed[ph.nodeID] {
		return false
	}
	return !slices.ContainsFunc(outputs.Parameters, differs) && (outputs.Result == nil || *outputs.Result == ph.result.Stdout)
}

func (w *world) checkEnding(wh *workflowHistory) {
	status := wh.wf.Status
	switch {
	case strings.Contains(status.Message, "a bug in the controller"):
		w.fail(nothingStuck, "%s: %s", wh.wf.Name, status.Message)
	case status.Phase != api.Error || len(wh.disturbed) > 0 || wh.controls.isShutDown():
	case wh.retries > 0 && (w.plan.Mended || !wh.flaked):
		w.fail(retryResumes, "%s ended in Error after a retry: %s", wh.wf.Name, status.Message)
	case !wh.flaked:
		w.fail(trueResults, "%s ended in Error with nothing wrong: %s", wh.wf.Name, status.Message)
	}
}

// checkCollected checks a replica's deletion of a workflow.
func (w *world) checkCollected(wh *workflowHistory) {
	if !wh.wf.Status.Phase.Finished() && wh.wf.Labels[api.LabelHeld] == "" {
		w.fail(onlyFinishedGo, "a replica deleted %s, which is %q", wh.wf.Name, wh.wf.Status.Phase)
	}
	w.Counts[workflowsCollected]++
}

// checkListed checks the commit that lets a pod start.
func (w *world) checkListed(ph *podHistory) {
	if ph.workflow.mustStop(ph) {
		w.fail(stopMeansNow, "pod %s was committed to a workflow that is shut down", ph.key.Name)
	}
}

// checkPod checks a write to a pod.
func (w *world) checkPod(ph *podHistory, was *corev1.Pod, user string) {
	if ph.workflow.forged {
		return
	}
	if !gated(ph.pod) && ph.attempt == nil {
		w.fail(onlyCommitted, "%s let pod %s be scheduled, which no commit has listed", user, ph.key.Name)
	}
	// After a retry, a replica may still see the workflow as finished. It need not stamp a finished workflow.
	wh := ph.workflow
	exempt := wh.over() || wh.retries > 0 || ph.handedBack
	if w.replica(user) != nil && needsStamp(was, ph) && !wh.stampedBy[user] && !exempt {
		w.fail(stampFirst, "%s changed pod %s before it had stamped %s", user, ph.key.Name, wh.wf.Name)
	}
	if ph.pod.DeletionTimestamp != nil && was.DeletionTimestamp == nil && w.replica(user) == nil && user != releaser && !apimodel.Ended(was) {
		ph.workflow.disturbed[ph.nodeID] = true
	}
}

// needsStamp reports whether a replica must have stamped the workflow before it makes this write to a pod. It must if
// another owner's commit could undo the decision behind the write.
//
// No stamp is needed to move a pod to another shard, to adopt it from Argo, or to stop it for a stored shutdown in a way
// that keeps its result.
func needsStamp(was *corev1.Pod, ph *podHistory) bool {
	kind, deleted := writeOf(was, ph.pod), ph.pod.DeletionTimestamp != nil && was.DeletionTimestamp == nil
	if ph.workflow.mustStop(ph) && (kind == podStop || deleted && held(ph.pod)) {
		return false
	}
	// A gated pod still belongs to the deleted workflow until the restored one adopts it. If that happens first, the
	// deletion fails.
	if stamp := was.Annotations[api.AnnotationFence]; gated(was) && stamp != "" && !strings.Contains(stamp, string(ph.workflow.wf.UID)) {
		return false
	}
	return ph.removed || kind != "" || deleted
}

// checkStart checks the start of a pod's container.
func (w *world) checkStart(ph *podHistory) {
	wh := ph.workflow
	if wh.forged {
		return
	}
	if earlier := ph.attempt.ran; earlier != nil && !ph.attempt.mayRepeat && !earlier.leftNoTrace() {
		w.fail(atMostOnce, "pods %s and %s both ran for one attempt of %s", earlier.pod.UID, ph.pod.UID, ph.nodeName)
	}
	ph.attempt.ran = ph
	if wh.rewritten {
		w.Counts[rewrittenSteps]++
	}
	w.checkParameter(ph)

	peer := ph.variable("PEER")
	if peer == "" || wh.over() || wh.controls.isShutDown() || len(wh.disturbed) > 0 || wh.attempts[ph.nodeID] != ph.attempt {
		return
	}
	if !slices.ContainsFunc(wh.pods, func(daemon *podHistory) bool { return daemon.address == peer && daemon.running() && !daemon.stopping }) {
		w.fail(retryResumes, "pod %s was told of a daemon at %s, and none runs there", ph.key.Name, peer)
	}
	if wh.retries > 0 {
		w.Counts[daemonsTested]++
	}
}

// recovery is the longest time from the end of a fault until every shard has a working owner: one lease and two back-offs.
const recovery = 20 * time.Second

// expectShutdown checks that a workflow's pods are told to stop within the time that a few requests take.
func (w *world) expectShutdown(wh *workflowHistory) {
	bound, retries, asked := time.Second+40*w.plan.Latency, wh.retries, time.Now()
	var check func()
	check = func() {
		if wait := time.Until(w.recoveredAt(wh)); wait > 0 {
			w.afterUnlessOver(wait, check)
			return
		}
		if wh.removed || wh.forged || wh.retries != retries || !wh.shutdownAt.Equal(asked) {
			return
		}
		broken := stopMeansNow
		if w.refusesCommits(wh) {
			broken = stopWithoutCommit
		}
		for _, ph := range wh.pods {
			told := ph.removed || ph.pod.DeletionTimestamp != nil || ph.pod.Spec.ActiveDeadlineSeconds != nil
			if wh.mustStop(ph) && !told && !gated(ph.pod) && ph.exited.IsZero() && !ph.final {
				w.fail(broken, "pod %s has not been told to stop, %s after the shutdown", ph.key.Name, time.Since(asked))
			}
			if broken == stopWithoutCommit && told && !ph.ranToEnd && !wh.over() {
				w.Counts[uncommittedStops]++
			}
		}
	}
	wh.shutdownAt = asked
	w.Counts[shutdownsTimed]++
	w.afterUnlessOver(bound, check)
}

// checkLease checks, as a request leaves a replica, that the replica does not write after its etcd lease has run out.
func (w *world) checkLease(f *flight) {
	if f.endpoint == f.api && f.calls[0].Write && f.isWork() && !w.etcd.Leased(f.name) && time.Now().After(f.misledUntil) {
		w.fail(leaseDeadline, "%s sent %s after its lease had run out", f.name, f.what)
	}
}

// checkConflict checks that a replica's write to a workflow did not conflict with its own earlier write.
func (w *world) checkConflict(user, method string, key apimodel.Key) {
	wh := w.historyAt(key)
	// The reconciler is not told about the writes that its replica makes for a CronWorkflow.
	if p := w.replica(user); p != nil && !p.unsure && method == http.MethodPut && wh.writer == user && !wh.isScheduled() {
		w.fail(ownWrites, "%s wrote %s from an older version than it had written itself", user, key.Name)
	}
}

// outstanding describes something in a namespace that has yet to be finished or cleaned up. It is empty if there is nothing.
func (w *world) outstanding(in string) string {
	for _, o := range w.api.All(apimodel.Workflows) {
		wh := w.workflows[o.GetUID()]
		switch {
		case o.GetNamespace() != in:
		case !wh.over() || o.GetLabels()[api.LabelCompleted] != "true":
			return "workflow " + wh.wf.Name + " has not ended: " + wh.wf.Status.Message
		case wh.controls.TTLStrategy != nil:
			return "workflow " + wh.wf.Name + " has outlived its time"
		}
	}
	for _, o := range w.api.All(apimodel.Pods) {
		ph := w.pods[o.GetUID()]
		strategy, _, _ := strings.Cut(ph.pod.Annotations[api.AnnotationPodGCStrategy], "/")
		collected := ph.workflow.removed || strings.HasSuffix(strategy, "Completion") && !ph.handedBack
		// A pod without an owner is left to whoever orphaned it.
		needsAction := len(o.GetOwnerReferences()) > 0 && (!apimodel.Ended(ph.pod) || collected)
		if o.GetNamespace() == in && (gated(ph.pod) || len(ph.pod.Finalizers) > 0 || needsAction) {
			return "this pod is left: " + podChange{ph.pod}.String()
		}
	}
	return cmp.Or(w.cron.outstanding(), w.leftTicket(in))
}
