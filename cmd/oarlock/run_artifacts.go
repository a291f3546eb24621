package main

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"maps"
	"os"
	"path"
	"regexp"
	"slices"
	"strings"

	"oarlock.dev/oarlock/cmd/internal/view"
	"oarlock.dev/oarlock/controller/api"
	"oarlock.dev/oarlock/controller/api/storage"
	"oarlock.dev/oarlock/internal/tarball"
)

var unfitForFolder = regexp.MustCompile(`[^\w-]+`)

// maxFolderName keeps a loop's long item out of a folder's name.
const maxFolderName = 80

// keepArtifacts unpacks the steps' artifacts from the embedded store into the folder of --artifacts, as STEP/ARTIFACT.
func (s *session) keepArtifacts(wf *api.Workflow) error {
	root, err := os.OpenRoot(s.flags.artifacts)
	if err != nil {
		return fmt.Errorf("--artifacts: %w", err)
	}
	defer root.Close()
	nodes := slices.SortedFunc(maps.Values(wf.Status.Nodes), func(a, b *api.Node) int {
		return cmp.Or(a.StartedAt.Compare(b.StartedAt.Time), strings.Compare(a.Name, b.Name))
	})
	taken, kept := map[string]bool{}, 0
	for _, n := range nodes {
		if n.Type != api.TypePod || n.Outputs == nil || len(n.Outputs.Artifacts) == 0 {
			continue
		}
		folder := strings.Trim(unfitForFolder.ReplaceAllString(n.DisplayName, "-"), "-")
		folder = folder[:min(len(folder), maxFolderName)]
		if taken[folder] || folder == "" {
			folder += n.ID[strings.LastIndex(n.ID, "-")+1:]
		}
		taken[folder] = true
		for _, a := range n.Outputs.Artifacts {
			found, errKeep := s.keepArtifact(root, path.Join(folder, a.Name), &a)
			if errKeep != nil {
				err = errors.Join(err, fmt.Errorf("--artifacts: %s of %s: %w", a.Name, n.DisplayName, errKeep))
			} else if found {
				kept++
			}
		}
	}
	fmt.Fprintf(s.out, "Wrote %s to %s.\n", countOf(kept, "artifact"), view.Clean(s.flags.artifacts))
	return err
}

// keepArtifact replaces whatever an earlier run left under the name. It skips an artifact that is deleted, or is in another
// store.
func (s *session) keepArtifact(root *os.Root, name string, a *storage.Artifact) (found bool, err error) {
	if a.S3 == nil || a.Complete() {
		return false, nil
	}
	keys, err := s.cluster.ArtifactKeys(a.Key())
	keys = slices.DeleteFunc(keys, func(key string) bool { return key != a.Key() && !strings.HasPrefix(key, path.Clean(a.Key())+"/") })
	if err != nil || len(keys) == 0 {
		return false, err
	}
	err = root.RemoveAll(name)
	// A log has no path, and is not packed.
	if !a.Unpacked() && a.Path != "" {
		return true, cmp.Or(err, s.unpackObject(root, name, a))
	}
	for _, key := range keys {
		err = cmp.Or(err, s.copyObject(root, path.Join(name, strings.TrimPrefix(key, a.Key())), key))
	}
	return true, err
}

func (s *session) copyObject(root *os.Root, name, key string) error {
	object, err := s.cluster.OpenArtifact(key)
	if err != nil {
		return err
	}
	defer object.Close()
	// An empty object whose key ends in a slash marks a folder.
	if info, err := object.Stat(); err == nil && info.Size() == 0 && strings.HasSuffix(key, "/") {
		return root.MkdirAll(name, 0o755)
	}
	if err := root.MkdirAll(path.Dir(name), 0o755); err != nil {
		return err
	}
	file, err := root.Create(name)
	if err != nil {
		return err
	}
	_, err = io.Copy(file, object)
	return cmp.Or(err, file.Close())
}

func (s *session) unpackObject(root *os.Root, name string, a *storage.Artifact) error {
	object, err := s.cluster.OpenArtifact(a.Key())
	if err != nil {
		return err
	}
	defer object.Close()
	draft := name + ".partial"
	size, err := object.Seek(0, io.SeekEnd)
	if err := cmp.Or(err, root.RemoveAll(draft), root.MkdirAll(draft, 0o755)); err != nil {
		return err
	}
	into, err := root.OpenRoot(draft)
	if err != nil {
		return err
	}
	defer into.Close()
	format := tarball.TarGz
	if a.Zipped() {
		format = tarball.Zip
	}
	top, err := tarball.Unpack(into, io.NewSectionReader(object, 0, size), format, tarball.Limit(size))
	if err == nil {
		err = root.Rename(path.Join(draft, top), name)
	}
	return cmp.Or(err, root.RemoveAll(draft))
}
