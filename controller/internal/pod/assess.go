package pod

import (
	"cmp"
	"fmt"
	"path"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"

	"oarlock.dev/oarlock/controller/api"
	"oarlock.dev/oarlock/controller/internal/inpod/wire"
)

const (
	// kubeletLag is how long a working kubelet may take to report what it has done.
	kubeletLag = 5 * time.Second
	// routineStart is how long a pod may take to start before its node gets a message, which costs a write.
	routineStart = 5 * time.Second
	// unsureSaveTimeout bounds the storing of outputs when the wait container may never learn that the step has ended.
	unsureSaveTimeout = 10 * time.Minute
)

// observed answers what Kubernetes alone says about a pod: how its containers stand, and whether it is being taken away.
type observed struct{ *corev1.Pod }

// view answers what a pod means for its step, for which it also needs the roles of the containers and the time.
type view struct {
	observed
	layout
	now time.Time
}

// viewOf returns a usable view even with an error, which says that the layout is damaged.
func viewOf(p *corev1.Pod, now time.Time) (*view, error) {
	l, err := layoutOf(p)
	return &view{observed{p}, l, now}, err
}

// Assess says what a pod means for its node. report is the node's task result, or nil if the caller has none. A task
// result that another pod wrote is ignored.
func Assess(p *corev1.Pod, report *wire.Report, now time.Time) Outcome {
	v, err := viewOf(p, now)
	if err != nil {
		message := fmt.Sprintf("the pod's annotation %s is damaged: %v", annotationLayout, err)
		return Outcome{Phase: api.Error, Message: message, FinishedAt: now}
	}
	if !Reports(p, report) {
		report = nil
	}
	if v.Argo != nil {
		return v.assessArgoPod(report)
	}
	report = cmp.Or(v.framedReport(), report)

	o, ranToEnd := v.verdict()
	// A step that the cluster cut short has no use for its parameters. But its node must list what it stored, so that
	// needs the report too.
	mayHaveStored := o.Phase.Finished() && len(v.Artifacts) > 0 && !v.neverStarted()
	if (ranToEnd || mayHaveStored) && v.lacksReport(report) {
		o = Outcome{Phase: api.Running, NeedsReport: true}
	} else if ranToEnd && v.Reporter != "" && v.exit(v.Reporter) != nil {
		switch {
		case v.Call != "" && report.Verdict != nil:
			v.takeVerdict(&o, report.Verdict)
		case report.Error != "" && o.Phase == api.Succeeded:
			// The message has the form that Argo's wait container gives it, because retry expressions match that.
			o = Outcome{Phase: api.Error, Message: fmt.Sprintf("%s: Error (exit code %d): %s", waitName, wire.ExitOwnFailure, report.Error)}
		}
	}
	return v.describe(o, report, ranToEnd)
}

// lacksReport reports whether the container that delivers the report has exited, and its final report is not at hand.
func (v *view) lacksReport(report *wire.Report) bool {
	return v.Reporter != "" && v.exit(v.Reporter) != nil && (report == nil || !report.Final)
}

// describe adds to a phase and message all else that the pod says: times, outputs, progress and so on.
func (v *view) describe(o Outcome, report *wire.Report, ranToEnd bool) Outcome {
	p := v.Pod
	o.HostNodeName = p.Spec.NodeName
	o.Progress = v.progress(report)
	o.Containers = v.memberOutcomes(o)
	o.StartedAt = v.startedAt()
	if o.Phase.Finished() {
		o.FinishedAt = v.finishedAt(ranToEnd)
		o.Outputs = v.outputs(report)
		o.ResourcesDuration = v.resourcesDuration()
		o.Restartable = p.Status.Phase == corev1.PodFailed && v.neverStarted() && slices.Contains(restartReasons, p.Status.Reason)
	}
	return o
}

// restartReasons are the faults of a Kubernetes node after which failedPodRestart makes another pod.
var restartReasons = []string{"Evicted", "NodeShutdown", "NodeAffinity", "UnexpectedAdmissionError"}

// verdict returns the phase and message. ranToEnd says that they are final, and that they come from the step's own exit
// and not from something that the cluster did.
func (v *view) verdict() (o Outcome, ranToEnd bool) {
	end, ended := v.workEnded()
	if cut, ok := v.interruption(end, ended); ok {
		return cut, false
	}
	if cause := v.missingHelper(); cause != "" {
		return Outcome{Phase: api.Error, Message: cause, HelperMissing: true}, false
	}
	if cause := v.crashedPlugin(); cause != "" {
		return Outcome{Phase: api.Error, Message: cause}, false
	}
	if !v.terminal() {
		if !ended {
			return v.underWay(), false
		}
		// Wait for the followers, but not for ever. Any that are left are stopped with the pod, once the node has
		// finished.
		if limit := v.followersDue(end); !v.canJudgeEarly(end) && (limit.IsZero() || v.now.Before(limit)) {
			return Outcome{Phase: api.Running, RecheckAt: limit}, false
		}
	}
	o.Phase, o.Message = v.judgeExits()
	return o, true
}

