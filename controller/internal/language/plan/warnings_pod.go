package plan

import (
	"cmp"
	"maps"
	"regexp"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"oarlock.dev/oarlock/controller/internal/language/spec"
	"oarlock.dev/oarlock/controller/internal/parse/yamltext"
)

// maxPatchChecked keeps the search for warnings cheap. Real patches are a few lines long.
const maxPatchChecked = 64 << 10

// executorFile matches the files of Argo's executor that Oarlock's pods do not have.
var executorFile = regexp.MustCompile(`/var/run/argo/(argoexec|outputs|ctr/[^/\s]+/(stdout|signal))($|[^\w.-])`)

// warnOfPod warns of what will go wrong when the template's pod is built, or inside it.
func (a *advisor) warnOfPod(f *frame) {
	r, s, t := a.recorder, a.plan.Spec, f.written
	warnOfPatch(r, f, t.PodSpecPatch, f.at.field("podSpecPatch"))
	if t.Script != nil && (strings.Contains(t.Script.Source, "$$") || strings.Contains(t.Script.Source, "$(ARGO_")) {
		r.mayFailHere(f.at.field("script.source"),
			"the script runs as written; Argo lets Kubernetes turn $$ into $ and expand $(ARGO_...) in it")
	}
	walkTexts(t, f.at, []string{"annotations", "metadata"}, func(text string, w *textWalker) {
		if executorFile.MatchString(text) {
			r.mayFailHere(w.here(), "Oarlock's pods lack this file of Argo's executor")
		}
	})
	selector := f.NodeSelector
	if len(selector) == 0 {
		selector = s.NodeSelector
	}
	needsHelper := len(t.Outputs.Parameters)+len(t.Outputs.Artifacts)+len(t.Inputs.Artifacts)+len(t.Sidecars) > 0 || t.ContainerSet != nil
	if needsHelper && selector[corev1.LabelOSStable] == "windows" {
		r.mayFailHere(f.at, "outputs, artifacts, sidecars and container sets are refused on Windows nodes")
	}
	// A shared template may leave the remaining settings to its workflows.
	if r.purpose == Shared || f.damaged || a.plan.layers.damaged {
		return
	}
	mount := cmp.Or(f.AutomountServiceAccountToken, s.AutomountServiceAccountToken)
	if mount != nil && !*mount && cmp.Or(f.Executor, s.Executor) == nil {
		r.warn(f.at, "the step fails if it runs: with automountServiceAccountToken false, executor.serviceAccountName is required")
	}
	a.warnOfVolumes(f.Template)
	patchMayGiveCommand := strings.Contains(f.PodSpecPatch, "command") || strings.Contains(s.PodSpecPatch, "command")
	if r.purpose == Local && !patchMayGiveCommand {
		warnOfCommands(r, f)
	}
}

// warnOfCommands finds the containers that rely on their image for a command.
func warnOfCommands(r recorder, f *frame) {
	check := func(c *corev1.Container, at fieldPath) {
		if len(c.Command) == 0 {
			r.warn(at, "set `command`, or use --stub: the local cluster pulls no image, "+
				"so this step will fail, or wait for a registry to name its command")
		}
	}
	switch {
	case f.Container != nil:
		check(f.Container, f.at.field("container"))
	case f.Script != nil:
		check(&f.Script.Container, f.at.field("script"))
	case f.ContainerSet != nil:
		for i := range f.ContainerSet.Containers {
			check(&f.ContainerSet.Containers[i].Container, f.at.field("containerSet.containers").index(i))
		}
	}
	for i := range f.InitContainers {
		check(&f.InitContainers[i].Container, f.at.field("initContainers").index(i))
	}
	for i := range f.Sidecars {
		check(&f.Sidecars[i].Container, f.at.field("sidecars").index(i))
	}
}

func warnOfPatch(r recorder, f *frame, patch string, at fieldPath) {
	patch, fixed := f.constant(patch)
	if patch == "" || !fixed || len(patch) > maxPatchChecked {
		return
	}
	data, err := yamltext.ToJSON([]byte(patch))
	if err != nil {
		r.warn(at, "the step fails if it runs: %s", err.Error())
		return
	}
	for _, fault := range CheckFields[corev1.PodSpec](data) {
		// Keys that start with $ are directives of the merge.
		if !strings.Contains(fault.Path, `["$`) {
			r.warn(at, "the patch does not fit a pod: %s", ownText(strings.TrimPrefix(fault.String(), ": ")))
		}
	}
}

// warnOfVolumes finds the mounts that name no volume.
func (a *advisor) warnOfVolumes(f *Template) {
	own := volumeNames(f.Volumes, nil)
	hasToken := namesAccount(f.Executor) || namesAccount(a.plan.Spec.Executor)
	for _, name := range spec.ArgoVolumes {
		own[name] = own[name] || name != spec.TokenVolume || hasToken
	}
	if a.volumes == nil {
		a.volumes = volumeNames(a.plan.Spec.Volumes, a.plan.Spec.VolumeClaimTemplates)
	}
	if own[anyName] || a.volumes[anyName] {
		return
	}
	check := func(mounts []corev1.VolumeMount, owner fieldPath) {
		for i, m := range mounts {
			if !own[m.Name] && !a.volumes[m.Name] && !hasTag(m.Name) && a.warns() {
				a.warn(owner.field("volumeMounts").index(i), "the step fails if it runs: volume '%s' not found in workflow spec%s",
					m.Name, hint(m.Name, maps.Keys(a.volumes)))
			}
		}
	}
	switch t := f.written; {
	case t.Container != nil:
		check(t.Container.VolumeMounts, f.at.field("container"))
	case t.Script != nil:
		check(t.Script.VolumeMounts, f.at.field("script"))
	case t.ContainerSet != nil:
		check(t.ContainerSet.VolumeMounts, f.at.field("containerSet"))
	}
}

func namesAccount(e *spec.Executor) bool { return e != nil && e.ServiceAccountName != "" }

func volumeNames(volumes []corev1.Volume, pvcs []corev1.PersistentVolumeClaim) map[string]bool {
	names := map[string]bool{}
	for i := range volumes {
		names[volumes[i].Name] = true
	}
	for i := range pvcs {
		names[pvcs[i].Name] = true
	}
	if slices.ContainsFunc(slices.Collect(maps.Keys(names)), hasTag) {
		names[anyName] = true
	}
	return names
}
