package driver

import (
	_ "embed" // For publishedHostKeys.
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"

	"golang.org/x/crypto/ssh/knownhosts"

	gitssh "github.com/go-git/go-git/v5/plumbing/transport/ssh"
	"golang.org/x/crypto/ssh"
)

// envKnownHosts lists the files from which the git library takes the keys of hosts.
const envKnownHosts = "SSH_KNOWN_HOSTS"

// publishedHostKeys are those of GitHub, GitLab, Bitbucket and Azure DevOps.
//
//go:embed known_hosts
var publishedHostKeys []byte

// trustPublishedHosts adds the published keys to the usual files, until undo is called. The library reads
// only files, so it writes one in dir. If the user has listed files, those alone count.
func trustPublishedHosts(dir string) (undo func(), err error) {
	if os.Getenv(envKnownHosts) != "" {
		return func() {}, nil
	}
	published := filepath.Join(dir, "known_hosts")
	files := []string{"/etc/ssh/ssh_known_hosts", published}
	if home, err := os.UserHomeDir(); err == nil {
		// The helper's user may not be allowed into this folder, which the library would take for an error.
		if own := filepath.Join(home, ".ssh", "known_hosts"); readable(own) {
			files = append(files, own)
		}
	}
	undo = func() { _, _ = os.Unsetenv(envKnownHosts), os.Remove(published) } // A file that stays harms nothing.
	err = os.WriteFile(published, publishedHostKeys, 0o600)
	return undo, errors.Join(err, os.Setenv(envKnownHosts, strings.Join(files, string(os.PathListSeparator))))
}

func readable(file string) bool {
	f, err := os.Open(file)
	return err == nil && f.Close() == nil
}

// checkedLogin logs in with a key, and leaves the check of each host to the library's connection. That asks the
// host for a type of key that is known for it, whereas the check of PublicKeys fails if the host prefers another type.
type checkedLogin struct{ *gitssh.PublicKeys }

func (l checkedLogin) ClientConfig() (*ssh.ClientConfig, error) {
	return &ssh.ClientConfig{User: l.User, Auth: []ssh.AuthMethod{ssh.PublicKeys(l.Signer)}}, nil
}

// explainUnknownHost says how to make a host known.
func explainUnknownHost(err error) error {
	if refusal, ok := errors.AsType[*knownhosts.KeyError](err); ok && len(refusal.Want) == 0 {
		return fmt.Errorf("%w; mount a known_hosts file with the host's key into the init container, and name it in %s", err, envKnownHosts)
	}
	return err
}
