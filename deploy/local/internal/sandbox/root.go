//go:build linux

package sandbox

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"golang.org/x/sys/unix"
)

// A Mount shows a host's file or folder in a container. Unless it is read-only, writes do reach the host.
type Mount struct {
	Source, Target string
	ReadOnly       bool
}

var (
	// An ordinary user's overlay cannot copy up another user's folder, so those that steps often write to are made in advance.
	usualDirs  = []string{"/dev", "/media", "/mnt", "/proc", "/root", "/run", "/usr/src", "/var/cache", "/var/lib", "/var/log"}
	stickyDirs = []string{"/tmp", "/var/tmp"}

	systemMounts = []Mount{
		{Source: "/sys", Target: "/sys", ReadOnly: true},
		{Source: "/dev/full", Target: "/dev/full"},
		{Source: "/dev/null", Target: "/dev/null"},
		{Source: "/dev/random", Target: "/dev/random"},
		{Source: "/dev/tty", Target: "/dev/tty"},
		{Source: "/dev/urandom", Target: "/dev/urandom"},
		{Source: "/dev/zero", Target: "/dev/zero"},
	}
	systemLinks = map[string]string{
		"/dev/fd":     "/proc/self/fd",
		"/dev/stdin":  "/proc/self/fd/0",
		"/dev/stdout": "/proc/self/fd/1",
		"/dev/stderr": "/proc/self/fd/2",
		"/dev/ptmx":   "pts/ptmx",
	}
)

// A rootBuilder fills the empty root in which its thread stands. No link can lead it out of there.
type rootBuilder struct {
	*os.Root
	made map[string]bool
}

// buildRoot makes a container's files in the calling thread's working folder.
func (v *view) buildRoot(spec *ContainerSpec) error {
	root, err := os.OpenRoot(".")
	if err != nil {
		return err
	}
	defer root.Close()
	b := rootBuilder{Root: root, made: map[string]bool{"/": true}}

	mounts := v.mounts(spec)
	if err := b.fillUpperLayer(v, spec, mounts); err != nil {
		return err
	}
	for _, dir := range v.overlays {
		if err := v.overlay(dir); err != nil {
			return err
		}
	}
	if err := b.finish(mounts, spec.ReadOnlyRoot); err != nil {
		return err
	}
	// Once more, since a mount may have covered it. If it cannot be made, the command says so as it starts.
	_ = b.MkdirAll("."+resolve(spec.Dir), 0o755)
	return nil
}

// finish adds the mounts to a root whose files are complete.
func (b rootBuilder) finish(mounts []Mount, readOnly bool) error {
	if readOnly {
		if err := makeReadOnly("."); err != nil {
			return err
		}
	}
	if err := unix.Mount("devpts", "dev/pts", "devpts", unix.MS_NOSUID|unix.MS_NOEXEC, "ptmxmode=0666"); err != nil {
		return fmt.Errorf("mount /dev/pts: %w", err)
	}
	for _, mount := range mounts {
		if err := b.bind(mount); err != nil {
			return fmt.Errorf("mount %s: %w", mount.Target, err)
		}
	}
	return nil
}

// mounts returns all that is bound into a container, with its targets resolved, and outer ones first.
func (v *view) mounts(spec *ContainerSpec) []Mount {
	mounts := slices.Clone(systemMounts)
	for _, file := range v.files {
		if _, replaced := spec.Files[file]; !replaced {
			mounts = append(mounts, Mount{Source: file, Target: file, ReadOnly: true})
		}
	}
	for _, mount := range spec.Mounts {
		mount.Target = resolve(mount.Target)
		mounts = append(mounts, mount)
	}
	return outerFirst(mounts)
}

func outerFirst(mounts []Mount) []Mount {
	slices.SortStableFunc(mounts, func(a, b Mount) int {
		return cmp.Compare(strings.Count(a.Target, "/"), strings.Count(b.Target, "/"))
	})
	return mounts
}

// fillUpperLayer makes everything that the container has and the host has not, ahead of the overlays.
func (b rootBuilder) fillUpperLayer(v *view, spec *ContainerSpec, mounts []Mount) error {
	var errs []error
	for _, dir := range v.dirs {
		errs = append(errs, b.makeDir(dir))
	}
	for _, dir := range slices.Concat(usualDirs, []string{"/dev/pts", spec.Dir}) {
		errs = append(errs, b.makeDir(resolve(dir)))
	}
	for _, dir := range stickyDirs {
		dir = resolve(dir)
		errs = append(errs, b.makeDir(dir), b.Chmod("."+dir, 0o777|fs.ModeSticky))
	}
	for path, text := range spec.Files {
		errs = append(errs, b.makeDir(filepath.Dir(path)), b.WriteFile("."+path, text, 0o644))
	}
	links := maps.Clone(v.links)
	maps.Copy(links, systemLinks)
	maps.Copy(links, spec.Links)
	for path, target := range links {
		if _, replaced := spec.Files[path]; !replaced {
			errs = append(errs, b.makeDir(filepath.Dir(path)), b.Symlink(target, "."+path))
		}
	}
	for _, mount := range mounts {
		errs = append(errs, b.makeDir(filepath.Dir(mount.Target)), b.makeMountPoint(mount))
	}
	return cmp.Or(errs...)
}

// makeDir makes a folder and its parents. Each hides the mode of the host's, and so is given it.
func (b rootBuilder) makeDir(path string) error {
	if b.made[path] {
		return nil
	}
	b.made[path] = true
	if err := cmp.Or(b.makeDir(filepath.Dir(path)), b.Mkdir("."+path, 0o755)); err != nil && !errors.Is(err, fs.ErrExist) {
		return err
	}
	if isPrivate(path) {
		return nil
	}
	if host, err := os.Stat(path); err == nil && host.IsDir() && host.Mode().Perm() != 0o755 {
		return b.Chmod("."+path, host.Mode())
	}
	return nil
}

func (b rootBuilder) makeMountPoint(mount Mount) error {
	if _, err := b.Stat("." + mount.Target); err == nil {
		return nil
	}
	source, err := os.Stat(mount.Source)
	switch {
	case err != nil:
		return err
	case source.IsDir():
		return b.MkdirAll("."+mount.Target, 0o755)
	default:
		return cmp.Or(b.MkdirAll("."+filepath.Dir(mount.Target), 0o755), b.WriteFile("."+mount.Target, nil, 0o644))
	}
}

func (b rootBuilder) bind(mount Mount) error {
	// Once more, since an outer mount may have covered it.
	if err := b.makeMountPoint(mount); err != nil {
		return err
	}
	if err := unix.Mount(mount.Source, "."+mount.Target, "", unix.MS_BIND|unix.MS_REC, ""); err != nil || !mount.ReadOnly {
		return err
	}
	return makeReadOnly("." + mount.Target)
}

// busyTries bounds makeReadOnly's wait, of a millisecond a try.
const busyTries = 5000

// makeReadOnly waits for writers. A process forked for another container holds a copy of any
// descriptor that was open for writing here, until it executes its program.
func makeReadOnly(path string) (err error) {
	for range busyTries {
		err = unix.MountSetattr(unix.AT_FDCWD, path, unix.AT_RECURSIVE, &unix.MountAttr{Attr_set: unix.MOUNT_ATTR_RDONLY})
		if !errors.Is(err, unix.EBUSY) {
			break
		}
		time.Sleep(time.Millisecond)
	}
	return os.NewSyscallError("mount_setattr", err)
}
