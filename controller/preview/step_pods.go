package preview

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"

	"oarlock.dev/oarlock/controller/api"
	"oarlock.dev/oarlock/controller/internal/pod"
	"oarlock.dev/oarlock/controller/internal/store"
	"oarlock.dev/oarlock/internal/checkup"
)

const setHelperUser = "set executor.securityContext in Argo's ConfigMap to a user and settings that the policy allows"

// A trial is how admission answered the pods of one sample step.
type trial struct {
	plain   dryRun
	helpers []helperTrial
	// argos is tried only if one of ours is refused.
	argos dryRun
}

type helperTrial struct {
	shape shape
	// dryRun is the end of all that a replica would try.
	dryRun
	// firstChoice has the users that Oarlock would choose, and unnamed leaves them to the cluster. Either may be untried.
	firstChoice, unnamed dryRun
}

func (t trial) refused() bool {
	return t.plain.err != nil || slices.ContainsFunc(t.helpers, func(h helperTrial) bool { return h.err != nil })
}

// checkStepPods tries the pods that Oarlock builds.
func (r *review) checkStepPods(ctx context.Context, namespace, image string) (findings checkup.Findings) {
	step := sampleStep{namespace: namespace, spec: r.sampleSpec(namespace), cfg: r.cfg, image: image}
	t, err := r.tryStep(ctx, step)
	if err == nil && store.Refused(t.argos.err) && !t.argos.forbidden() {
		// Where a bare step cannot run even under Argo, the real ones must have a security context.
		step.security = hardened()
		if second, err := r.tryStep(ctx, step); err == nil && (second.argos.err == nil || t.plain.err != nil) {
			t = second
		}
	}
	if err != nil {
		findings.Add(checkup.Error, r.settingsSubject(), "no step's pod could be built: "+err.Error(),
			"correct workflowDefaults, mainContainer or executor")
		return findings
	}
	return t.judge(namespace)
}

func (r *review) tryStep(ctx context.Context, step sampleStep) (t trial, _ error) {
	p, err := step.ours(plainShape)
	if err != nil {
		return t, err
	}
	t.plain = try(ctx, r.kube.CreatePod, p)
	for _, of := range helperShapes {
		if p, err = step.ours(of); err != nil || t.plain.err != nil {
			break
		}
		h := helperTrial{shape: of, dryRun: try(ctx, r.kube.CreatePod, p)}
		if users, chosen := pod.DefaultUsersOf(p); chosen {
			if h.firstChoice = try(ctx, r.kube.DryRunPod, users.Preferred); h.firstChoice.err != nil {
				h.unnamed = try(ctx, r.kube.DryRunPod, users.Unnamed())
			}
		}
		t.helpers = append(t.helpers, h)
	}
	if err == nil && t.refused() {
		if p, err = step.argos(); err == nil {
			t.argos = try(ctx, r.kube.DryRunPod, p)
		}
	}
	return t, err
}

func (t trial) judge(namespace string) (findings checkup.Findings) {
	at := namespaceSubject(namespace)
	switch {
	case !store.Refused(t.plain.err) || t.plain.forbidden():
		findings = judgeDryRun(namespace, t.plain)
	case t.argos.err == nil:
		findings.Add(checkup.Error, at, "every step's pod would be refused, though Argo's are admitted: "+store.Cause(t.plain.err),
			"have the policy allow the scheduling gate "+api.SchedulingGate+" and the finalizer "+api.Finalizer)
	default:
		findings.Add(checkup.Warning, at,
			"a sample step's pod is refused, as Argo's would be, so the gate and the helpers went unchecked: "+store.Cause(t.plain.err),
			"if your workflows each set what this asks for, set it in workflowDefaults or mainContainer too, and run doctor again")
	}
	for _, h := range t.helpers {
		step := "a step with " + h.shape.name
		switch {
		case h.err != nil && !store.Refused(h.err):
			findings.Add(checkup.Warning, at, "a dry run of "+step+" failed: "+store.Cause(h.err), "run doctor again")
		case h.err != nil && t.argos.err == nil:
			findings.Add(checkup.Error, at,
				step+" would be refused for its helper"+h.users()+", though Argo's pods are admitted: "+store.Cause(h.err),
				setHelperUser+". If it is the image that is refused, give doctor --image")
		case h.err != nil:
			findings.Add(checkup.Warning, at,
				step+" would be refused for its helper"+h.users()+", as Argo's pods would be: "+store.Cause(h.err), setHelperUser)
		case store.Refused(h.firstChoice.err) && !h.usersAssigned():
			findings.Add(checkup.Warning, at,
				"a policy refuses the helper of "+step+h.users()+". Oarlock would fall back on another user, "+
					"who may not be able to read the step's files: "+store.Cause(h.firstChoice.err), setHelperUser)
		}
	}
	return findings
}

// users says which users the helpers would have by Oarlock's first choice, if they have any.
func (h helperTrial) users() string {
	p := cmp.Or(h.firstChoice.sent, h.sent)
	var users []string
	for _, c := range slices.Concat(p.Spec.InitContainers, p.Spec.Containers) {
		if user := userOf(p, c); user != nil && c.Name != sampleContainer {
			users = append(users, fmt.Sprint(*user))
		}
	}
	if len(users) == 0 {
		return ""
	}
	slices.Sort(users)
	return " (runAsUser " + checkup.Some(slices.Compact(users)) + ")"
}

// usersAssigned reports whether the cluster gives each container a user, as OpenShift does. The helpers then have the step's.
func (h helperTrial) usersAssigned() bool {
	p := h.unnamed.admitted
	return h.unnamed.err == nil && p != nil &&
		!slices.ContainsFunc(slices.Concat(p.Spec.InitContainers, p.Spec.Containers), func(c corev1.Container) bool { return userOf(p, c) == nil })
}

func userOf(p *corev1.Pod, c corev1.Container) *int64 {
	return cmp.Or(cmp.Or(c.SecurityContext, &corev1.SecurityContext{}).RunAsUser,
		cmp.Or(p.Spec.SecurityContext, &corev1.PodSecurityContext{}).RunAsUser)
}
