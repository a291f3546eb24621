package pod

import (
	"cmp"
	"errors"
	"fmt"
	"path"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"oarlock.dev/oarlock/controller/api/storage"
	"oarlock.dev/oarlock/controller/internal/inpod/job"
	"oarlock.dev/oarlock/controller/internal/inpod/wire"
	"oarlock.dev/oarlock/controller/internal/language/spec"
)

const (
	inputsVolume = "input-artifacts"
	inputsDir    = "/argo/inputs/artifacts"
	// mirrorDir is where a helper sees the volumes of the step's container.
	mirrorDir = "/mainctrfs"
)

// transfer is a job for oarlock-io, with the mounts that it needs to see its files.
type transfer struct {
	job.Job
	mounts []corev1.VolumeMount
}

// mirror gives the transfer the volume that a path of the container lies on, if it lies on one.
func (t *transfer) mirror(c *corev1.Container, f *job.File) bool {
	var on *corev1.VolumeMount
	for i, m := range c.VolumeMounts {
		inside := strings.HasPrefix(f.Path+"/", strings.TrimSuffix(path.Clean(m.MountPath), "/")+"/")
		if inside && (on == nil || len(m.MountPath) > len(on.MountPath)) {
			on = &c.VolumeMounts[i]
		}
	}
	// The helper has neither the variables of a subPathExpr, nor a use for the pod's own plumbing.
	if on == nil || on.SubPathExpr != "" || on.Name == inputsVolume || on.Name == scriptVolume {
		return false
	}
	// Each volume gets a folder of its own, as one mount inside another would need a mount point in it.
	f.Volume = path.Join(mirrorDir, digest(on.MountPath))
	f.Within = cmp.Or(strings.Trim(strings.TrimPrefix(f.Path, path.Clean(on.MountPath)), "/"), ".")
	if mount := (corev1.VolumeMount{Name: on.Name, MountPath: f.Volume, SubPath: on.SubPath}); !slices.ContainsFunc(t.mounts, func(m corev1.VolumeMount) bool { return m.MountPath == f.Volume }) {
		t.mounts = append(t.mounts, mount)
	}
	return true
}

// inputs mounts the input artifacts in the step's container, and returns the work of fetching them, or nil.
func (b *builder) inputs() (*transfer, error) {
	t := &transfer{Job: job.Job{Prepare: &job.Prepare{}}}
	lead := b.lead()
	var mounts []corev1.VolumeMount
	for _, a := range b.Template.Inputs.Artifacts {
		if !a.Given() {
			continue
		}
		f := job.File{Artifact: a}
		var errPath, errPlace error
		f.Path, errPath = a.CleanPath()
		f.Location, errPlace = a.Within(b.Store)
		if err := cmp.Or(errPath, errPlace); err != nil {
			return nil, fmt.Errorf("input artifact %s: %w", a.Name, err)
		}
		if !t.mirror(lead, &f) {
			f.Volume, f.Within, f.MountedOptional = inputsDir, a.Name, a.Optional
			mounts = append(mounts, corev1.VolumeMount{Name: inputsVolume, MountPath: f.Path, SubPath: a.Name})
		}
		t.Prepare.Inputs = append(t.Prepare.Inputs, f)
	}
	if len(t.Prepare.Inputs) == 0 {
		return nil, nil
	}
	if len(mounts) > 0 {
		b.addEmptyDir(inputsVolume)
		lead.VolumeMounts = append(lead.VolumeMounts, mounts...)
		b.mirrorInputs(mounts)
		t.mounts = append(t.mounts, corev1.VolumeMount{Name: inputsVolume, MountPath: inputsDir})
	}
	return t, b.addArtifactPlugins(t.Job)
}

// mirrorInputs shows the inputs to the init containers and sidecars that mirror the step's mounts.
func (b *builder) mirrorInputs(mounts []corev1.VolumeMount) {
	declared := slices.Concat(b.Template.InitContainers, b.Template.Sidecars)
	for c := range allContainers(&b.pod.Spec) {
		if slices.ContainsFunc(declared, func(d spec.UserContainer) bool { return d.Name == c.Name && isTrue(d.MirrorVolumeMounts) }) {
			addMounts(c, mounts)
		}
	}
}

