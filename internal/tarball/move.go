package tarball

import (
	"io/fs"
	"os"
	"path"
)

// Move renames a file or folder within a root. A folder that is there already keeps what the new one lacks.
func Move(root *os.Root, from, to string) error {
	source, err := root.Lstat(from)
	if err != nil {
		return err
	}
	target, err := root.Lstat(to)
	switch {
	case err != nil:
		if err := root.MkdirAll(path.Dir(to), 0o755); err != nil {
			return err
		}
		return root.Rename(from, to)
	case !source.IsDir() || !target.IsDir():
		// Remove refuses a folder that has anything in it.
		if err := root.Remove(to); err != nil {
			return err
		}
		return root.Rename(from, to)
	}
	entries, err := fs.ReadDir(root.FS(), from)
	for i := 0; err == nil && i < len(entries); i++ {
		err = Move(root, path.Join(from, entries[i].Name()), path.Join(to, entries[i].Name()))
	}
	return err
}
