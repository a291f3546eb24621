package driver

import (
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"net/http"
	"path/filepath"
	"slices"
	"strings"
	"sync"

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