// outputs returns the work of storing the step's artifacts and logs, or nil, and what the step's container must stage for it.
func (b *builder) outputs() (t *transfer, staged []wire.Staging, err error) {
	if len(b.Template.Outputs.Artifacts) == 0 && !b.ArchiveLogs {
		return nil, nil, nil
	}
	t = &transfer{Job: job.Job{Save: &job.Save{Containers: b.layout.mains()}}}
	for _, a := range b.Template.Outputs.Artifacts {
		var f job.File
		if a.Path, err = a.CleanPath(); err == nil {
			f.Artifact, err = b.place(a, a.FileName())
		}
		if err != nil {
			return nil, nil, fmt.Errorf("output artifact %s: %w", a.Name, err)
		}
		if spansMounts(b.lead(), a.Path) || !t.mirror(b.lead(), &f) {
			format, level := job.Packing(&a)
			staged = append(staged, wire.Staging{Name: a.Name, Path: a.Path, Format: format, Level: level, Optional: a.Optional})
		}
		t.Save.Outputs = append(t.Save.Outputs, f)
	}
	for _, name := range t.Save.Containers {
		log, err := b.log(name)
		if err != nil {
			return nil, nil, err
		}
		if log != nil {
			t.Save.Logs = append(t.Save.Logs, *log)
		}
	}
	return t, staged, b.addArtifactPlugins(t.Job)
}

// spansMounts reports whether a path has a mount below it, or may be a mounted file. Only its own container sees that whole.
func spansMounts(c *corev1.Container, file string) bool {
	return slices.ContainsFunc(c.VolumeMounts, func(m corev1.VolumeMount) bool {
		at := path.Clean(m.MountPath)
		return strings.HasPrefix(at, file+"/") || at == file && m.SubPath != ""
	})
}

// log returns where a container's log goes, or nil.
func (b *builder) log(container string) (*storage.Artifact, error) {
	if !b.ArchiveLogs {
		return nil, nil
	}
	log, err := b.place(storage.Artifact{Name: container + "-logs"}, container+".log")
	if err != nil {
		return nil, fmt.Errorf("archiveLogs: %w", err)
	}
	return &log, nil
}

// place notes an output in the layout as its node will record it, and returns it with a complete location.
func (b *builder) place(a storage.Artifact, fileName string) (_ storage.Artifact, err error) {
	record := a
	switch {
	case a.Git != nil, a.Raw != nil:
		return a, errors.New("git and raw artifacts cannot be outputs")
	case a.Given():
		a.Location, err = a.Within(b.Store)
	case !b.Store.HasStore():
		return a, storage.ErrNoRepository
	default:
		a.Location, err = b.Store.At(path.Join(b.Store.Key(), fileName))
	}
	// Later steps look for a bare key in the workflow's repository.
	if b.Template.ArchiveLocation.Complete() {
		record.Location = a.Location
	} else if !record.Complete() {
		record.Location = a.KeyOnly()
	}
	b.layout.Artifacts = append(b.layout.Artifacts, record)
	return a, err
}

// addLoader adds the init container that fetches the inputs. Only the artifact plugins start before it.
func (b *builder) addLoader(t *transfer) error {
	loader, err := b.ioContainer(initName, t, b.fileOwner())
	s := &b.pod.Spec
	s.InitContainers = slices.Insert(s.InitContainers, len(b.artifactPlugins), loader)
	return err
}

// addSaver adds the container that stores the outputs and delivers the report.
func (b *builder) addSaver(t *transfer, progress bool) error {
	context := b.restricted()
	if len(t.mounts) > 0 || len(t.Plugins()) > 0 {
		context = b.fileOwner()
	}
	saver, err := b.ioContainer(waitName, t, context)
	if err != nil {
		return err
	}
	b.makeReporter(&saver, progress)
	b.layout.Saves = true
	s := &b.pod.Spec
	if !b.layout.LateInstall {
		s.Containers = append(s.Containers, saver)
		return nil
	}
	// The kubelet starts containers in order, and waits for each one's hook.
	saver.Lifecycle = &corev1.Lifecycle{PostStart: &corev1.LifecycleHandler{Exec: &corev1.ExecAction{Command: []string{helperPath, wire.CommandInstall}}}}
	s.Containers = slices.Insert(s.Containers, 0, saver)
	return nil
}
