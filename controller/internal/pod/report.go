package pod

import (
	"encoding/json"
	"path"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"oarlock.dev/oarlock/controller/api"
	"oarlock.dev/oarlock/controller/internal/inpod/wire"
	"oarlock.dev/oarlock/controller/internal/language/spec"
)

const (
	// maxDeclared bounds the declarations of output parameters, which every cache of pods holds. Beyond it, only the
	// helper is given their fixed values and defaults.
	maxDeclared = 32 << 10
	// The kubelet divides the room for termination messages among a pod's containers. spareContainers allows for those
	// that are added later: the wait container, and those of a mesh, a secrets injector or a debugger.
	spareContainers = 4
)

// collection returns the result and the parameters that oarlock-exec must report, and records the parameters in the
// layout.
func (b *builder) collection() (*wire.Collection, error) {
	b.pod.Outputs = slices.Clone(b.Template.Outputs.Parameters)
	declared, err := json.Marshal(b.pod.Outputs)
	if err != nil {
		return nil, err
	}
	large := len(declared) > maxDeclared
	lead := b.pod.lead()
	c := &wire.Collection{Result: b.CaptureResult && lead.Name == mainName}
	b.reportsFixedValues = large || c.Result || b.safeToWrap() || slices.ContainsFunc(b.pod.Outputs, readsFile)
	for i, p := range b.pod.Outputs {
		switch {
		case readsFile(p):
			c.Parameters = append(c.Parameters, wire.Parameter{Name: p.Name, Path: p.ValueFrom.Path, Default: fileDefault(p)})
			if onVolume(lead, p.ValueFrom.Path) {
				c.After = b.pod.otherMembers(lead.Name)
			}
		case b.reportsFixedValues && p.Value != nil:
			c.Parameters = append(c.Parameters, wire.Parameter{Name: p.Name, Default: (*string)(p.Value)})
		}
		if large {
			b.pod.Outputs[i] = api.Parameter{Name: p.Name, GlobalName: p.GlobalName}
		}
	}
	return c, nil
}

func readsFile(p api.Parameter) bool { return p.ValueFrom != nil && p.ValueFrom.Path != "" }

// fileDefault returns the default of a parameter that is read from a file, or nil. It drops a trailing newline, as is
// done to the file's content.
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

// deliverFrom makes c the container that delivers the report, and returns what it must know to do so.
func (b *builder) deliverFrom(c *corev1.Container) *wire.Delivery {
	b.pod.Reporter = c.Name
	containers := len(b.pod.Spec.InitContainers) + len(b.pod.Spec.Containers) + spareContainers
	c.Env = append(c.Env, fromField(wire.EnvPodUID, "metadata.uid"), fromField(wire.EnvShard, "metadata.labels['"+api.LabelShard+"']"))
	return &wire.Delivery{
		Namespace: b.pod.Namespace, NodeID: b.Node.ID,
		Workflow: b.Workflow.Name, WorkflowUID: string(b.Workflow.UID), InstanceID: b.Config.InstanceID,
		Room:        wire.MaxPodMessages / containers,
		LogsOnError: c.TerminationMessagePolicy == corev1.TerminationMessageFallbackToLogsOnError,
	}
}

// addWait adds the wait container, which delivers the report. If the step has artifacts or logs, it runs oarlock-io and
// stores them first. Otherwise it runs oarlock-exec as a relay, so that the executor's token stays out of the user's container.
func (b *builder) addWait(work helperWork) (err error) {
	var wait corev1.Container
	context := b.pod.restricted()
	if work.outputs == nil {
		wait, err = b.helpers.container(waitName, context, execPath, wire.CommandRelay)
	} else {
		if len(work.outputs.mounts) > 0 || len(work.outputs.Plugins()) > 0 {
			context = b.pod.fileOwner()
		}
		wait, err = b.helpers.ioContainer(waitName, work.outputs, context)
		b.pod.showExits(&wait)
		b.pod.Saves = true
	}
	if err != nil {
		return err
	}
	s := &b.pod.Spec
	task := wire.Task{Container: waitName, MessagePath: wait.TerminationMessagePath, Grace: gracePeriod(b.pod.Pod)}
	task.Deliver = b.deliverFrom(&wait)
	task.Deliver.Progress = work.progress
	addEnv(&wait, wire.EnvTask, task.Encode())
	if account := b.tokens.executorAccount; account != "" {
		b.tokens.mount(s, &wait, spec.TokenVolume, account)
	}
	b.pod.Followers = append(b.pod.Followers, waitName)
	if !b.pod.LateInstall {
		s.Containers = append(s.Containers, wait)
		return nil
	}
	// The kubelet starts containers in order, and waits for each one's postStart hook. So the step starts after the install.
	install := &corev1.ExecAction{Command: []string{execPath, wire.CommandInstall}}
	wait.Lifecycle = &corev1.Lifecycle{PostStart: &corev1.LifecycleHandler{Exec: install}}
	s.Containers = slices.Insert(s.Containers, 0, wait)
	return nil
}

func fromField(name, field string) corev1.EnvVar {
	return corev1.EnvVar{Name: name, ValueFrom: &corev1.EnvVarSource{FieldRef: &corev1.ObjectFieldSelector{FieldPath: field}}}
}
