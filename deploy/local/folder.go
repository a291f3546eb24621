package local

import (
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"net"
	"os"
	"path/filepath"
	"time"

	"oarlock.dev/oarlock/deploy/local/internal/pki"
)

// format is the version of a folder's layout. Raise it only with code that reads the older ones.
const format = 1

// The layout of a cluster's folder. The folder itself may be the user's, and open to others; stateDir is not.
const (
	publishedKubeconfig = "kubeconfig"
	logsDir             = "logs"
	stateDir            = "state"
	recordFile          = "cluster.json" // in stateDir
)

// A record is what a cluster keeps between runs, besides etcd's data and the node's.
type record struct {
	Format          int              `json:"format"`
	Port            int              `json:"port"`
	Credentials     *pki.Credentials `json:"credentials"`
	AdminToken      string           `json:"adminToken"`
	ControllerToken string           `json:"controllerToken"`
	StorePort       int              `json:"storePort,omitempty"`
	StoreKey        string           `json:"storeKey,omitempty"`
}

// A folder is a cluster's files, locked for as long as it is open.
type folder struct {
	record
	path      string
	temporary bool
	lock      *os.File // stateDir
}

// openFolder opens or makes a cluster's folder. An empty path asks for a temporary one.
func openFolder(path string) (_ *folder, err error) {
	f := &folder{temporary: path == ""}
	if f.temporary {
		if path, err = os.MkdirTemp("", "oarlock-"); err != nil {
			return nil, err
		}
	}
	if f.path, err = filepath.Abs(path); err == nil {
		err = f.open()
	}
	if err != nil {
		return nil, errors.Join(fmt.Errorf("open cluster folder %s: %w", path, err), f.close())
	}
	return f, nil
}

func (f *folder) open() error {
	if err := os.MkdirAll(f.state(), 0o700); err != nil {
		return err
	}
	lock, err := lockDir(f.state())
	if err != nil {
		return err
	}
	if err := f.load(); err != nil {
		return errors.Join(err, unlockDir(lock))
	}
	f.lock = lock
	return errors.Join(lock.Chmod(0o700), f.unpublish(), os.MkdirAll(filepath.Join(f.path, logsDir), 0o700))
}

func (f *folder) load() error {
	text, err := os.ReadFile(f.state(recordFile))
	if errors.Is(err, fs.ErrNotExist) {
		return f.generate()
	}
	if err != nil {
		return err
	}
	// The format is set even if fields of another format do not fit.
	err = json.Unmarshal(text, &f.record)
	switch {
	case f.Format > format:
		return fmt.Errorf("it has format %d, and this Oarlock reads format %d: use a newer Oarlock or another folder", f.Format, format)
	case err != nil:
		return fmt.Errorf("%s is damaged: %w", f.state(recordFile), err)
	case f.Format < 1 || f.Credentials == nil || f.AdminToken == "" || f.ControllerToken == "":
		return fmt.Errorf("%s is damaged: a field is missing", f.state(recordFile))
	}
	return nil
}

func (f *folder) generate() (err error) {
	if _, err := os.Lstat(filepath.Join(f.path, publishedKubeconfig)); err == nil {
		return fmt.Errorf("it holds a file named %s that is not an embedded cluster's, and would be overwritten", publishedKubeconfig)
	}
	f.record = record{Format: format, AdminToken: rand.Text(), ControllerToken: rand.Text()}
	f.Credentials, err = pki.Generate(time.Now(), net.ParseIP(loopback), net.ParseIP(gatewayIP))
	return err
}

// save writes the record, whole or not at all.
func (f *folder) save(durable bool) error {
	text, err := json.MarshalIndent(f.record, "", "  ")
	if err != nil {
		return err
	}
	return f.replace(f.state(recordFile), text, durability(durable))
}

// A durability says whether a file must reach the disk before it takes the old one's place.
type durability bool

const unsynced durability = false

func (f *folder) replace(path string, text []byte, durable durability) error {
	draft, err := os.CreateTemp(f.state(), "draft-")
	if err != nil {
		return err
	}
	_, err = draft.Write(text)
	if err == nil && durable != unsynced {
		err = draft.Sync()
	}
	if err := errors.Join(err, draft.Close()); err != nil {
		return err
	}
	return os.Rename(draft.Name(), path)
}

func (f *folder) state(names ...string) string {
	return filepath.Join(f.path, stateDir, filepath.Join(names...))
}

func (f *folder) log(name string) string {
	return filepath.Join(f.path, logsDir, name+".log")
}

// socket returns the URL of a socket in stateDir. It goes through this process's handle on that folder,
// because a socket's path holds 107 bytes at most, and the folder's may be longer or unfit for a URL.
func (f *folder) socket(name string) string {
	return fmt.Sprintf("unix:///proc/%d/fd/%d/%s", os.Getpid(), f.lock.Fd(), name)
}

func (f *folder) unpublish() error {
	if err := os.Remove(filepath.Join(f.path, publishedKubeconfig)); !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	return nil
}

func (f *folder) close() error {
	var errs []error
	if f.lock != nil {
		errs = append(errs, f.unpublish(), unlockDir(f.lock))
	}
	if f.temporary {
		errs = append(errs, removeAll(f.path))
	}
	return errors.Join(errs...)
}

// removeAll also removes the read-only folders that a container may have left in a volume.
func removeAll(path string) error {
	if os.RemoveAll(path) == nil {
		return nil
	}
	_ = filepath.WalkDir(path, func(name string, entry fs.DirEntry, err error) error {
		if err == nil && entry.IsDir() {
			_ = os.Chmod(name, 0o700) // What stays in the way is reported below.
		}
		return nil
	})
	return os.RemoveAll(path)
}
