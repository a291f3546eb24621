package main

import (
	"bytes"
	"errors"
	"io"
	"os"
	"path/filepath"

	"oarlock.dev/oarlock/controller/manifest"
)

// fixer is a fileReader that first rewrites the file's old forms.
type fixer struct {
	next fileReader
	// What comes from stdin is copied to stdout, whether or not it was changed, so that lint can be used as a filter.
	stdin  io.Reader
	stdout io.Writer
	// log is told of each change once it is made.
	log func(change string)
}

func (f *fixer) read(name string, r io.Reader) ([]manifest.Document, manifest.Problems) {
	fixed, problems := manifest.Fix(name, r)
	var err error
	switch {
	case r == f.stdin:
		// Fix stops reading a file that is too large.
		_, err = io.Copy(f.stdout, io.MultiReader(bytes.NewReader(fixed.Content), r))
	case len(fixed.Changes) > 0:
		err = replaceFile(name, fixed.Content)
	}
	if err != nil {
		return nil, manifest.Problems{{File: name, Line: 1, Column: 1, Cause: "the file was not fixed: " + err.Error()}}
	}
	for _, change := range fixed.Changes {
		f.log(change)
	}
	docs, unread := f.next(name, io.MultiReader(bytes.NewReader(fixed.Content), r))
	return docs, append(problems, unread...)
}

// replaceFile gives a file new content in one step, so that a crash leaves the old content or the new.
// It follows symbolic links, and keeps the file's mode and owner.
func replaceFile(path string, content []byte) error {
	path, err := filepath.EvalSymlinks(path)
	if err != nil {
		return err
	}
	info, err := os.Stat(path)
	switch {
	case err != nil:
		return err
	case !info.Mode().IsRegular():
		return errors.New("it is not a regular file; give it as - to have the result printed")
	case info.Mode().Perm()&0o200 == 0:
		return errors.New("it is read-only")
	}
	draft, err := os.CreateTemp(filepath.Dir(path), ".oarlock-fix-")
	if err != nil {
		return err
	}
	defer os.Remove(draft.Name())
	_, err = draft.Write(content)
	keepOwner(draft, info)
	if err := errors.Join(err, draft.Chmod(info.Mode()), draft.Sync(), draft.Close()); err != nil {
		return err
	}
	return os.Rename(draft.Name(), path)
}
