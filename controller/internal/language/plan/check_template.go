package plan

import (
	"cmp"
	"slices"
	"strconv"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"oarlock.dev/oarlock/controller/api"
	"oarlock.dev/oarlock/controller/internal/language/spec"
)

var retryPolicies = []spec.RetryPolicy{"", spec.RetryAlways, spec.RetryOnFailure, spec.RetryOnError, spec.RetryOnTransientError}

// checkTemplate checks a template as it was written: templateDefaults may well give it
// fields that its type has no use for.
func (v *validator) checkTemplate(f *frame) {
	t := f.written
	v.adopt(f.faults)
	v.checkInputs(f)
	v.checkInputArtifacts(f)
	v.checkOutputs(f)
	v.checkOutputArtifacts(f)
	v.checkMemoize(f)
	if t.Metrics != nil {
		v.checkMetrics(t.Metrics, f.at.field("metrics"), v.fail)
	}
	if t.Synchronization != nil {
		v.checkLocks(t.Synchronization.AsLists(), f.at.field("synchronization"), v.unchecked())
	}
	if t.PodResources != nil {
		v.checkPodResources(t.PodResources, f.at.field("podResources"))
	}
	if t.RetryStrategy != nil && !slices.Contains(retryPolicies, t.RetryStrategy.RetryPolicy) {
		v.fail(f.at.field("retryStrategy.retryPolicy"), "%s is not a valid RetryPolicy; choose one of: %s",
			string(t.RetryStrategy.RetryPolicy), choices(retryPolicies))
	}
	for i := range t.InitContainers {
		if t.InitContainers[i].Name == "" {
			v.fail(f.at.field("initContainers").index(i), "initContainers must all have container name")
		}
	}

	switch kind := t.NodeType(); kind {
	case api.TypePod, api.TypeHTTP, api.TypePlugin:
		v.checkLeaf(f)
		v.checkPod(f)
	case api.TypeSuspend:
		v.checkLeaf(f)
		v.checkPodless(f)
	case api.TypeSteps, api.TypeDAG:
		v.checkPodless(f)
		if t.ActiveDeadlineSeconds != nil {
			v.fail(f.at.field("activeDeadlineSeconds"), "activeDeadlineSeconds is only valid for leaf templates")
		}
		v.checkCalls(f)
	}
	if v.warns() {
		v.warnOfTemplate(f)
	}
}

// checkLeaf checks a template that calls no others.
func (v *validator) checkLeaf(f *frame) {
	t := f.written
	v.checkVariables(f, t, f.at, "inputs")
	if t.Parallelism != nil {
		v.fail(f.at.field("parallelism"), "parallelism is only valid for steps and dag templates")
	}
	if t.ActiveDeadlineSeconds != nil {
		text, fixed := v.constant(f, t.ActiveDeadlineSeconds.String())
		if n, err := strconv.Atoi(text); fixed && (err != nil || n < 0) {
			v.fail(f.at.field("activeDeadlineSeconds"), "activeDeadlineSeconds must be a positive integer > 0 or an argo variable")
		}
	}
}

func (v *validator) checkPodless(f *frame) {
	check := func(kind Kind, field string, isSet bool) {
		if isSet {
			v.add(kind, f.at.field(field), "%s template doesn't support %s field", string(f.NodeType()), field)
		}
	}
	check(v.kind, "timeout", f.written.Timeout != "")
	// Before 4.1, Argo did not have these two, and so ignored them.
	check(v.unchecked(), "pendingTimeout", f.written.PendingTimeout != "")
	check(v.unchecked(), "resourceClaims", len(f.written.ResourceClaims) > 0)
}

