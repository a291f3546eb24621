//go:build linux

package node

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
)

// A volume is a file or folder of the node's, to be bound into containers.
type volume struct {
	path     string
	readOnly bool
}

// inMemory names a file that lasts as long as the run, and never reaches the disk.
func (r *run) inMemory(names ...string) string {
	return r.node.scratch("pods", string(r.pod.UID), filepath.Join(names...))
}

func (r *run) onDisk(names ...string) string {
	return filepath.Join(r.node.podDir(r.pod.UID), filepath.Join(names...))
}

// makeVolumes makes the volumes that some container mounts. As on a kubelet, the others may be anything.
func (r *run) makeVolumes(ctx context.Context) error {
	if err := os.MkdirAll(r.onDisk(), 0o700); err != nil {
		return err
	}
	mounted := map[string]bool{}
	for _, c := range slices.Concat(r.pod.Spec.InitContainers, r.pod.Spec.Containers) {
		for _, mount := range c.VolumeMounts {
			mounted[mount.Name] = true
		}
	}
	objects := r.newReader()
	for _, spec := range r.pod.Spec.Volumes {
		if !mounted[spec.Name] {
			continue
		}
		made, err := r.makeVolume(ctx, objects, spec)
		if source := spec.PersistentVolumeClaim; source != nil && apierrors.IsNotFound(err) {
			// Only a pod that was not scheduled, or whose claim has gone since, gets here.
			return fmt.Errorf("%s: unmounted volumes=[%s], unattached volumes=[], failed to process volumes=[%[2]s]: "+
				"error processing PVC %s/%s: failed to fetch PVC from API server: persistentvolumeclaims %[4]q not found",
				"Unable to attach or mount volumes", spec.Name, r.pod.Namespace, source.ClaimName)
		} else if err != nil {
			return fmt.Errorf("MountVolume.SetUp failed for volume %q : %w", spec.Name, err)
		}
		r.mu.Lock()
		r.volumes[spec.Name] = made
		r.mu.Unlock()
	}
	return nil
}

func (r *run) makeVolume(ctx context.Context, objects *reader, spec corev1.Volume) (volume, error) {
	if own, replaced := r.node.replacement(r.pod, spec.Name); replaced {
		return volume{path: own.Source, readOnly: own.ReadOnly}, nil
	}
	if isStub(r.pod) {
		if path, err := r.stubVolume(ctx, spec); err != nil {
			return volume{}, err
		} else if path != "" {
			return volume{path: path}, makeSharedDir(path)
		}
	}
	if projection := asProjection(spec.VolumeSource); projection != nil {
		path := r.inMemory("volumes", spec.Name)
		return volume{path: path, readOnly: true}, r.project(ctx, objects, projection, path)
	}
	switch {
	case spec.EmptyDir != nil && spec.EmptyDir.Medium == corev1.StorageMediumMemory:
		path := r.inMemory("volumes", spec.Name)
		return volume{path: path}, makeSharedDir(path)
	case spec.EmptyDir != nil, spec.Ephemeral != nil:
		path := r.onDisk("volumes", spec.Name)
		return volume{path: path}, makeSharedDir(path)
	case spec.HostPath != nil:
		return volume{path: spec.HostPath.Path}, prepareHostPath(spec.HostPath.Path, *spec.HostPath.Type)
	case spec.Image != nil:
		return volume{path: r.node.image.volume, readOnly: true}, nil
	case spec.PersistentVolumeClaim != nil:
		claim, err := r.node.claims.PersistentVolumeClaims(r.pod.Namespace).Get(spec.PersistentVolumeClaim.ClaimName)
		if err != nil {
			return volume{}, err
		}
		path := r.node.claimDir(claim.UID)
		return volume{path: path, readOnly: spec.PersistentVolumeClaim.ReadOnly}, makeSharedDir(path)
	}
	return volume{}, errors.New("the local node does not support this kind of volume")
}

var hostPathKinds = map[corev1.HostPathType]struct {
	mode fs.FileMode
	name string
}{
	corev1.HostPathDirectory:         {fs.ModeDir, "directory"},
	corev1.HostPathDirectoryOrCreate: {fs.ModeDir, "directory"},
	corev1.HostPathFile:              {0, "file"},
	corev1.HostPathFileOrCreate:      {0, "file"},
	corev1.HostPathSocket:            {fs.ModeSocket, "socket file"},
	corev1.HostPathCharDev:           {fs.ModeDevice | fs.ModeCharDevice, "character device"},
	corev1.HostPathBlockDev:          {fs.ModeDevice, "block device"},
}

func prepareHostPath(path string, kind corev1.HostPathType) error {
	if !filepath.IsAbs(path) {
		return fmt.Errorf("hostPath %s is not absolute", path)
	}
	if _, err := os.Stat(path); errors.Is(err, fs.ErrNotExist) {
		if err := createHostPath(path, kind); err != nil {
			return err
		}
	}
	want, checked := hostPathKinds[kind]
	if info, err := os.Stat(path); checked && (err != nil || info.Mode().Type() != want.mode) {
		return fmt.Errorf("hostPath type check failed: %s is not a %s", path, want.name)
	}
	return nil
}

func createHostPath(path string, kind corev1.HostPathType) error {
	switch kind {
	case corev1.HostPathUnset, corev1.HostPathDirectoryOrCreate:
		return os.MkdirAll(path, 0o755)
	case corev1.HostPathFileOrCreate:
		file, err := os.OpenFile(path, os.O_CREATE, 0o644) // Not truncated: another pod may have got there first.
		if err != nil {
			return err
		}
		return file.Close()
	}
	return nil
}

// makeSharedDir makes a folder in which any user may write.
func makeSharedDir(path string) error {
	return cmp.Or(os.MkdirAll(path, 0o755), os.Chmod(path, 0o777))
}

// writeFile writes a file with exactly that mode, and makes its folder.
func writeFile(path string, data []byte, mode fs.FileMode) error {
	return cmp.Or(os.MkdirAll(filepath.Dir(path), 0o755), os.WriteFile(path, data, mode), os.Chmod(path, mode))
}
