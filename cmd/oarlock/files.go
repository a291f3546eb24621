package main

import (
	"errors"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"oarlock.dev/oarlock/controller/manifest"
)

// fileReader reads the documents of one file, as manifest.Read does.
type fileReader func(name string, r io.Reader) ([]manifest.Document, manifest.Problems)

// inputFiles gathers the documents that the command line names.
type inputFiles struct {
	reader   fileReader
	stdin    io.Reader
	docs     []manifest.Document
	problems manifest.Problems
	read     map[string]bool
}

// readFiles reads each file, folder or "-" once. A path that cannot be read is recorded as a problem.
func readFiles(reader fileReader, stdin io.Reader, paths ...string) *inputFiles {
	in := &inputFiles{reader: reader, stdin: stdin, problems: manifest.Problems{}, read: map[string]bool{}}
	for _, path := range paths {
		in.add(path)
	}
	return in
}

func (in *inputFiles) fail(path string, err error) {
	if inner, ok := errors.AsType[*fs.PathError](err); ok {
		err = inner.Err
	}
	in.problems = append(in.problems, manifest.Problem{File: path, Line: 1, Column: 1, Cause: err.Error()})
}

func (in *inputFiles) add(path string) {
	if in.read[filepath.Clean(path)] {
		return
	}
	docs, problems := len(in.docs), len(in.problems)
	if info, err := os.Stat(path); path != "-" && err == nil && info.IsDir() {
		if in.addFolder(path) > 0 {
			return
		}
	} else {
		in.docs = append(in.docs, in.readFile(path)...)
	}
	if len(in.docs) == docs && len(in.problems) == problems {
		in.fail(path, errors.New("it holds no Kubernetes object"))
	}
}

// addFolder skips YAML that is not meant for Kubernetes.
func (in *inputFiles) addFolder(root string) (files int) {
	walkManifests(root, func(path string, err error) {
		if err != nil {
			in.fail(path, err)
			return
		}
		files++
		in.docs = append(in.docs, slices.DeleteFunc(in.readFile(path), func(d manifest.Document) bool {
			return d.Kind == "" && !strings.HasPrefix(d.APIVersion, "argoproj.io/")
		})...)
	})
	return files
}

// walkManifests visits the YAML and JSON files below a folder, and the paths that cannot be read. It skips hidden ones.
func walkManifests(root string, visit func(path string, err error)) {
	// The separator makes the walk follow a root that is a symbolic link.
	root += string(filepath.Separator)
	_ = filepath.WalkDir(root, func(path string, entry fs.DirEntry, err error) error {
		switch {
		case err != nil:
			visit(path, err)
		case path != root && strings.HasPrefix(entry.Name(), "."):
			if entry.IsDir() {
				return filepath.SkipDir
			}
		case isManifestFile(path):
			visit(path, nil)
		}
		return nil
	})
}

// isManifestFile leaves out pipes and devices, which might never end.
func isManifestFile(path string) bool {
	if !slices.Contains([]string{".yaml", ".yml", ".json"}, strings.ToLower(filepath.Ext(path))) {
		return false
	}
	info, err := os.Stat(path)
	return err != nil || info.Mode().IsRegular()
}

func (in *inputFiles) readFile(path string) []manifest.Document {
	if in.read[filepath.Clean(path)] {
		return nil
	}
	in.read[filepath.Clean(path)] = true
	name, r := "stdin", in.stdin
	if path != "-" {
		file, err := os.Open(path)
		if err != nil {
			in.fail(path, err)
			return nil
		}
		defer file.Close()
		name, r = path, file
	}
	docs, problems := in.reader(name, r)
	in.problems = append(in.problems, problems...)
	return docs
}
