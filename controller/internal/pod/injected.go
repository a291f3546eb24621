package pod

import (
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
)

// An injected sidecar is a container that a webhook adds. The only way to end it is to stop the whole pod, which makes
// the pod Failed.

// maxSidecarTime bounds the time that injected sidecars get to end by themselves, since the pod keeps its resources meanwhile.
// Argo signals them within about 10 s.
const maxSidecarTime = 15 * time.Second

// killCommandPrefix, followed by a container's name, is the annotation that tells Argo how to end that container.
const killCommandPrefix = "workflows.argoproj.io/kill-cmd-"

// StepLive is Live for the step's own containers. It ignores injected sidecars.
func StepLive(p *corev1.Pod) bool {
	if !Live(p) {
		return false
	}
	if !anyExited(p) {
		return true
	}
	v, err := viewOf(p, time.Time{})
	// The layout of a pod of Argo's does not list its declared sidecars.
	return err != nil || v.Argo != nil || !v.ownExited()
}

// SidecarsDue is for a pod in which only injected sidecars still run. It returns until when they should be left to end
// by themselves, or zero if there is no reason to wait.
func SidecarsDue(p *corev1.Pod, now time.Time) time.Time {
	if !Live(p) || StepLive(p) || p.DeletionTimestamp != nil {
		return time.Time{}
	}
	v, _ := viewOf(p, time.Time{})
	mayEnd := slices.ContainsFunc(p.Spec.Containers, func(c corev1.Container) bool {
		_, mustBeKilled := p.Annotations[killCommandPrefix+c.Name]
		return v.exit(c.Name) == nil && !mustBeKilled
	})
	due := v.sidecarsAloneSince().Add(min(gracePeriod(p), maxSidecarTime))
	// That time comes from the clock of the Kubernetes node. If that runs far ahead, it must not prolong the wait.
	if !mayEnd || !now.Before(due) || due.Sub(now) > 2*maxSidecarTime {
		return time.Time{}
	}
	return due
}

// sidecarsAloneSince returns when the step's last container exited, or when a sidecar first started if that was later.
func (v *view) sidecarsAloneSince() (since time.Time) {
	for _, c := range v.Status.ContainerStatuses {
		var at time.Time
		if slices.Contains(v.own(), c.Name) {
			at = v.exit(c.Name).FinishedAt.Time
		} else if c.RestartCount == 0 {
			at = startOf(c.State)
		}
		if at.After(since) {
			since = at
		}
	}
	return since
}

// asksForSidecar reports whether a pod's metadata shows that a webhook will add a container. Injectors name
// their keys alike, as in vault.hashicorp.com/agent-inject, sidecar.istio.io/inject and linkerd.io/inject.
func asksForSidecar(p *corev1.Pod) bool {
	for _, metadata := range []map[string]string{p.Labels, p.Annotations} {
		for key, value := range metadata {
			injects := strings.HasSuffix(key, "inject") || strings.HasSuffix(key, "injection")
			if injects && value != "false" && value != "disabled" || strings.HasPrefix(key, killCommandPrefix) {
				return true
			}
		}
	}
	return false
}

// MayHaveOutlivedNode reports whether a pod may have run on after its node ended: it was stopped or deleted, or has an injected sidecar.
func MayHaveOutlivedNode(p *corev1.Pod) bool {
	l, _ := layoutOf(p)
	return p.Spec.ActiveDeadlineSeconds != nil || p.DeletionTimestamp != nil || len(p.Spec.Containers) > len(l.own())
}
