//go:build unix

package dbserver

import (
	"os"
	"os/user"
	"strconv"
	"syscall"
)

// An owner is the user that a server runs as, if that is not our own. No server will run as root.
type owner struct{ credential *syscall.Credential }

func newOwner() (owner, error) {
	if os.Geteuid() != 0 {
		return owner{}, nil
	}
	nobody, err := user.Lookup("nobody")
	if err != nil {
		return owner{}, err
	}
	uid, _ := strconv.Atoi(nobody.Uid)
	gid, _ := strconv.Atoi(nobody.Gid)
	return owner{&syscall.Credential{Uid: uint32(uid), Gid: uint32(gid)}}, nil
}

// tempDir is not $TMPDIR for another user, who may be unable to reach that.
func (o owner) tempDir() string {
	if o.credential == nil {
		return os.TempDir()
	}
	return "/tmp"
}

func (o owner) give(path string) error {
	if o.credential == nil {
		return nil
	}
	return os.Chown(path, int(o.credential.Uid), int(o.credential.Gid))
}

func (o owner) attributes() *syscall.SysProcAttr {
	return &syscall.SysProcAttr{Credential: o.credential}
}
