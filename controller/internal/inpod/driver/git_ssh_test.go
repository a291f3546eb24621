package driver

import (
	"crypto/ecdsa"
	"crypto/ed25519"
	"crypto/elliptic"
	"crypto/rand"
	"encoding/pem"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"golang.org/x/crypto/ssh"
	"golang.org/x/crypto/ssh/knownhosts"
)

func TestTheHostKeysHaveTheirPublishedFingerprints(t *testing.T) {
	want := []string{
		"bitbucket.org SHA256:46OSHA1Rmj8E8ERTC6xkNcmGOw9oFxYr0WF6zWW8l1E",
		"bitbucket.org SHA256:FC73VB6C4OQLSCrjEayhMp9UMxS97caD/Yyi2bhW/J0",
		"bitbucket.org SHA256:ybgmFkzwOSotHTHLJgHO0QN8L0xErw6vd0VhFA9m3SM",
		"github.com SHA256:+DiY3wvvV6TuJJhbpZisF/zLDA0zPMSvHdkr4UvCOqU",
		"github.com SHA256:p2QAMXNIC1TJYWeIOttrVc98/R1BUFWu3/LiyKgUfQM",
		"github.com SHA256:uNiVztksCsDhcc0u9e8BujQXVUpKZIDTMczCvj3tD2s",
		"gitlab.com SHA256:HbW3g8zUjNSksFbqTiUWPWg2Bq1x8xdGUrliXFzSnUw",
		"gitlab.com SHA256:ROQFvPThGrW4RuWLoL9tq9I9zJ42fK4XywyRtbOz/EQ",
		"gitlab.com SHA256:eUXGGm1YGsMAS7vkcx6JOJdOGHPem5gQp4taiCfCLB8",
		"ssh.dev.azure.com SHA256:ohD8VZEXGWo6Ez8GSEJQ9WpafgLFsOfLOtGGQCQo6Og",
		"vs-ssh.visualstudio.com SHA256:ohD8VZEXGWo6Ez8GSEJQ9WpafgLFsOfLOtGGQCQo6Og",
	}
	var got []string
	for rest := publishedHostKeys; len(rest) > 0; {
		_, hosts, key, _, next, err := ssh.ParseKnownHosts(rest)
		check(t, err)
		got, rest = append(got, strings.Join(hosts, ",")+" "+ssh.FingerprintSHA256(key)), next
	}
	if slices.Sort(got); !slices.Equal(got, want) {
		t.Errorf("the keys are\n%s", strings.Join(got, "\n"))
	}
}

// serveRepository gives one repository to anybody over SSH, whatever they ask for.
func serveRepository(t *testing.T, repository string, hostKeys ...any) (address string) {
	config := &ssh.ServerConfig{NoClientAuth: true}
	for _, key := range hostKeys {
		signer, err := ssh.NewSignerFromKey(key)
		check(t, err)
		config.AddHostKey(signer)
	}
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	check(t, err)
	t.Cleanup(func() { listener.Close() })
	serve := func(conn net.Conn) {
		defer conn.Close()
		server, sessions, requests, err := ssh.NewServerConn(conn, config)
		if err != nil {
			return // The client does not trust this host.
		}
		go ssh.DiscardRequests(requests)
		session, commands, err := (<-sessions).Accept()
		if err != nil {
			return
		}
		_ = (<-commands).Reply(true, nil)
		command := exec.Command("git", "upload-pack", repository)
		command.Stdin, command.Stdout = session, session
		_, _, _ = command.Run(), session.Close(), server.Wait() // The clone fails if any of these does.
	}
	go func() {
		for conn, err := listener.Accept(); err == nil; conn, err = listener.Accept() {
			go serve(conn)
		}
	}()
	return listener.Addr().String()
}

func TestGitOverSSHChecksTheHost(t *testing.T) {
	root := t.TempDir()
	setUp := exec.Command("sh", "-ec", "git init -q; echo one >f; git add f; git -c user.name=a -c user.email=a@b commit -qm one")
	setUp.Dir, setUp.Env = root, append(os.Environ(), "GIT_CONFIG_GLOBAL=/dev/null")
	if err := setUp.Run(); err != nil {
		t.Skipf("this needs git: %v", err)
	}
	// The client would choose the ECDSA key, and only the other is known.
	preferred, errPreferred := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	public, private, errKnown := ed25519.GenerateKey(nil)
	stranger, _, errStranger := ed25519.GenerateKey(nil)
	login, errLogin := ssh.MarshalPrivateKey(private, "")
	check(t, errPreferred, errKnown, errStranger, errLogin)
	address := serveRepository(t, root, preferred, private)
	line := func(key ed25519.PublicKey) string {
		converted, err := ssh.NewPublicKey(key)
		check(t, err)
		return knownhosts.Line([]string{address}, converted) + "\n"
	}
	own := filepath.Join(t.TempDir(), "own")
	check(t, os.WriteFile(own, []byte(line(public)), 0o600))
	t.Setenv("HOME", t.TempDir())
	usual := publishedHostKeys
	t.Cleanup(func() { publishedHostKeys = usual })
	for name, c := range map[string]struct{ published, variable, fields, want string }{
		"a published host": {published: line(public)},
		"a listed host":    {variable: own},
		"no check":         {fields: "insecureIgnoreHostKey: true"},
		"an unknown host":  {want: "name it in SSH_KNOWN_HOSTS"},
		"another key":      {published: line(stranger), want: "key mismatch"},
	} {
		t.Setenv(envKnownHosts, c.variable)
		publishedHostKeys = append(slices.Clone(usual), c.published...)
		dir := filepath.Join(t.TempDir(), "clone")
		err := newEnv(t, "key", string(pem.EncodeToMemory(login))).Clone(t.Context(),
			location(t, "git: {repo: 'ssh://git@%s/r', sshPrivateKeySecret: {name: s, key: key}, %s}", address, c.fields).Git, dir)
		if got, _ := os.ReadFile(dir + "/f"); c.want == "" && string(got) != "one\n" || c.want != "" && (err == nil || !strings.Contains(err.Error(), c.want)) {
			t.Errorf("%s gives %q, %v", name, got, err)
		}
	}
}
