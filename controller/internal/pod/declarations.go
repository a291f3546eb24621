package pod

import (
	"cmp"
	"encoding/json"
	"fmt"
	"reflect"
	"strconv"
	"strings"
	"unicode/utf8"

	corev1 "k8s.io/api/core/v1"

	"oarlock.dev/oarlock/controller/api"
	"oarlock.dev/oarlock/controller/api/storage"
	"oarlock.dev/oarlock/controller/internal/inpod/wire"
)

// A step's output declarations hold a user's values: defaults and paths, with parameters filled in. Log shippers copy
// annotations, so the layout's annotation has only an outline of them. The whole declarations are stored in environment
// variables of one container. Assess reads them from the pod's spec; no container uses them.

const (
	// maxDeclarations bounds their size, since every cache of pods holds them.
	maxDeclarations = 256 << 10
	// maxDeclarationsPart keeps each variable well below maxValue.
	maxDeclarationsPart = 64 << 10
)

// declarations are a step's outputs as its template has them.
type declarations struct {
	// Outputs are the parameters.
	Outputs []api.Parameter `json:"outputs,omitempty"`
	// Artifacts are the artifacts and logs, as the node records those that get stored.
	Artifacts []storage.Artifact `json:"artifacts,omitempty"`
}

// outline returns what a replica of the previous version needs to record the outputs, since it reads only the
// annotation and the report. That is their names, where the artifacts are stored, and the fixed values unless the
// helper reports those.
func (d declarations) outline(fixedValuesReported bool) (o declarations) {
	for _, p := range d.Outputs {
		bare := api.Parameter{Name: p.Name, GlobalName: p.GlobalName}
		if !fixedValuesReported {
			bare.Value = p.Value
		}
		o.Outputs = append(o.Outputs, bare)
	}
	for _, a := range d.Artifacts {
		a.Path = ""
		o.Artifacts = append(o.Artifacts, a)
	}
	return o
}

// moveDeclarations moves the declarations into variables, and leaves only their outline in the layout.
func (d *draft) moveDeclarations(fixedValuesReported bool) error {
	outline := d.outline(fixedValuesReported)
	if len(outline.Outputs)+len(outline.Artifacts) == 0 || reflect.DeepEqual(outline, d.declarations) {
		return nil
	}
	text := wire.EncodeVariable(d.declarations)
	if len(text) > maxDeclarations {
		return fmt.Errorf("the declarations of the step's outputs come to %d bytes, and the limit is %d", len(text), maxDeclarations)
	}
	d.declarations = outline
	c := find(d.Spec.Containers, d.declarer())
	for ; text != ""; d.Parts++ {
		end := min(len(text), maxDeclarationsPart)
		for end < len(text) && !utf8.RuneStart(text[end]) {
			end--
		}
		addEnv(c, wire.EnvOutputs+strconv.Itoa(d.Parts), text[:end])
		text = text[end:]
	}
	return nil
}

// declarer returns the container whose variables hold the declarations.
func (l *layout) declarer() string { return cmp.Or(l.Reporter, l.leadName()) }

// readDeclarations replaces the outline with the whole declarations from the pod's variables.
func (l *layout) readDeclarations(p *corev1.Pod) error {
	var env []corev1.EnvVar
	if c := find(p.Spec.Containers, l.declarer()); c != nil {
		env = c.Env
	}
	parts := map[string]string{}
	for _, e := range env {
		if number, ok := strings.CutPrefix(e.Name, wire.EnvOutputs); ok {
			parts[number] = e.Value
		}
	}
	var text []byte
	for i := range min(l.Parts, len(parts)) {
		text = append(text, parts[strconv.Itoa(i)]...)
	}
	var whole declarations
	if err := json.Unmarshal(text, &whole); err != nil {
		return fmt.Errorf("the variables %s* that it counts on: %w", wire.EnvOutputs, err)
	}
	l.declarations = whole
	return nil
}

// declaringVariables returns the variables that hold declarations. The list is new, so that the rest of env can be
// freed.
func declaringVariables(env []corev1.EnvVar) (kept []corev1.EnvVar) {
	for _, e := range env {
		if strings.HasPrefix(e.Name, wire.EnvOutputs) {
			kept = append(kept, e)
		}
	}
	return kept
}
