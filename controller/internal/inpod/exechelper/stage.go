//go:build linux

package exechelper

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"

	"oarlock.dev/oarlock/controller/internal/inpod/wire"
	"oarlock.dev/oarlock/internal/tarball"
)

// stage packs the output artifacts for oarlock-io. It goes on after an error, and reports the first.
func (c *container) stage(report *wire.Report) {
	for _, s := range c.task.Collect.Stage {
		_, err := os.Stat(s.Path)
		if s.Optional && errors.Is(err, fs.ErrNotExist) {
			continue
		}
		if err == nil {
			err = stageOne(s, filepath.Join(c.sharedDir, wire.StagedPath(s.Name)))
		}
		if err != nil && report.Error == "" {
			report.Error = fmt.Sprintf("output artifact %s: %v", s.Name, err)
		}
	}
}

// stageOne packs one artifact. The archive gets its name only once it is complete.
func stageOne(s wire.Staging, target string) error {
	source, err := filepath.Abs(s.Path)
	if err := errors.Join(err, os.MkdirAll(filepath.Dir(target), 0o777)); err != nil {
		return err
	}
	f, err := createFile(target + ".partial")
	if err != nil {
		return err
	}
	defer os.Remove(f.Name())
	top, _ := filepath.Rel("/", source) // It is absolute.
	err = tarball.Write(f, os.DirFS("/"), top, filepath.Base(top), tarball.Format(s.Format), s.Level)
	if err := errors.Join(err, f.Close()); err != nil {
		return err
	}
	return os.Rename(f.Name(), target)
}
