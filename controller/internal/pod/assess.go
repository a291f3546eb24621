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
	// routineStart is how long a pod may take to start before that is worth a message, and so a write.
	routineStart = 5 * time.Second
	// blindSave is how long outputs may take to be stored if the wait container may not know that the step has ended.
	blindSave = 10 * time.Minute
)

// view is a pod together with its layout, at one moment.
type view struct {
	*corev1.Pod
	layout
	now time.Time
}

// Assess says what a pod means for its node. The report is the node's task
// result, if the caller has one; another pod's is ignored.
func Assess(p *corev1.Pod, report *wire.Report, now time.Time) Outcome {
	l, err := layoutOf(p)
	if err != nil {
		return Outcome{Phase: api.Error, Message: fmt.Sprintf("the pod's annotation %s is damaged: %v", annotationLayout, err), FinishedAt: now}
	}
	v := &view{Pod: p, layout: l, now: now}
	if !Reports(p, report) {
		report = nil
	}
	if v.Argo != nil {
		return v.assessArgos(report)
	}
	report = cmp.Or(v.framedReport(), report)

	o, ranToEnd := v.verdict()
	// A step that the cluster cut short has no use for its parameters, but what it stored must be listed.
	if (ranToEnd || o.Phase.Finished() && len(v.Artifacts) > 0 && !v.neverStarted()) && v.lacksReport(report) {
		o = Outcome{Phase: api.Running, NeedsReport: true}
	} else if ranToEnd && v.Reporter != "" && v.exit(v.Reporter) != nil {
		switch {
		case v.Call != "" && report.Verdict != nil:
			v.takeVerdict(&o, report.Verdict)
		case report.Error != "" && o.Phase == api.Succeeded:
			// These are the words of Argo's container that collects outputs, which retry expressions match.
			o = Outcome{Phase: api.Error, Message: fmt.Sprintf("%s: Error (exit code %d): %s", waitName, wire.ExitOwnFailure, report.Error)}
		}
	}
	return v.describe(o, report, ranToEnd)
}

// lacksReport reports whether the container that delivers the report has exited, and its final report is not at hand.
func (v *view) lacksReport(report *wire.Report) bool {
	return v.Reporter != "" && v.exit(v.Reporter) != nil && (report == nil || !report.Final)
}

// describe adds to a verdict all else that the pod says.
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

// restartReasons are the host's faults after which failedPodRestart tries again.
var restartReasons = []string{"Evicted", "NodeShutdown", "NodeAffinity", "UnexpectedAdmissionError"}

// verdict gives the phase and message. ranToEnd says that they are final, and the step's own doing.
func (v *view) verdict() (o Outcome, ranToEnd bool) {
	end, ended := v.workEnded()
	if cut, ok := v.interruption(end, ended); ok {
		return cut, false
	}
	if cause := v.lackedHelper(); cause != "" {
		return Outcome{Phase: api.Error, Message: cause, Unequipped: true}, false
	}
	if cause := v.crashedPlugin(); cause != "" {
		return Outcome{Phase: api.Error, Message: cause}, false
	}
	if !v.terminal() {
		if !ended {
			return v.underWay(), false
		}
		// Containers that fail to follow the main ones are stopped with the pod, once the node has ended.
		if limit := v.followersDue(end); !v.settled(end) && (limit.IsZero() || v.now.Before(limit)) {
			return Outcome{Phase: api.Running, RecheckAt: limit}, false
		}
	}
	o.Phase, o.Message = v.judgeExits()
	return o, true
}

// followersDue returns when the containers that follow the main ones must have ended, or zero if there is no limit.
func (v *view) followersDue(end time.Time) time.Time {
	usual := end.Add(gracePeriod(v.Pod) + kubeletLag)
	switch {
	case !v.Saves || v.exit(waitName) != nil || v.startedAt().IsZero():
		return usual
	case v.DeletionTimestamp != nil:
		return v.DeletionTimestamp.Add(kubeletLag)
	case slices.ContainsFunc(v.mains(), func(name string) bool {
		t := v.exit(name)
		return t == nil || startOf(v.state(name)).IsZero() || signalled(t) || t.ExitCode == wire.ExitOwnFailure
	}):
		return usual.Add(blindSave)
	}
	return time.Time{}
}

// lackedHelper says why the wait container had not brought oarlock-exec when the step's was started, or returns "".
// The kubelet goes on to the next container if one's image cannot be pulled.
func (v *view) lackedHelper() string {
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

func (v *view) terminal() bool {
	return v.Status.Phase == corev1.PodSucceeded || v.Status.Phase == corev1.PodFailed
}

// settled reports whether the step, whose work has ended, can be judged before the pod's phase is final.
func (v *view) settled(end time.Time) bool {
	if !v.ownExited() || v.mayHaveBeenStopped(end) {
		return false
	}
	if phase, _ := v.judgeExits(); phase == api.Succeeded || v.Call != "" && v.framedReport() != nil {
		return true
	}
	// A failure waits for the phase, which may bring its cause, unless an injected sidecar holds the phase back.
	return slices.ContainsFunc(v.Status.ContainerStatuses, func(c corev1.ContainerStatus) bool { return v.exit(c.Name) == nil })
}

// underWay describes a step whose work has not ended.
func (v *view) underWay() Outcome {
	if v.Status.Phase == corev1.PodPending || v.Status.Phase == "" {
		return v.pending()
	}
	o := Outcome{Phase: api.Running}
	statuses := v.Status.ContainerStatuses
	if v.Daemon && v.Status.PodIP != "" && len(statuses) > 0 && !slices.ContainsFunc(statuses, func(c corev1.ContainerStatus) bool { return !c.Ready }) {
		o.Ready, o.PodIP = true, v.Status.PodIP
	}
	return o
}

func (v *view) pending() Outcome {
	routine := ""
	for _, c := range slices.Concat(v.Status.InitContainerStatuses, v.Status.ContainerStatuses) {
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

func (v *view) condition(kind corev1.PodConditionType, status corev1.ConditionStatus) *corev1.PodCondition {
	for i, c := range v.Status.Conditions {
		if c.Type == kind && c.Status == status {
			return &v.Status.Conditions[i]
		}
	}
	return nil
}

func explain(what, why string) string {
	if what == "" || why == "" {
		return what + why
	}
	return what + ": " + why
}

// takeVerdict lets the helper's word stand for its exit code. A Pod node's message has the form of a container's.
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
