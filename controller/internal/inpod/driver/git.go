package driver

import (
	"cmp"
	"context"
	"crypto/tls"
	_ "embed" // For publishedHostKeys.
	"errors"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"

	"golang.org/x/crypto/ssh/knownhosts"

	"github.com/go-git/go-git/v5"
	"github.com/go-git/go-git/v5/config"
	"github.com/go-git/go-git/v5/plumbing"
	"github.com/go-git/go-git/v5/plumbing/protocol/packp/capability"
	"github.com/go-git/go-git/v5/plumbing/transport"
	"github.com/go-git/go-git/v5/plumbing/transport/client"
	githttp "github.com/go-git/go-git/v5/plumbing/transport/http"
	gitssh "github.com/go-git/go-git/v5/plumbing/transport/ssh"
	"golang.org/x/crypto/ssh"

	"oarlock.dev/oarlock/controller/api/storage"
)

// cloning is held for each clone, since the library keeps its transports in globals. It bounds memory too.
var cloning sync.Mutex

// Clone makes a work tree in an empty folder, beside which it may write a temporary file. It tries once.
func (e *Env) Clone(ctx context.Context, g *storage.Git, dir string) error {
	auth, err := e.gitAuth(g)
	if err != nil {
		return err
	}
	cloning.Lock()
	defer cloning.Unlock()
	restore := e.prepareGit(g)
	defer restore()
	if _, checksHosts := auth.(checkedLogin); checksHosts {
		undo, err := trustPublishedHosts(filepath.Dir(dir))
		defer undo()
		if err != nil {
			return err
		}
	}
	err = explainUnknownHost(clone(ctx, g, auth, dir))
	// The library hides the cause of a failed request.
	if hidden, ok := errors.AsType[*plumbing.UnexpectedError](err); ok {
		if answer, ok := errors.AsType[*githttp.Err](hidden.Err); ok {
			return &statusError{answer.StatusCode(), err.Error()}
		}
		return hidden.Err
	}
	return err
}

func (e *Env) prepareGit(g *storage.Git) (restore func()) {
	web := githttp.NewClient(&http.Client{Transport: e.transfers(&tls.Config{InsecureSkipVerify: g.InsecureSkipTLS})})
	client.InstallProtocol("http", web)
	client.InstallProtocol("https", web)
	// A submodule must not lead into the helper's own files.
	client.InstallProtocol("file", nil)
	usual := transport.UnsupportedCapabilities
	if strings.Contains(g.Repo, "dev.azure.com") || strings.Contains(g.Repo, ".visualstudio.com") {
		// These servers insist on capabilities that the library gets by with for a clone.
		transport.UnsupportedCapabilities = slices.DeleteFunc(slices.Clone(usual), func(c capability.Capability) bool {
			return c == capability.MultiACK || c == capability.MultiACKDetailed
		})
	}
	return func() { transport.UnsupportedCapabilities = usual }
}

func (e *Env) gitAuth(g *storage.Git) (transport.AuthMethod, error) {
	read := secrets{env: e}
	user, password, key := read.word(g.UsernameSecret), read.word(g.PasswordSecret), read.exact(g.SSHPrivateKeySecret)
	endpoint, err := transport.NewEndpoint(g.Repo)
	switch err := cmp.Or(read.err, err); {
	case err != nil:
		return nil, err
	case key != "":
		keys, err := gitssh.NewPublicKeys(cmp.Or(endpoint.User, "git"), []byte(key), "")
		if err != nil {
			return nil, fmt.Errorf("git.sshPrivateKeySecret: %w", err)
		}
		if !g.InsecureIgnoreHostKey {
			return checkedLogin{keys}, nil
		}
		keys.HostKeyCallback = ssh.InsecureIgnoreHostKey()
		return keys, nil
	case user != "" || password != "":
		return &githttp.BasicAuth{Username: user, Password: password}, nil
	}
	return nil, nil
}

func clone(ctx context.Context, g *storage.Git, auth transport.AuthMethod, dir string) error {
	options := &git.CloneOptions{URL: g.Repo, Auth: auth, Depth: int(*cmp.Or(g.Depth, new(uint64))), SingleBranch: g.SingleBranch}
	if g.SingleBranch {
		if g.Branch == "" {
			return errors.New("single branch mode without a branch specified")
		}
		options.ReferenceName = plumbing.NewBranchReferenceName(g.Branch)
	}
	const bare = false
	repository, err := git.PlainCloneContext(ctx, dir, bare, options)
	if errors.Is(err, transport.ErrEmptyRemoteRepository) {
		if repository, err = git.PlainInit(dir, bare); err == nil {
			_, err = repository.CreateRemote(&config.RemoteConfig{Name: git.DefaultRemoteName, URLs: []string{g.Repo}})
		}
		return err
	} else if err != nil {
		return err
	}
	if len(g.Fetch) > 0 {
		fetch := &git.FetchOptions{Auth: auth, Depth: options.Depth}
		for _, spec := range g.Fetch {
			fetch.RefSpecs = append(fetch.RefSpecs, config.RefSpec(spec))
		}
		if err := repository.FetchContext(ctx, fetch); err != nil && !errors.Is(err, git.NoErrAlreadyUpToDate) {
			return fmt.Errorf("failed to fetch %v: %w", g.Fetch, err)
		}
	}
	tree, err := repository.Worktree()
	if err == nil && g.Revision != "" {
		err = checkOut(repository, tree, g.Revision)
	}
	if err != nil || g.DisableSubmodules {
		return err
	}
	submodules, err := tree.Submodules()
	if err != nil {
		return err
	}
	update := &git.SubmoduleUpdateOptions{Init: true, RecurseSubmodules: git.DefaultSubmoduleRecursionDepth, Auth: auth}
	return submodules.UpdateContext(ctx, update)
}

// checkOut checks out a revision. As Argo does, it first gives each of the remote's branches a local name, which steps
// and revisions rely on.
func checkOut(repository *git.Repository, tree *git.Worktree, revision string) error {
	references, err := repository.References()
	if err != nil {
		return err
	}
	if err := references.ForEach(func(r *plumbing.Reference) error {
		branch, remote := strings.CutPrefix(r.Name().String(), "refs/remotes/"+git.DefaultRemoteName+"/")
		if !remote || r.Type() != plumbing.HashReference || branch == "HEAD" {
			return nil
		}
		return repository.Storer.SetReference(plumbing.NewHashReference(plumbing.NewBranchReferenceName(branch), r.Hash()))
	}); err != nil {
		return err
	}
	hash, err := repository.ResolveRevision(plumbing.Revision(revision))
	if err == nil {
		err = tree.Checkout(&git.CheckoutOptions{Hash: *hash})
	}
	if err != nil {
		return fmt.Errorf("revision %q: %w", revision, err)
	}
	return nil
}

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
