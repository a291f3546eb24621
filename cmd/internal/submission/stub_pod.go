package submission

import (
	"encoding/json"
	"regexp"
	"slices"
	"strings"

	"sigs.k8s.io/yaml"
)

// A pod gets its fields from the template, its defaults, the enclosing template, the workflow and their patches. The
// template's podSpecPatch is applied after all of those, so that is where a stub takes out what it has no use for.

var (
	// droppedPodFields need nodes, classes or devices. Tolerations stay, since they keep a pod from no node.
	droppedPodFields = []string{
		"nodeSelector", "nodeName", "affinity", "topologySpreadConstraints", "schedulerName", "schedulingGates", "runtimeClassName",
		"priorityClassName", "priority", "overhead", "resources", "resourceClaims", "initContainers",
	}
	// droppedContainerFields need devices, or the real program.
	droppedContainerFields = []string{"resources", "volumeDevices", "livenessProbe", "readinessProbe", "startupProbe", "lifecycle"}

	anyTag = regexp.MustCompile(`\{\{.*?\}\}`)
)

// tagInPatch stands for a tag, whose braces YAML would take for its own.
const tagInPatch = "_tag_"

// makePodPatch returns the podSpecPatch of every stub, which leaves it one container.
func (b *stubber) makePodPatch() string {
	main := nulls(droppedContainerFields)
	main["name"] = "main"
	containers := []object{main}
	for _, spec := range b.layers {
		for _, c := range slices.Concat(objectsAt(spec, "templateDefaults", "sidecars"), objectsAt(readPatch(spec), "containers")) {
			if named(containers, nameOf(c)) == nil {
				containers = append(containers, object{"name": nameOf(c), "$patch": "delete"})
			}
		}
	}
	patch := nulls(droppedPodFields)
	patch["containers"] = containers
	if b.lacksAnAccount() {
		patch["serviceAccountName"], patch["serviceAccount"] = "default", nil
	}
	text, _ := json.Marshal(patch) // It holds only text and nulls.
	return string(text)
}

func nulls(fields []string) object {
	o := object{}
	for _, field := range fields {
		o[field] = nil
	}
	return o
}

// readPatch returns as much of a podSpecPatch as can be known before its tags have values.
func readPatch(owner object) object {
	data, _ := yaml.YAMLToJSON([]byte(anyTag.ReplaceAllString(at[string](owner, "podSpecPatch"), tagInPatch)))
	return parse(data)
}

// lacksAnAccount reports whether some step may run as a service account that will not exist.
func (b *stubber) lacksAnAccount() bool {
	for _, spec := range b.reached {
		for _, o := range within[object](spec) {
			// Furnish makes the accounts that are plainly named.
			if name := at[string](o, "serviceAccountName"); name != "" && (b.isRemote() || hasTag(name)) &&
				b.lacks("ServiceAccount", b.namespace, name) {
				return true
			}
			if o["podSpecPatch"] == nil {
				continue
			}
			name := strings.ReplaceAll(at[string](readPatch(o), "serviceAccountName"), tagInPatch, "{{}}")
			if name != "" && b.lacks("ServiceAccount", b.namespace, name) {
				return true
			}
		}
	}
	return false
}
