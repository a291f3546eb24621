package findings

import (
	"os"
	"path/filepath"
)

// A Checkout says where the problems' files are. The zero value leaves their names as they are.
type Checkout struct {
	// root is the top of the repository, and dir is the folder that relative names start from.
	root, dir string
}

// Here returns the Git repository that holds the working folder, or else that folder itself.
func Here() Checkout {
	dir, err := os.Getwd()
	if err != nil {
		return Checkout{}
	}
	for root := dir; root != filepath.Dir(root); root = filepath.Dir(root) {
		if _, err := os.Lstat(filepath.Join(root, ".git")); err == nil {
			return Checkout{root, dir}
		}
	}
	return Checkout{dir, dir}
}

// path returns a file's path from the root, or its absolute path if it lies outside.
func (c Checkout) path(file string) string {
	if !filepath.IsAbs(file) {
		file = filepath.Join(c.dir, file)
	}
	if inside, err := filepath.Rel(c.root, file); err == nil && filepath.IsLocal(inside) {
		file = inside
	}
	return filepath.ToSlash(file)
}