// followersDue returns when the followers must have ended, given when the work ended. It is zero if there is no limit,
// as for an upload.
func (v *view) followersDue(end time.Time) time.Time {
	usual := end.Add(gracePeriod(v.Pod) + kubeletLag)
	// In such a container, oarlock-exec may not have got as far as telling the wait container.
	mayNotHaveTold := func(name string) bool {
		t := v.exit(name)
		return t == nil || startOf(v.state(name)).IsZero() || signalled(t) || t.ExitCode == wire.ExitOwnFailure
	}
	switch {
	case !v.Saves || v.exit(waitName) != nil || v.startedAt().IsZero():
		return usual
	case v.DeletionTimestamp != nil:
		return v.DeletionTimestamp.Add(kubeletLag)
	case slices.ContainsFunc(v.mains(), mayNotHaveTold):
		return usual.Add(unsureSaveTimeout)
	}
	return time.Time{}
}

// missingHelper says why oarlock-exec was missing when the step's container was started, or returns "". That happens if
// the wait container was to install it and its image cannot be pulled: the kubelet then goes on to the next container.
func (v *view) missingHelper() string {
	if !v.LateInstall || v.DeletionTimestamp != nil || !v.neverStarted() {
		return ""
	}
	for _, name := range v.mains() {
		if t := v.exit(name); t == nil || !strings.Contains(t.Message, path.Join(wire.SharedDir, wire.Program)) {
			return ""
		}
	}
	if w := v.state(waitName).Waiting; w != nil {
		return explain(waitName+": "+w.Reason, w.Message)
	}
	return "the wait container did not bring " + wire.Program
}

func (p observed) terminal() bool {
	return p.Status.Phase == corev1.PodSucceeded || p.Status.Phase == corev1.PodFailed
}

// canJudgeEarly reports whether a step whose work has ended can be judged before the pod's phase is final.
func (v *view) canJudgeEarly(end time.Time) bool {
	if !v.ownExited() || v.mayHaveBeenStopped(end) {
		return false
	}
	if phase, _ := v.judgeExits(); phase == api.Succeeded || v.Call != "" && v.framedReport() != nil {
		return true
	}
	// A failure waits for the final phase, which may bring its cause. It cannot if an injected sidecar keeps the pod
	// running.
	return slices.ContainsFunc(v.Status.ContainerStatuses, func(c corev1.ContainerStatus) bool { return v.exit(c.Name) == nil })
}

// underWay describes a step whose work has not ended.
func (v *view) underWay() Outcome {
	if v.Status.Phase == corev1.PodPending || v.Status.Phase == "" {
		return v.pending()
	}
	o := Outcome{Phase: api.Running}
	statuses := v.Status.ContainerStatuses
	allReady := len(statuses) > 0 && !slices.ContainsFunc(statuses, func(c corev1.ContainerStatus) bool { return !c.Ready })
	if v.Daemon && v.Status.PodIP != "" && allReady {
		o.Ready, o.PodIP = true, v.Status.PodIP
	}
	return o
}

// pending describes a pod that has not started. The routine reasons for that are shown only once they have lasted.
func (v *view) pending() Outcome {
	routine := ""
	for _, c := range v.statuses() {
		switch w := c.State.Waiting; {
		case w == nil:
		case w.Message == "" && (w.Reason == "ContainerCreating" || w.Reason == "PodInitializing"):
			routine = w.Reason
		default:
			return Outcome{Phase: api.Pending, Message: explain(w.Reason, w.Message)}
		}
	}
	if c := v.condition(corev1.PodScheduled, corev1.ConditionFalse); c != nil && c.Reason != corev1.PodReasonSchedulingGated {
		return Outcome{Phase: api.Pending, Message: explain(c.Reason, c.Message)}
	}
	if slow := v.CreationTimestamp.Add(routineStart); routine != "" && v.now.Before(slow) {
		return Outcome{Phase: api.Pending, RecheckAt: slow}
	}
	return Outcome{Phase: api.Pending, Message: routine}
}

func (p observed) condition(kind corev1.PodConditionType, status corev1.ConditionStatus) *corev1.PodCondition {
	for i, c := range p.Status.Conditions {
		if c.Type == kind && c.Status == status {
			return &p.Status.Conditions[i]
		}
	}
	return nil
}

// explain joins two parts of a message, either of which may be empty.
func explain(what, why string) string {
	if what == "" || why == "" {
		return what + why
	}
	return what + ": " + why
}

// takeVerdict replaces the outcome that oarlock-io's exit code gave with the one in its report. For a Pod node, the
// message keeps the form that a container's exit has.
func (v *view) takeVerdict(o *Outcome, verdict *wire.Verdict) {
	phase := api.Phase(verdict.Phase)
	switch {
	case !phase.Completed(), v.Call == api.TypePod && phase == api.Succeeded:
	case v.Call == api.TypePod:
		o.Phase, o.Message = phase, explain(exitSummary(mainName, v.exit(mainName)), verdict.Message)
	default:
		o.Phase, o.Message = phase, verdict.Message
	}
}

// RanAndExited reports whether a pod's step has begun and its containers have exited. No other pod may take its place.
func RanAndExited(p *corev1.Pod) bool {
	if StepLive(p) {
		return false
	}
	v, err := viewOf(p, time.Time{})
	return err == nil && !v.neverStarted()
}

// FailedUnstarted reports whether a pod has failed before its step began, so that another may take its place.
func FailedUnstarted(p *corev1.Pod) bool {
	v, err := viewOf(p, time.Time{})
	return err == nil && v.neverStarted() && (p.Status.Phase == corev1.PodFailed || v.missingHelper() != "")
}
