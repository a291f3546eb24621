package pod

import (
	"encoding/json"
	"path"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"oarlock.dev/oarlock/controller/api"
	"oarlock.dev/oarlock/controller/internal/inpod/wire"
)

const (
	// maxDeclared bounds the declarations of output parameters, which every cache holds.
	// Beyond it only the helper has their fixed values and defaults.
	maxDeclared = 32 << 10
	// spareContainers are allowed for in sharing out the termination message: the
	// relay, and those that a mesh, a secrets injector or a debugger may add.
	spareContainers = 4
)

// collection records the template's outputs in the layout, and returns what the helper must report, or nil.
func (b *builder) collection(progress bool) (*wire.Collection, error) {
	b.layout.Outputs = slices.Clone(b.Template.Outputs.Parameters)
	declared, err := json.Marshal(b.layout.Outputs)
	if err != nil {
		return nil, err
	}
	large := len(declared) > maxDeclared
	lead := b.lead()
	c := &wire.Collection{Result: b.CaptureResult && lead.Name == mainName}
	b.reportsFixedValues = large || c.Result || b.safeToWrap() || slices.ContainsFunc(b.layout.Outputs, readsFile)
	for i, p := range b.layout.Outputs {
		switch {
		case readsFile(p):
			c.Parameters = append(c.Parameters, wire.Parameter{Name: p.Name, Path: p.ValueFrom.Path, Default: fileDefault(p)})
			if onVolume(lead, p.ValueFrom.Path) {
				c.After = b.otherMembers(lead.Name)
			}
		case b.reportsFixedValues && p.Value != nil:
			c.Parameters = append(c.Parameters, wire.Parameter{Name: p.Name, Default: (*string)(p.Value)})
		}
		if large {
			b.layout.Outputs[i] = api.Parameter{Name: p.Name, GlobalName: p.GlobalName}
		}
	}
	if !c.Result && len(c.Parameters) == 0 && !progress {
		return nil, nil
	}
	return c, nil
}

func readsFile(p api.Parameter) bool { return p.ValueFrom != nil && p.ValueFrom.Path != "" }

// fileDefault loses a trailing newline, as the file's content would.
func fileDefault(p api.Parameter) *string {
	if !readsFile(p) || p.ValueFrom.Default == nil {
		return nil
	}
	return new(strings.TrimSuffix(string(*p.ValueFrom.Default), "\n"))
}

func onVolume(c *corev1.Container, file string) bool {
	return slices.ContainsFunc(c.VolumeMounts, func(m corev1.VolumeMount) bool {
		return strings.HasPrefix(path.Clean(file)+"/", path.Clean(m.MountPath)+"/")
	})
}

// deliverFrom makes c the container that delivers the report.
func (b *builder) deliverFrom(c *corev1.Container, task *wire.Task, progress bool) {
	b.layout.Reporter = c.Name
	containers := len(b.pod.Spec.InitContainers) + len(b.pod.Spec.Containers) + spareContainers
	task.Deliver = &wire.Delivery{
		Namespace: b.pod.Namespace, NodeID: b.Node.ID,
		Workflow: b.Workflow.Name, WorkflowUID: string(b.Workflow.UID), InstanceID: b.Config.InstanceID,
		Room:        wire.MaxPodMessages / containers,
		LogsOnError: c.TerminationMessagePolicy == corev1.TerminationMessageFallbackToLogsOnError,
		Progress:    progress,
	}
	c.Env = append(c.Env, fromField(wire.EnvPodUID, "metadata.uid"), fromField(wire.EnvShard, "metadata.labels['"+api.LabelShard+"']"))
}

func fromField(name, field string) corev1.EnvVar {
	return corev1.EnvVar{Name: name, ValueFrom: &corev1.EnvVarSource{FieldRef: &corev1.ObjectFieldSelector{FieldPath: field}}}
}
