package pod

import (
	"cmp"
	"time"

	corev1 "k8s.io/api/core/v1"

	"oarlock.dev/oarlock/controller/internal/inpod/wire"
)

// undeletedTimeout is how long past its grace period a stopped pod is waited for if nothing has deleted it. The
// reconciler deletes such a pod much sooner, so this limit is reached only if the API server keeps refusing that.
const undeletedTimeout = 10 * time.Minute

// StoresOutputs reports whether a pod that is stopped may still store a log or artifacts, which its node must list.
func StoresOutputs(p *corev1.Pod) bool {
	l, _ := layoutOf(p)
	return len(l.Artifacts) > 0 || l.Argo != nil && !l.Argo.Silent
}

// AssessStopped is Assess for a pod that has been stopping since the given time. The node's result is already decided,
// so the outcome has no phase. While it has NeedsReport or a RecheckAt, the pod may have more to report.
func AssessStopped(p *corev1.Pod, report *wire.Report, since, now time.Time) Outcome {
	v, _ := viewOf(p, now) // A damaged layout names no outputs to wait for.
	giveUpAt := since.Add(gracePeriod(p) + undeletedTimeout)
	if p.DeletionTimestamp != nil {
		giveUpAt = p.DeletionTimestamp.Add(kubeletLag)
	}
	if !v.ownExited() && Live(p) && now.Before(giveUpAt) {
		return Outcome{RecheckAt: giveUpAt}
	}
	if !Reports(p, report) {
		report = nil
	}
	report = cmp.Or(v.framedReport(), report)
	if v.lacksReport(report) {
		return Outcome{NeedsReport: true}
	}
	o := Outcome{
		HostNodeName: p.Spec.NodeName, Progress: v.progress(report),
		Outputs: v.outputs(report), ResourcesDuration: v.resourcesDuration(),
	}
	if v.Argo != nil {
		o.Outputs = ArgoOutputs(report, o.Outputs)
	}
	return o
}
