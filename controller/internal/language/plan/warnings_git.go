package plan

import (
	"net/url"
	"regexp"
	"slices"
	"strings"

	"oarlock.dev/oarlock/controller/api/storage"
)

// knownSSHHosts are the hosts whose keys package driver has, in its file known_hosts.
var knownSSHHosts = []string{"bitbucket.org", "github.com", "gitlab.com", "ssh.dev.azure.com", "vs-ssh.visualstudio.com"}

// scpAddress matches git's short form of an SSH address, [USER@]HOST:PATH.
var scpAddress = regexp.MustCompile(`^(?:[\w.-]+@)?([\w.-]+):`)

// sshHost returns the host that a repository is reached at over SSH, with its port if that is not 22.
// It returns "" for any other protocol, and for a host that a tag decides.
func sshHost(repo string) string {
	if !strings.Contains(repo, "://") {
		if m := scpAddress.FindStringSubmatch(repo); m != nil {
			return m[1]
		}
		return ""
	}
	u, err := url.Parse(repo)
	if err != nil || u.Scheme != "ssh" {
		return ""
	}
	return strings.TrimSuffix(u.Host, ":22")
}

// givesHostKeys matches a podSpecPatch that mounts a known_hosts file, or names one in a variable.
var givesHostKeys = regexp.MustCompile(`known_hosts|KNOWN_HOSTS|/etc/ssh`)

// warnOfHostKeys finds the git artifacts whose SSH server cannot be verified. They are written in f. loader is the
// template whose pod clones them, or nil if that is not known.
func (a *advisor) warnOfHostKeys(f *frame, artifacts []storage.Artifact, loader *Template, at fieldPath) {
	for i := range artifacts {
		git := artifacts[i].Git
		if git == nil || git.InsecureIgnoreHostKey || !a.warns() {
			continue
		}
		repo, _ := f.constant(git.Repo)
		host := sshHost(repo)
		if host == "" || slices.Contains(knownSSHHosts, strings.ToLower(host)) {
			continue
		}
		if givesHostKeys.MatchString(a.plan.Spec.PodSpecPatch) || loader != nil && givesHostKeys.MatchString(loader.PodSpecPatch) {
			return
		}
		a.warn(at.index(i).field("git.repo"),
			"the clone fails unless the pod is given a known_hosts file: Oarlock has no SSH host key for %s", host)
	}
}
