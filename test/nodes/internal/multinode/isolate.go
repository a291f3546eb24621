//go:build linux

package multinode

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"os/signal"
	"path/filepath"
	"slices"
	"syscall"
)

// folderVariable names the folder of an isolated program's cluster.
const folderVariable = "OARLOCK_TEST_CLUSTER_FOLDER"

// programs must be on the PATH.
var programs = []string{
	"etcd", "kube-apiserver", "kube-controller-manager", "kube-scheduler", "coredns",
	"kubectl", "kubelet", "containerd", "ctr", "runc", "iptables", "busybox",
}

// Missing says what this machine lacks to run a cluster, and to use it with some more programs.
func Missing(more ...string) (missing []string) {
	if os.Geteuid() != 0 {
		missing = append(missing, "root")
	}
	if pluginFolder() == "" {
		missing = append(missing, "the CNI plugins")
	}
	for _, program := range slices.Concat(programs, more) {
		if _, err := exec.LookPath(program); err != nil {
			missing = append(missing, program)
		}
	}
	return missing
}

func pluginFolder() string {
	for _, folder := range []string{"/usr/lib/cni", "/usr/libexec/cni", "/opt/cni/bin"} {
		if _, err := os.Stat(filepath.Join(folder, "bridge")); err == nil {
			return folder
		}
	}
	return ""
}

// Isolated reports whether Isolate has started this process.
func Isolated() bool { return os.Getenv(folderVariable) != "" }

// Isolate runs this program again where it can Start a cluster. However that ends, it then removes the cluster's
// files and cgroups. If the program failed, the logs are kept and the error says where.
func Isolate() error {
	folder, err := os.MkdirTemp("", "oarlock-nodes-")
	if err != nil {
		return err
	}
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	again := exec.CommandContext(ctx, "/proc/self/exe", os.Args[1:]...)
	again.Env, again.Stdout, again.Stderr = append(os.Environ(), folderVariable+"="+folder), os.Stdout, os.Stderr
	again.SysProcAttr = &syscall.SysProcAttr{Cloneflags: syscall.CLONE_NEWNET | syscall.CLONE_NEWPID, Pdeathsig: syscall.SIGKILL}
	unwanted := folder
	if err = again.Run(); err != nil {
		err, unwanted = fmt.Errorf("%w: the cluster's logs are in %s", err, filepath.Join(folder, "logs")), filepath.Join(folder, "state")
	}
	return errors.Join(err, os.RemoveAll(unwanted), removeCgroups(filepath.Base(folder)))
}
