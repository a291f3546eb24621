//go:build linux

package multinode

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"syscall"

	"github.com/vishvananda/netlink"
)

// A Node is a kubelet, a containerd and their pods, in namespaces of their own. Its disk survives a loss of power.
type Node struct {
	Name    string
	cluster *Cluster
	link    link
	// first is the first process of its PID namespace. When that ends, the kernel ends the rest.
	first *exec.Cmd
}

func (n *Node) disk(path ...string) string { return n.cluster.state(n.Name, filepath.Join(path...)) }
func (n *Node) logs() string               { return n.cluster.log(n.Name) }
func (n *Node) socket() string             { return n.disk("containerd.sock") }
func (n *Node) cgroup() string             { return n.cluster.cgroup(n.Name) }

// PowerOn boots the node, and does not wait for it.
func (n *Node) PowerOn() error {
	if err := errors.Join(os.MkdirAll(n.disk("cni"), 0o755), os.MkdirAll(n.logs(), 0o755), makeCgroup(n.cgroup()), n.configure()); err != nil {
		return err
	}
	const namespaces = syscall.CLONE_NEWNET | syscall.CLONE_NEWPID | syscall.CLONE_NEWUTS | syscall.CLONE_NEWIPC
	n.first = &exec.Cmd{
		Path: "/proc/self/exe", Args: []string{bootProcessName, n.Name, strconv.Itoa(int(n.link))}, Stderr: os.Stderr,
		// Unshared and not cloned, because Go then also makes every mount private.
		SysProcAttr: &syscall.SysProcAttr{Cloneflags: namespaces, Unshareflags: syscall.CLONE_NEWNS},
	}
	linked, err := n.first.StdinPipe()
	if err != nil {
		return err
	}
	if err := n.first.Start(); err != nil {
		return fmt.Errorf("boot %s: %w", n.Name, err)
	}
	return errors.Join(n.link.create(n.first.Process.Pid), linked.Close())
}

// AwaitReady waits until the control plane takes the node for ready.
func (n *Node) AwaitReady() error {
	return await(n.Name+" to be ready", func() error { return n.cluster.kubectl("wait", "--for=condition=Ready", "node/"+n.Name) })
}

// PowerOff kills all that runs on the node. Its link goes first, so that no connection is closed or reset.
func (n *Node) PowerOff() error {
	if err := errors.Join(n.link.apply(netlink.LinkDel), n.first.Process.Kill()); err != nil {
		return err
	}
	_ = n.first.Wait() // It reports the kill.
	return nil
}

// Disconnect drops all packets to and from the node, whose processes run on.
func (n *Node) Disconnect() error { return n.link.apply(netlink.LinkSetDown) }

// Reconnect undoes Disconnect.
func (n *Node) Reconnect() error { return n.link.up() }

func (n *Node) configure() error {
	files := map[string]string{
		"cni/pods.conflist": fmt.Sprintf(`{"cniVersion": "0.4.0", "name": "pods", "plugins": [{"type": "bridge", "isDefaultGateway": true,
			"ipam": {"type": "host-local", "subnet": %q}}]}`, n.link.pods()),

		"containerd.toml": fmt.Sprintf(`version = 2
root = %q
disabled_plugins = ["io.containerd.internal.v1.opt"]
grpc.address = %q
[plugins."io.containerd.grpc.v1.cri"]
sandbox_image = %q
disable_apparmor = true
restrict_oom_score_adj = true
cni = {bin_dir = %q, conf_dir = %q}
`, n.disk("containerd"), n.socket(), pauseImage, pluginFolder(), n.disk("cni")),

		"kubelet.yaml": fmt.Sprintf(`apiVersion: kubelet.config.k8s.io/v1beta1
kind: KubeletConfiguration
containerRuntimeEndpoint: "unix://%s"
cgroupRoot: "/%s"
podLogsDir: %q
volumePluginDir: %q
clusterDNS: [%s]
clusterDomain: cluster.local
resolvConf: ""
nodeLeaseDurationSeconds: %s
nodeStatusUpdateFrequency: 4s
authentication: {anonymous: {enabled: true}, webhook: {enabled: false}}
authorization: {mode: AlwaysAllow}
# The machine is not the kubelet's to manage.
enforceNodeAllocatable: []
failSwapOn: false
failCgroupV1: false
makeIPTablesUtilChains: false
localStorageCapacityIsolation: false
imageGCHighThresholdPercent: 100
evictionHard: {memory.available: 100Mi}
`, n.socket(), n.cgroup(), filepath.Join(n.logs(), "pods"), n.disk("volume-plugins"), controlPlaneIP, nodeLeaseSeconds),
	}
	var err error
	for name, text := range files {
		err = errors.Join(err, os.WriteFile(n.disk(name), []byte(text), 0o600))
	}
	return err
}
