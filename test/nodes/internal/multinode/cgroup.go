//go:build linux

package multinode

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
)

// cpuShares puts the cluster ahead of the machine's other work, so that on a busy machine leases are lost
// to the faults and not to starvation. The usual weight is 1024.
const cpuShares = "8192"

// hierarchies returns the root of the unified cgroup hierarchy, or of each that cgroup v1 has.
func hierarchies() (roots []string) {
	for _, pattern := range []string{"/sys/fs/cgroup/cgroup.procs", "/sys/fs/cgroup/*/cgroup.procs"} {
		files, _ := filepath.Glob(pattern) // It fails only for a bad pattern.
		for _, file := range files {
			roots = append(roots, filepath.Dir(file))
		}
		if len(roots) > 0 {
			break
		}
	}
	return roots
}

// makeCgroup makes the cgroup below which a kubelet puts its pods. Kubelets that shared one would kill each other's.
func makeCgroup(name string) error {
	for _, root := range hierarchies() {
		if err := os.MkdirAll(filepath.Join(root, name), 0o755); err != nil {
			return err
		}
		_ = os.WriteFile(filepath.Join(root, name, "cpu.shares"), []byte(cpuShares), 0) // Only one hierarchy of cgroup v1 has it.
	}
	return nil
}

// favour moves this process to a cgroup of that weight. It does nothing under cgroup v2, where the run is then only slower.
func favour(name string) {
	folder := filepath.Join("/sys/fs/cgroup/cpu", name)
	if os.Mkdir(folder, 0o755) == nil && os.WriteFile(filepath.Join(folder, "cpu.shares"), []byte(cpuShares), 0) == nil {
		_ = os.WriteFile(filepath.Join(folder, "cgroup.procs"), []byte("0"), 0)
	}
}

// removeCgroups removes the cgroups whose names begin with a prefix, and all below them. They must have no processes.
func removeCgroups(prefix string) (err error) {
	for _, root := range hierarchies() {
		var folders []string
		tops, _ := filepath.Glob(filepath.Join(root, prefix+".*"))
		for _, top := range tops {
			err = errors.Join(err, filepath.WalkDir(top, func(path string, entry fs.DirEntry, err error) error {
				if err == nil && entry.IsDir() {
					folders = append(folders, path)
				}
				return err
			}))
		}
		for _, folder := range slices.Backward(folders) {
			err = errors.Join(err, os.Remove(folder))
		}
	}
	return err
}
