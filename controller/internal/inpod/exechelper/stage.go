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

// stageOne gives the archive its name only once it is whole.
func stageOne(s wire.Staging, target string) error {
	source, err := filepath.Abs(s.Path)
	if err := errors.Join(err, os.MkdirAll(filepath.Dir(target), 0o777)); err != nil {
		return err
	}
	f, err := os.OpenFile(target+".partial", os.O_WRONLY|os.O_CREATE|os.O_TRUNC, 0o644)
	if err != nil {
		return err
	}
	defer os.Remove(f.Name())
	top, _ := filepath.Rel("/", source) // It is absolute.
	if err := errors.Join(tarball.Write(f, os.DirFS("/"), top, filepath.Base(top), tarball.Format(s.Format), s.Level), f.Close()); err != nil {
		return err
	}
	return os.Rename(f.Name(), target)
}