func (v *validator) checkPod(f *frame) {
	t := f.written
	if _, err := strconv.Atoi(t.Timeout); err == nil {
		v.fail(f.at.field("timeout"), "invalid duration format in timeout; give a unit, as in %ss", t.Timeout)
	}
	if t.Priority != nil {
		v.checkPriority(*t.Priority, cmp.Or(f.PriorityClassName, v.plan.Spec.PodPriorityClassName), f.at.field("priority"))
	}
	for i := range t.Sidecars {
		v.checkNotReserved(t.Sidecars[i].Name, f.at.field("sidecars").index(i))
	}
	switch {
	case t.CallsOut():
		v.checkCallOut(f)
		return
	case t.ContainerSet != nil:
		v.checkContainerSet(f)
		return
	case t.Container != nil:
		v.checkMounts(t.Container.VolumeMounts, f.at.field("container"))
	}
	// Argo counts the image in the templateDefaults beside a shared template, though it never applies them.
	var beside *spec.Template
	if sh := v.plan.shelves[f.Scope]; sh != nil {
		beside = sh.TemplateDefaults
	}
	body, image := imageOf(f.Template.Template, t)
	if _, other := imageOf(beside, t); cmp.Or(image, other) == "" && !f.damaged {
		v.fail(f.at.field(body), "%s.image may not be empty", body)
	}
}

// checkPriority warns of a pod's priority that has no class beside it. A shared template may leave the class to its workflows.
func (v *validator) checkPriority(priority int32, class string, at place) {
	if priority != 0 && class == "" && v.purpose != Shared {
		v.add(Tolerated, at, "this is ignored for a pod with no priority class, since Kubernetes takes a pod's priority from its class")
	}
}

// imageOf returns t's image for the kind of body that like has. t may be nil.
func imageOf(t, like *spec.Template) (body, image string) {
	if like.Container != nil {
		if t != nil && t.Container != nil {
			image = t.Container.Image
		}
		return "container", image
	}
	if t != nil && t.Script != nil {
		image = t.Script.Image
	}
	return "script", image
}

func (v *validator) checkContainerSet(f *frame) {
	set, at := f.written.ContainerSet, f.at.field("containerSet")
	members := at.field("containers")
	if len(set.Containers) == 0 && !f.damaged {
		v.fail(members, "containers must have at least one container")
	}
	v.checkMounts(set.VolumeMounts, at)
	fixed := true
	for i := range set.Containers {
		member := &set.Containers[i]
		v.checkName(withoutTags(member.Name), members.index(i))
		v.checkNotReserved(member.Name, members.index(i))
		fixed = fixed && !hasTag(member.Name) && !slices.ContainsFunc(member.Dependencies, hasTag)
	}
	if !fixed {
		return
	}
	b := newGraphBuilder(len(set.Containers), func(i int) string { return set.Containers[i].Name }, members, v.report)
	for i := range set.Containers {
		b.needAll(i, set.Containers[i].Dependencies)
	}
	b.finish()
	if t := f.written; len(t.Outputs.Parameters)+len(t.Outputs.Artifacts)+len(t.Inputs.Artifacts) > 0 && !hasMain(t) {
		v.fail(members, `containers must have a container named "main" for input or output`)
	}
}

// hasMain reports whether a template has a main container, and so a result and an exit code.
func hasMain(t *spec.Template) bool {
	if t.ContainerSet != nil {
		return slices.ContainsFunc(t.ContainerSet.Containers, func(m spec.SetMember) bool { return m.Name == "main" })
	}
	return t.NodeType().RunsPod() && t.Resource == nil
}

// checkNotReserved checks for the names by which Argo's clients know its own containers. Before 4.1, Argo ran all but wait.
func (v *validator) checkNotReserved(name string, at place) {
	const message = "%q is a reserved Argo container name"
	switch {
	case name == "wait":
		v.fail(at.field("name"), message, name)
	case name == "supervisor" || strings.HasPrefix(name, "artifact-plugin-"):
		v.tolerate(at.field("name"), message, name)
	}
}

func (v *validator) checkMounts(mounts []corev1.VolumeMount, owner place) {
	volumes := make(map[string]string, len(mounts))
	for i, mount := range mounts {
		if other, taken := volumes[mount.MountPath]; taken {
			v.fail(owner.field("volumeMounts").index(i).field("mountPath"), "mountPath '%s' already mounted in volumeMounts.%s", mount.MountPath, other)
		}
		volumes[mount.MountPath] = mount.Name
	}
}
