//go:build linux

package node

import (
	"errors"
	"io"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"

	"oarlock.dev/oarlock/deploy/local/internal/sandbox"
)

const (
	execPath = "/usr/local/bin/oarlock-exec"
	ioPath   = "/usr/local/bin/oarlock-io"
	// lastResort ends a container's PATH.
	lastResort = "/usr/local/libexec/oarlock"
)

var standardPath = []string{"/usr/local/sbin", "/usr/local/bin", "/usr/sbin", "/usr/bin", "/sbin", "/bin"}

// An image is what a container has besides this machine's files. One that runs in a pulled image gets only the mounts.
type image struct {
	// volume is the content of every image volume: the helpers.
	volume string
	path   string
	mounts []sandbox.Mount
	links  map[string]string
}

func newImage(dir, binDir string) (*image, error) {
	// The user's PATH comes first, so that a command means what it does in their shell.
	var path []string
	for _, entry := range slices.Concat(filepath.SplitList(os.Getenv("PATH")), standardPath) {
		if filepath.IsAbs(entry) && !slices.Contains(path, entry) {
			path = append(path, entry)
		}
	}
	i := &image{volume: dir, path: strings.Join(append(path, lastResort), ":"), links: pythonLinks()}

	if err := os.MkdirAll(filepath.Join(dir, filepath.Dir(execPath)), 0o755); err != nil {
		return nil, err
	}
	for _, helper := range []string{execPath, ioPath} {
		// A copy, which stays as it is when the helper is rebuilt.
		installed := filepath.Join(dir, helper)
		if err := copyProgram(installed, filepath.Join(binDir, filepath.Base(helper))); errors.Is(err, fs.ErrNotExist) {
			continue // A step that needs it fails, naming it.
		} else if err != nil {
			return nil, err
		}
		i.mounts = append(i.mounts, sandbox.Mount{Source: installed, Target: helper, ReadOnly: true})
	}
	return i, nil
}

// pythonLinks lets the name python run Python 3, as it does in most images.
func pythonLinks() map[string]string {
	// The one on the PATH may lie in a home folder, which a container of another user cannot enter.
	links := map[string]string{lastResort + "/python": "/usr/bin/python3"}
	if _, err := exec.LookPath("python"); err != nil {
		if python3, err := exec.LookPath("python3"); err == nil {
			links["/usr/local/bin/python"] = python3
		}
	}
	return links
}

func copyProgram(to, from string) error {
	source, err := os.Open(from)
	if err != nil {
		return err
	}
	defer source.Close()
	file, err := os.OpenFile(to, os.O_CREATE|os.O_WRONLY, 0o755)
	if err != nil {
		return err
	}
	_, err = io.Copy(file, source)
	return errors.Join(err, file.Close())
}
