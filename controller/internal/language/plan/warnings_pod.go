package plan

import (
	"cmp"
	"maps"
	"reflect"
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
func (v *validator) warnOfPod(f *frame) {
	t := f.written
	v.warnOfPatch(f, t.PodSpecPatch, f.at.field("podSpecPatch"))
	if t.Script != nil && (strings.Contains(t.Script.Source, "$$") || strings.Contains(t.Script.Source, "$(ARGO_")) {
		v.mayTurnRed(f.at.field("script.source"), "the script runs as written; Argo lets Kubernetes turn $$ into $ and expand $(ARGO_...) in it")
	}
	w := textWalker{root: f.at, skip: []string{"annotations", "metadata"}}
	w.visit = func(text string) {
		if executorFile.MatchString(text) {
			v.mayTurnRed(w.here(), "Oarlock's pods lack this file of Argo's executor")
		}
	}
	w.walk(reflect.ValueOf(t))

	s := v.plan.Spec
	selector := f.NodeSelector
	if len(selector) == 0 {
		selector = s.NodeSelector
	}
	if selector[corev1.LabelOSStable] == "windows" && (len(t.Outputs.Parameters)+len(t.Outputs.Artifacts)+len(t.Inputs.Artifacts)+len(t.Sidecars) > 0 || t.ContainerSet != nil) {
		v.mayTurnRed(f.at, "outputs, artifacts, sidecars and container sets are refused on Windows nodes")
	}
	// What follows, a shared template may leave to its workflows.
	if v.purpose == Shared || f.damaged || v.plan.layers.damaged {
		return
	}
	if mount := cmp.Or(f.AutomountServiceAccountToken, s.AutomountServiceAccountToken); mount != nil && !*mount && cmp.Or(f.Executor, s.Executor) == nil {
		v.warn(f.at, "the step fails if it runs: with automountServiceAccountToken false, executor.serviceAccountName is required")
	}
	v.warnOfVolumes(f)
	if v.purpose == Local {
		v.warnOfCommands(f)
	}
}

// warnOfCommands finds the containers that count on their image for a command, unless a patch may give one.
func (v *validator) warnOfCommands(f *frame) {
	if strings.Contains(f.PodSpecPatch, "command") || strings.Contains(v.plan.Spec.PodSpecPatch, "command") {
		return
	}
	check := func(c *corev1.Container, at place) {
		if len(c.Command) == 0 {
			v.warn(at, "set `command`, or use --stub: the local cluster pulls no image, so this step will fail, or wait for a registry to name its command")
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

func (v *validator) warnOfPatch(f *frame, patch string, at place) {
	patch, fixed := v.constant(f, patch)
	if patch == "" || !fixed || len(patch) > maxPatchChecked {
		return
	}
	data, err := yamltext.ToJSON([]byte(patch))
	if err != nil {
		v.warn(at, "the step fails if it runs: %s", err.Error())
		return
	}
	for _, fault := range CheckFields[corev1.PodSpec](data) {
		// Keys that start with $ are directives of the merge.
		if !strings.Contains(fault.Path, `["$`) {
			v.warn(at, "the patch does not fit a pod: %s", ownText(strings.TrimPrefix(fault.String(), ": ")))
		}
	}
}

func (v *validator) warnOfVolumes(f *frame) {
	own := volumeNames(f.Volumes, nil)
	hasToken := namesAccount(f.Executor) || namesAccount(v.plan.Spec.Executor)
	for _, name := range spec.ArgoVolumes {
		own[name] = own[name] || name != spec.TokenVolume || hasToken
	}
	if v.volumes == nil {
		v.volumes = volumeNames(v.plan.Spec.Volumes, v.plan.Spec.VolumeClaimTemplates)
	}
	if own[anyName] || v.volumes[anyName] {
		return
	}
	check := func(mounts []corev1.VolumeMount, owner place) {
		for i, m := range mounts {
			if !own[m.Name] && !v.volumes[m.Name] && !hasTag(m.Name) && v.warns() {
				v.warn(owner.field("volumeMounts").index(i), "the step fails if it runs: volume '%s' not found in workflow spec%s",
					m.Name, hint(m.Name, maps.Keys(v.volumes)))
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

func volumeNames(volumes []corev1.Volume, claims []corev1.PersistentVolumeClaim) map[string]bool {
	names := map[string]bool{}
	for i := range volumes {
		names[volumes[i].Name] = true
	}
	for i := range claims {
		names[claims[i].Name] = true
	}
	if slices.ContainsFunc(slices.Collect(maps.Keys(names)), hasTag) {
		names[anyName] = true
	}
	return names
}
