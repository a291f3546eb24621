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

// mirror lets the helper reach a file of container c through the volume that it lies on. It adds the helper's mount to
// t, and notes in f where the file then is. It returns false if the file lies on no volume that the helper can mount.
func (t *transfer) mirror(c *corev1.Container, f *job.File) bool {
	var on *corev1.VolumeMount
	for i, m := range c.VolumeMounts {
		inside := strings.HasPrefix(f.Path+"/", strings.TrimSuffix(path.Clean(m.MountPath), "/")+"/")
		if inside && (on == nil || len(m.MountPath) > len(on.MountPath)) {
			on = &c.VolumeMounts[i]
		}
	}
	// The helper lacks the variables that a subPathExpr needs, and Oarlock's own volumes hold nothing for it.
	if on == nil || on.SubPathExpr != "" || on.Name == inputsVolume || on.Name == scriptVolume {
		return false
	}
	// Each volume gets a folder of its own, as one mount inside another would need a mount point in it.
	f.Volume = path.Join(mirrorDir, digest(on.MountPath))
	f.Within = cmp.Or(strings.Trim(strings.TrimPrefix(f.Path, path.Clean(on.MountPath)), "/"), ".")
	t.mounts = withMounts(t.mounts, corev1.VolumeMount{Name: on.Name, MountPath: f.Volume, SubPath: on.SubPath})
	return true
}

// transfers works out how a step's artifacts and logs get into its pod and out of it.
type transfers struct {
	pod      *draft
	template *spec.Template
	// store and archiveLogs are those of the Request.
	store       *storage.Location
	archiveLogs bool
}

// secrets returns the keys of Secrets that the store and the artifacts use.
func (ts transfers) secrets() (secrets []*storage.Selector) {
	if ts.store != nil {
		secrets = ts.store.Secrets()
	}
	for _, a := range slices.Concat(ts.template.Inputs.Artifacts, ts.template.Outputs.Artifacts) {
		secrets = append(secrets, a.Secrets()...)
	}
	return secrets
}

// inputs mounts the input artifacts in the step's container, and returns the work of fetching them, or nil.
func (ts transfers) inputs() (*transfer, error) {
	t := &transfer{Job: job.Job{Prepare: &job.Prepare{}}}
	lead := ts.pod.lead()
	var mounts []corev1.VolumeMount
	for _, a := range ts.template.Inputs.Artifacts {
		if !a.Given() {
			continue
		}
		f := job.File{Artifact: a}
		var errPath, errLocation error
		f.Path, errPath = a.CleanPath()
		f.Location, errLocation = a.Within(ts.store)
		if err := cmp.Or(errPath, errLocation); err != nil {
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
		addEmptyDir(&ts.pod.Spec, inputsVolume)
		lead.VolumeMounts = append(lead.VolumeMounts, mounts...)
		ts.mirrorInputs(mounts)
		t.mounts = append(t.mounts, corev1.VolumeMount{Name: inputsVolume, MountPath: inputsDir})
	}
	return t, nil
}

// mirrorInputs shows the inputs to the init containers and sidecars that mirror the step's mounts.
func (ts transfers) mirrorInputs(mounts []corev1.VolumeMount) {
	declared := slices.Concat(ts.template.InitContainers, ts.template.Sidecars)
	for c := range allContainers(&ts.pod.Spec) {
		if slices.ContainsFunc(declared, func(d spec.UserContainer) bool { return d.Name == c.Name && isTrue(d.MirrorVolumeMounts) }) {
			addMounts(c, mounts...)
		}
	}
}

// outputs returns the work of storing the step's artifacts and logs, or nil. If the helper cannot reach an artifact
// through a volume, oarlock-exec must stage it: pack it into the shared folder. outputs adds that to collect.
func (ts transfers) outputs(collect *wire.Collection) (t *transfer, err error) {
	if len(ts.template.Outputs.Artifacts) == 0 && !ts.archiveLogs {
		return nil, nil
	}
	t = &transfer{Job: job.Job{Save: &job.Save{Containers: ts.pod.mains()}}}
	lead := ts.pod.lead()
	for _, a := range ts.template.Outputs.Artifacts {
		var f job.File
		if a.Path, err = a.CleanPath(); err == nil {
			f.Artifact, err = ts.locate(a, a.FileName())
		}
		if err != nil {
			return nil, fmt.Errorf("output artifact %s: %w", a.Name, err)
		}
		if spansMounts(lead, a.Path) || !t.mirror(lead, &f) {
			format, level := job.Packing(&a)
			staging := wire.Staging{Name: a.Name, Path: a.Path, Format: format, Level: level, Optional: a.Optional}
			collect.Stage = append(collect.Stage, staging)
			// The other containers of a set may still be writing to a volume.
			if onVolume(lead, a.Path) || spansMounts(lead, a.Path) {
				collect.After = ts.pod.otherMembers(lead.Name)
			}
		}
		t.Save.Outputs = append(t.Save.Outputs, f)
	}
	for _, name := range t.Save.Containers {
		log, err := ts.log(name)
		if err != nil {
			return nil, err
		}
		if log != nil {
			t.Save.Logs = append(t.Save.Logs, *log)
		}
	}
	return t, nil
}

// spansMounts reports whether a path has a mount below it, or may be a mounted file. Only its own container sees all of
// such a path.
func spansMounts(c *corev1.Container, file string) bool {
	return slices.ContainsFunc(c.VolumeMounts, func(m corev1.VolumeMount) bool {
		at := path.Clean(m.MountPath)
		return strings.HasPrefix(at, file+"/") || at == file && m.SubPath != ""
	})
}

// log returns the artifact as which a container's log is stored, or nil if logs are not archived.
func (ts transfers) log(container string) (*storage.Artifact, error) {
	if !ts.archiveLogs {
		return nil, nil
	}
	log, err := ts.locate(storage.Artifact{Name: container + "-logs"}, container+".log")
	if err != nil {
		return nil, fmt.Errorf("archiveLogs: %w", err)
	}
	return &log, nil
}

// locate returns an output with a complete location. It also notes the output in the layout, in the form in which the
// node will record it.
func (ts transfers) locate(a storage.Artifact, fileName string) (_ storage.Artifact, err error) {
	record := a
	switch {
	case a.Git != nil, a.Raw != nil:
		return a, errors.New("git and raw artifacts cannot be outputs")
	case a.Given():
		a.Location, err = a.Within(ts.store)
	case !ts.store.HasStore():
		return a, storage.ErrNoRepository
	default:
		a.Location, err = ts.store.At(path.Join(ts.store.Key(), fileName))
	}
	// Later steps look for a bare key in the workflow's repository, so an output that lies elsewhere is recorded in
	// full.
	if ts.template.ArchiveLocation.Complete() {
		record.Location = a.Location
	} else if !record.Complete() {
		record.Location = a.KeyOnly()
	}
	ts.pod.Artifacts = append(ts.pod.Artifacts, record)
	return a, err
}
