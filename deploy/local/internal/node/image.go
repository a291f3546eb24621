//go:build linux

package node

import (
	"errors"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"

	"oarlock.dev/oarlock/deploy/local/internal/sandbox"
)

const helperPath = "/usr/local/bin/oarlock-exec"

var standardPath = []string{"/usr/local/sbin", "/usr/local/bin", "/usr/sbin", "/usr/bin", "/sbin", "/bin"}

// An image is what every container has besides this machine's files, whichever image it names.
type image struct {
	// volume is the content of every image volume: the helper, at helperPath.
	volume string
	path   string
	mounts []sandbox.Mount
	links  map[string]string
}

func newImage(dir, helper string) (*image, error) {
	// The user's PATH comes first, so that a command means what it does in their shell.
	var path []string
	for _, entry := range slices.Concat(filepath.SplitList(os.Getenv("PATH")), standardPath) {
		if filepath.IsAbs(entry) && !slices.Contains(path, entry) {
			path = append(path, entry)
		}
	}
	i := &image{volume: dir, path: strings.Join(path, ":")}
	if _, err := exec.LookPath("python"); err != nil {
		if python3, err := exec.LookPath("python3"); err == nil {
			i.links = map[string]string{"/usr/local/bin/python": python3}
		}
	}

	// A copy, which stays as it is when the helper is rebuilt.
	installed := filepath.Join(dir, helperPath)
	if err := os.MkdirAll(filepath.Dir(installed), 0o755); err != nil {
		return nil, err
	}
	program, err := os.ReadFile(helper)
	if errors.Is(err, fs.ErrNotExist) {
		return i, nil // A step that needs it fails, naming it.
	} else if err != nil {
		return nil, err
	}
	i.mounts = []sandbox.Mount{{Source: installed, Target: helperPath, ReadOnly: true}}
	return i, os.WriteFile(installed, program, 0o755)
}
