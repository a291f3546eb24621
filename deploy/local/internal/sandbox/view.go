//go:build linux

package sandbox

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"log/slog"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"
)

// privateDirs are a container's own: they show nothing of the host's.
var privateDirs = []string{"/boot", "/dev", "/lost+found", "/media", "/mnt", "/proc", "/run", "/sys", "/tmp"}

// maxSplitDepth is how far down a view goes to get around mount points. Deeper ones, such as the hundreds
// that a container runtime keeps, are not shown.
const maxSplitDepth = 3

// A view is the plan by which the host's files are shown in a container.
//
// An overlay does not cross mount points, and an ordinary user may not make one that would hide any. So a folder with
// a mount point beneath it, as / always has, is split: each of its entries is shown in a way of its own.
type view struct {
	rootless bool
	dirs     []string          // made empty, parents first
	links    map[string]string // copied
	files    []string          // bound read-only
	overlays []string
}

// planView plans the view, and tries it out in the folder root. A folder that cannot be overlaid stays empty.
func planView(root string, mountPoints []string, rootless bool) (*view, error) {
	v := &view{rootless: rootless, links: map[string]string{}}
	v.split("/", mountPoints, 1)
	return v, onOwnThread(func() error {
		if err := enterNewRoot(root, 0); err != nil {
			return err
		}
		var essential error
		v.overlays = slices.DeleteFunc(v.overlays, func(dir string) bool {
			err := errors.Join(os.MkdirAll("."+dir, 0o755), v.overlay(dir))
			if err != nil {
				slog.Warn("A folder is empty in containers", "error", err)
				if dir == "/usr" {
					essential = err
				}
			}
			return err != nil
		})
		return essential
	})
}

func (v *view) split(dir string, mountPoints []string, depth int) {
	entries, _ := os.ReadDir(dir) // What this user cannot list, a container could not either.
	for _, entry := range entries {
		path := filepath.Join(dir, entry.Name())
		switch {
		case slices.Contains(privateDirs, path):
		case entry.Type() == fs.ModeSymlink:
			if target, err := os.Readlink(path); err == nil {
				v.links[path] = target
			}
		case entry.Type().IsRegular() && depth > 1: // Files in / are swap space and the like.
			v.files = append(v.files, path)
		case entry.IsDir():
			v.dirs = append(v.dirs, path)
			hasMounts := slices.ContainsFunc(mountPoints, func(point string) bool { return strings.HasPrefix(point, path+"/") })
			if hasMounts && depth < maxSplitDepth {
				v.split(path, mountPoints, depth+1)
			} else if hasEntries(path) {
				v.overlays = append(v.overlays, path)
			}
		}
	}
}

func hasEntries(path string) bool {
	dir, err := os.Open(path)
	if err != nil {
		return false
	}
	defer dir.Close()
	_, err = dir.Readdirnames(1)
	return err == nil
}

var (
	unescapeMountinfo = strings.NewReplacer(`\040`, " ", `\011`, "\t", `\012`, "\n", `\134`, `\`)
	escapeOption      = strings.NewReplacer(`\`, `\\`, ",", `\,`, ":", `\:`)
)

func readMountPoints() ([]string, error) {
	table, err := os.ReadFile("/proc/self/mountinfo")
	var points []string
	for line := range strings.Lines(string(table)) {
		points = append(points, unescapeMountinfo.Replace(strings.Split(line, " ")[4]))
	}
	return points, err
}

// enterNewRoot gives the calling thread a mount namespace, and any others named, and leaves it in an empty tmpfs at root.
func enterNewRoot(root string, namespaces int) error {
	if err := unix.Unshare(unix.CLONE_FS | unix.CLONE_NEWNS | namespaces); err != nil {
		return fmt.Errorf("make a mount namespace: %w", err)
	}
	return cmp.Or(mountTmpfs(root), unix.Chdir(root))
}

// overlay shows a host's folder at the same place under the thread's working folder. What was already there becomes
// the upper layer, so it stays in sight. The work folder is put where /proc will hide it.
func (v *view) overlay(dir string) error {
	work := "proc/" + strconv.Itoa(slices.Index(v.dirs, dir))
	if err := os.MkdirAll(work, 0o700); err != nil {
		return err
	}
	if err := v.mountOverlay("."+dir, dir, "."+dir, work); err != nil {
		return fmt.Errorf("mount an overlay of %s: %w", dir, err)
	}
	return nil
}

func (v *view) mountOverlay(at, lower, upper, work string) error {
	options := fmt.Sprintf("lowerdir=%s,upperdir=%s,workdir=%s", escapeOption.Replace(lower), escapeOption.Replace(upper), work)
	if v.rootless {
		options += ",userxattr"
	}
	return unix.Mount("overlay", at, "overlay", 0, options)
}

// resolve follows the links that a container shares with the host, such as /var/run, in a path that need not exist.
func resolve(path string) string {
	resolved := "/"
	for name := range strings.SplitSeq(filepath.Join("/", path), "/") {
		resolved = filepath.Join(resolved, name)
		if isPrivate(resolved) {
			continue
		}
		if target, err := filepath.EvalSymlinks(resolved); err == nil {
			resolved = target
		}
	}
	return resolved
}

func isPrivate(path string) bool {
	top, _, _ := strings.Cut(path[1:], "/")
	return slices.Contains(privateDirs, "/"+top)
}
