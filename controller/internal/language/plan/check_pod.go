package plan

import (
	"cmp"
	"maps"
	"slices"
	"strconv"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"oarlock.dev/oarlock/controller/internal/inpod/job"
	"oarlock.dev/oarlock/controller/internal/language/spec"
)

// checkPod checks the fields that every template with a pod has. workflowClass is the workflow's podPriorityClassName.
func checkPod(r recorder, t *Template, workflowClass string) {
	if _, err := strconv.Atoi(t.written.Timeout); err == nil {
		r.fail(t.at.field("timeout"), "invalid duration format in timeout; give a unit, as in %ss", t.written.Timeout)
	}
	checkPriority(r, t.written.Priority, cmp.Or(t.PriorityClassName, workflowClass), t.at.field("priority"))
	for i := range t.written.Sidecars {
		checkNotReserved(r, t.written.Sidecars[i].Name, t.at.field("sidecars").index(i))
	}
}

// checkPriority warns of a pod's priority that has no class beside it. A shared template may leave the class to its workflows.
func checkPriority(r recorder, priority *int32, class string, at fieldPath) {
	if priority != nil && *priority != 0 && class == "" && r.purpose != Shared {
		r.add(Tolerated, at, "this is ignored for a pod with no priority class, since Kubernetes takes a pod's priority from its class")
	}
}

// checkPodResources checks pod-level resources, which may be nil, against what Kubernetes allows there.
// Otherwise the user would learn of a mistake only halfway through the workflow.
func checkPodResources(r recorder, resources *corev1.ResourceRequirements, at fieldPath) {
	if resources == nil {
		return
	}
	if len(resources.Claims) > 0 {
		r.fail(at.field("claims"), "claims is not supported for pod-level resources")
	}
	check := func(list corev1.ResourceList, at fieldPath) {
		for _, name := range slices.Sorted(maps.Keys(list)) {
			isHugePages := strings.HasPrefix(string(name), corev1.ResourceHugePagesPrefix)
			if name != corev1.ResourceCPU && name != corev1.ResourceMemory && !isHugePages {
				r.fail(at.key(string(name)), "%q is not a valid pod-level resource; use cpu, memory or hugepages-*", string(name))
			}
		}
	}
	check(resources.Limits, at.field("limits"))
	check(resources.Requests, at.field("requests"))
}

// checkImage checks that a template's container or script, as field says, has an image. Argo also accepts an image in
// the templateDefaults of the set that the template came from, though it never applies those of a shared template.
func checkImage(r recorder, t *Template, from *templateSet, field string) {
	hasImage := func(t *spec.Template) bool {
		if field == "container" {
			return t != nil && t.Container != nil && t.Container.Image != ""
		}
		return t != nil && t.Script != nil && t.Script.Image != ""
	}
	if !t.damaged && !hasImage(t.Template) && (from == nil || !hasImage(from.TemplateDefaults)) {
		r.fail(t.at.field(field), "%s.image may not be empty", field)
	}
}

func checkContainerSet(r recorder, t *Template) {
	w := t.written
	set, at := w.ContainerSet, t.at.field("containerSet")
	members := at.field("containers")
	if len(set.Containers) == 0 && !t.damaged {
		r.fail(members, "containers must have at least one container")
	}
	checkMounts(r, set.VolumeMounts, at)
	fixed := true
	for i := range set.Containers {
		member := &set.Containers[i]
		checkName(r, withoutTags(member.Name), members.index(i))
		checkNotReserved(r, member.Name, members.index(i))
		fixed = fixed && !hasTag(member.Name) && !slices.ContainsFunc(member.Dependencies, hasTag)
	}
	if !fixed {
		return
	}
	// Building the graph finds repeated names, unknown dependencies and cycles.
	b := newGraphBuilder(len(set.Containers), func(i int) string { return set.Containers[i].Name }, members, r.faultList)
	for i := range set.Containers {
		b.needAll(i, set.Containers[i].Dependencies)
	}
	b.finish()
	if len(w.Outputs.Parameters)+len(w.Outputs.Artifacts)+len(w.Inputs.Artifacts) > 0 && !hasMain(w) {
		r.fail(members, `containers must have a container named "main" for input or output`)
	}
}

// hasMain reports whether a template has a main container, and so a result and an exit code.
func hasMain(t *spec.Template) bool {
	if t.ContainerSet != nil {
		return slices.ContainsFunc(t.ContainerSet.Containers, func(m spec.SetMember) bool { return m.Name == "main" })
	}
	return t.NodeType().RunsPod() && t.Resource == nil
}

// checkNotReserved refuses the names by which Argo's clients know Argo's own containers.
// Before 4.1, Argo refused only "wait".
func checkNotReserved(r recorder, name string, at fieldPath) {
	const message = "%q is a reserved Argo container name"
	switch {
	case name == "wait":
		r.fail(at.field("name"), message, name)
	case name == "supervisor" || strings.HasPrefix(name, "artifact-plugin-"):
		r.lax().fail(at.field("name"), message, name)
	}
}

func checkMounts(r recorder, mounts []corev1.VolumeMount, owner fieldPath) {
	volumes := make(map[string]string, len(mounts))
	for i, mount := range mounts {
		if other, taken := volumes[mount.MountPath]; taken {
			at := owner.field("volumeMounts").index(i).field("mountPath")
			r.fail(at, "mountPath '%s' already mounted in volumeMounts.%s", mount.MountPath, other)
		}
		volumes[mount.MountPath] = mount.Name
	}
}

func checkResource(r recorder, f *frame) {
	resource, at := *f.Resource, f.at.field("resource")
	action, known := f.constant(resource.Action)
	if !known {
		return
	}
	resource.Action = action
	if err := resource.CheckAction(); err != nil {
		r.fail(at.field("action"), "%s", ownText(err.Error()))
		return
	}
	if action == job.Get || action == job.Delete {
		r = r.as(Warning) // Argo's validation does not look at the manifest of these.
	}
	switch from := resource.ManifestFrom; {
	case resource.Manifest != "" && from != nil:
		r.fail(at, "shouldn't have both `manifest` and `manifestFrom` specified")
	case from != nil && from.Artifact == nil:
		r.warn(at.field("manifestFrom"), "the step fails if it runs: no artifact is named")
	case from != nil && !f.signature().inputArtifacts[from.Artifact.Name]:
		r.fail(at.field("manifestFrom"), "the artifact is not in inputs.artifacts")
	case resource.Manifest == "" && from == nil && !slices.Contains([]string{job.Get, job.Delete, job.Patch}, action):
		r.fail(at, "either manifest or manifestFrom must be specified")
	}
	if !hasTag(resource.SuccessCondition + resource.FailureCondition) {
		call := job.ResourceCall{Resource: resource, Outputs: make([]job.Query, len(f.Outputs.Parameters))}
		if _, err := call.Conditions(); err != nil {
			r.warn(at, "the step fails if it runs: %s", ownText(err.Error()))
		}
	}
}
