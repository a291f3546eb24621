package pod

import (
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

// Output declarations hold a user's values: defaults and paths, with parameters filled in. Log shippers copy
// annotations, so the layout's has only an outline of them, and they travel whole in variables of the pod's spec.
// Assess reads them there; no container does.

const (
	// maxDeclarations bounds them, since every cache of pods holds them.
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

// outline keeps what a replica of the previous release needs to record the outputs, since it reads only the annotation and
// the report. That is their names, where the artifacts are stored, and any fixed value that no helper reports.
func (b *builder) outline() (d declarations) {
	for _, p := range b.layout.Outputs {
		bare := api.Parameter{Name: p.Name, GlobalName: p.GlobalName}
		if !b.reportsFixedValues {
			bare.Value = p.Value
		}
		d.Outputs = append(d.Outputs, bare)
	}
	for _, a := range b.layout.Artifacts {
		a.Path = ""
		d.Artifacts = append(d.Artifacts, a)
	}
	return d
}

// moveDeclarations leaves only their outline in the layout.
func (b *builder) moveDeclarations() error {
	outline := b.outline()
	if len(outline.Outputs)+len(outline.Artifacts) == 0 || reflect.DeepEqual(outline, b.layout.declarations) {
		return nil
	}
	text := wire.EncodeVariable(b.layout.declarations)
	if len(text) > maxDeclarations {
		return fmt.Errorf("the declarations of the step's outputs come to %d bytes, and the limit is %d", len(text), maxDeclarations)
	}
	b.layout.declarations = outline
	c := find(b.pod.Spec.Containers, b.layout.declarer())
	for ; text != ""; b.layout.Parts++ {
		end := min(len(text), maxDeclarationsPart)
		for end < len(text) && !utf8.RuneStart(text[end]) {
			end--
		}
		c.Env = append(c.Env, corev1.EnvVar{Name: wire.EnvOutputs + strconv.Itoa(b.layout.Parts), Value: text[:end]})
		text = text[end:]
	}
	return nil
}

// declarer returns the container whose variables hold the declarations.
func (l *layout) declarer() string {
	if l.Reporter != "" {
		return l.Reporter
	}
	return l.lead()
}

// readDeclarations replaces the outline with the whole.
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

// declaringVariables returns those that hold declarations, in memory of their own.
func declaringVariables(env []corev1.EnvVar) (kept []corev1.EnvVar) {
	for _, e := range env {
		if strings.HasPrefix(e.Name, wire.EnvOutputs) {
			kept = append(kept, e)
		}
	}
	return kept
}
