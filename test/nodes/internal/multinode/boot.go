//go:build linux

package multinode

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"log"
	"os"
	"path/filepath"
	"strconv"

	"golang.org/x/sys/unix"
)

// bootProcessName, as the name that the program is run under, makes it a node's first process.
const bootProcessName = "node"

// kernelSettings are those that a kubelet changes for the whole machine, unless it finds these values.
var kernelSettings = map[string]string{
	"vm/overcommit_memory": "1", "vm/panic_on_oom": "0", "kernel/panic": "10", "kernel/panic_on_oops": "1",
	"kernel/keys/root_maxkeys": "1000000", "kernel/keys/root_maxbytes": "25000000",
}

// Init must be the first call of a program that starts a cluster. In a node's first process it does not return.
func Init() {
	if os.Args[0] != bootProcessName {
		return
	}
	number, _ := strconv.Atoi(os.Args[2]) // PowerOn wrote it.
	n := &Node{Name: os.Args[1], cluster: &Cluster{folder: os.Getenv(folderVariable)}, link: link(number)}
	log.Fatalf("%s: %v", n.Name, n.boot())
}

// boot returns only if the node has failed.
func (n *Node) boot() error {
	_, _ = io.Copy(io.Discard, os.Stdin) // It is closed once the link is there.
	if err := errors.Join(mountSystem(), unix.Sethostname([]byte(n.Name)), n.link.join()); err != nil {
		return err
	}
	if err := startServer(n.logs(), "containerd", "--config", n.disk("containerd.toml"), "--log-level", "warn"); err != nil {
		return err
	}
	// A kubelet exits if its runtime does not answer.
	if err := n.ctr("version"); err != nil {
		return err
	}
	err := startServer(n.logs(), "kubelet", "--kubeconfig", n.cluster.Kubeconfig(), "--config", n.disk("kubelet.yaml"),
		"--root-dir", n.disk("kubelet"), "--cert-dir", n.disk("certificates"), "--node-ip", n.link.nodeIP().String())
	// The containers' shims are orphans, and so this process's children.
	for err == nil || errors.Is(err, unix.EINTR) {
		_, err = unix.Wait4(-1, nil, 0, nil)
	}
	return err
}

// ctr runs containerd's client, once containerd is up.
func (n *Node) ctr(args ...string) error {
	return await("containerd on "+n.Name, func() error {
		return run("ctr", append([]string{"--address", n.socket(), "--connect-timeout", "2s", "--namespace", "k8s.io"}, args...)...)
	})
}

// mountSystem gives the node its own copy of all that a kubelet and containerd write outside their configured folders.
func mountSystem() error {
	if err := mount("proc", "/proc", "proc", 0); err != nil {
		return err
	}
	for _, folder := range []string{"/run", "/var/lib", "/var/log"} {
		if err := mount("tmpfs", folder, "tmpfs", 0); err != nil {
			return err
		}
	}
	for setting, value := range kernelSettings {
		standIn := filepath.Join("/run", filepath.Base(setting))
		if err := os.WriteFile(standIn, []byte(value), 0o600); err != nil {
			return err
		}
		if err := mount(standIn, "/proc/sys/"+setting, "", unix.MS_BIND); err != nil && !errors.Is(err, fs.ErrNotExist) {
			return err
		}
	}
	return mount("", "/", "", unix.MS_REC|unix.MS_SHARED)
}

func mount(source, target, kind string, flags uintptr) error {
	if err := unix.Mount(source, target, kind, flags, ""); err != nil {
		return fmt.Errorf("mount %s: %w", target, err)
	}
	return nil
}
