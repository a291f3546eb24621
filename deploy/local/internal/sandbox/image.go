//go:build linux

package sandbox

import (
	"cmp"
	"fmt"
	"io/fs"
	"os"
	"path"
	"slices"
	"strings"

	"golang.org/x/sys/unix"
)

// maxLinks is as many as Linux follows in one path.
const maxLinks = 40

// buildImageRoot is buildRoot for a container that has an image. The thread stands in the empty folder at.
func (v *view) buildImageRoot(at string, spec *ContainerSpec) error {
	if err := cmp.Or(os.Mkdir("upper", 0o755), os.Mkdir("work", 0o700),
		v.mountOverlay(at, spec.Image, "upper", "work"), unix.Chdir(at)); err != nil {
		return fmt.Errorf("mount an overlay of the image: %w", err)
	}
	root, err := os.OpenRoot(".")
	if err != nil {
		return err
	}
	defer root.Close()
	b := rootBuilder{Root: root}

	var errs []error
	for _, dir := range []string{"/proc", "/dev/pts", "/etc", "/tmp", spec.Dir} {
		errs = append(errs, b.MkdirAll("."+b.follow(dir), 0o755))
	}
	errs = append(errs, b.Chmod("."+b.follow("/tmp"), 0o777|fs.ModeSticky))
	for name, text := range spec.Files {
		errs = append(errs, b.RemoveAll("."+name), b.WriteFile("."+name, text, 0o644))
	}
	for name, target := range systemLinks {
		errs = append(errs, b.RemoveAll("."+name), b.Symlink(target, "."+name))
	}
	mounts := slices.Concat(systemMounts, spec.Mounts)
	for i := range mounts {
		mounts[i].Target = b.follow(mounts[i].Target)
		errs = append(errs, b.makeMountPoint(mounts[i]))
	}
	if err := cmp.Or(errs...); err != nil {
		return err
	}
	return b.finish(outerFirst(mounts), spec.ReadOnlyRoot)
}

// follow resolves the links in a path that need not exist, as the container would.
func (b rootBuilder) follow(name string) string {
	resolved, rest := "/", strings.Split(name, "/")
	for links := 0; len(rest) > 0; {
		next := path.Join(resolved, rest[0])
		rest = rest[1:]
		target, err := b.Readlink("." + next)
		if err != nil || links == maxLinks {
			resolved = next
			continue
		}
		links, rest = links+1, append(strings.Split(target, "/"), rest...)
		if path.IsAbs(target) {
			resolved = "/"
		}
	}
	return resolved
}
