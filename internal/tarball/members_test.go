package tarball

import (
	"bytes"
	"io"
	"io/fs"
	"slices"
	"testing"
	"testing/fstest"
)

func TestMembersAreFilesAndEmptyFolders(t *testing.T) {
	empty := &fstest.MapFile{Mode: fs.ModeDir}
	tree := fstest.MapFS{"d/a": empty, "d/ab": {}, "d/full/f": {}, "d/x/y": empty, "file": {}, "bare": empty}
	for top, want := range map[string][]string{"d": {"a/", "ab", "full/f", "x/y/"}, "file": {""}, "bare": {"/"}} {
		var walked, read []string
		note := func(names *[]string) func(Member) error {
			return func(m Member) error {
				if m.EmptyFolder {
					m.Name += "/"
				}
				*names = append(*names, m.Name)
				return nil
			}
		}
		var archive bytes.Buffer
		if err := Write(&archive, tree, top, "top", Tar, 0); err != nil {
			t.Fatal(err)
		}
		errWalk := Files(tree, top, note(&walked))
		errRead := Members(io.NewSectionReader(bytes.NewReader(archive.Bytes()), 0, int64(archive.Len())), note(&read))
		if errWalk != nil || errRead != nil || !slices.Equal(walked, want) || !slices.Equal(read, want) {
			t.Errorf("%s has %q (%v) and its archive %q (%v), want %q", top, walked, errWalk, read, errRead, want)
		}
	}
}
