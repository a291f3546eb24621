//go:build linux

package local_test

import (
	"fmt"
	"net"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/client-go/kubernetes"

	"oarlock.dev/oarlock/deploy/local"
)

func start(t testing.TB, options local.Options) *local.Cluster {
	t.Helper()
	needPrograms(t, "oarlock-kube")
	options.BinDir = binDir
	cluster, err := local.Start(t.Context(), options)
	must(t, err)
	t.Cleanup(func() { must(t, cluster.Stop()) })
	return cluster
}

func TestFolderReopens(t *testing.T) {
	t.Parallel()
	runs := filepath.Join(t.TempDir(), "runs")
	// Too long for a socket's path, and unfit for a URL or a mount option.
	options := local.Options{Dir: filepath.Join(t.TempDir(), "a b,c:d%"+strings.Repeat("e", 100)), Durable: true}
	published := filepath.Join(options.Dir, "kubeconfig")
	first := start(t, options)
	f := connect(t, first)
	f.run("done", shell("echo kept"))
	f.create("running", fmt.Sprintf(`{volumes: [{name: v, hostPath: {path: %q, type: FileOrCreate}}], containers: [{name: main,
		volumeMounts: [{name: v, mountPath: /runs}], command: [sh, -c, "echo once >>/runs; echo up; sleep 1000"]}]}`, runs))
	f.printed("running", "up")

	_, err := os.Stat(published)
	equal(t, "a kubeconfig's absence before it is published", os.IsNotExist(err), true)
	f.ok(first.PublishKubeconfig())
	_, err = local.Start(t.Context(), options)
	contains(t, err, "another cluster is running in it")
	f.ok(os.Stat(published))
	must(t, first.Stop())
	_, err = os.Stat(published)
	equal(t, "a kubeconfig's absence after Stop", os.IsNotExist(err), true)

	// The first run's client goes on working, unless another process has been given the port meanwhile.
	second := start(t, options)
	if second.RESTConfig().Host != first.RESTConfig().Host {
		f.Interface = kubernetes.NewForConfigOrDie(second.RESTConfig())
	}
	pod := f.finished("running")
	equal(t, "phase", pod.Status.Phase, corev1.PodFailed)
	contains(t, pod.Status.Message, "the local cluster was stopped")
	equal(t, "an old log", f.succeeded("done"), "kept\n")
	f.run("new", shell("true"))
	text, err := os.ReadFile(runs)
	must(t, err)
	equal(t, "the runs", string(text), "once\n")
}

// brokenBinDir has an oarlock-kube that fails at once.
func brokenBinDir(t *testing.T) string {
	dir := t.TempDir()
	must(t, os.WriteFile(filepath.Join(dir, "oarlock-kube"), []byte("#!/bin/sh\necho out of luck >&2\nexit 3\n"), 0o755))
	return dir
}

func TestPortIsKeptIfFree(t *testing.T) {
	options := local.Options{Dir: t.TempDir(), BinDir: brokenBinDir(t)}
	port := func() int {
		_, err := local.Start(t.Context(), options)
		contains(t, err, "out of luck")
		text, err := os.ReadFile(filepath.Join(options.Dir, "state/cluster.json"))
		must(t, err)
		return int((*parse[map[string]any](t, string(text)))["port"].(float64))
	}
	first := port()
	equal(t, "the second port", port(), first)
	squatter, err := net.Listen("tcp4", fmt.Sprint("127.0.0.1:", first))
	must(t, err)
	defer squatter.Close()
	equal(t, "the choice of a port in use", port() == first, false)
}

func TestStartSaysWhatIsWrong(t *testing.T) {
	temp := t.TempDir()
	folderWith := func(name, text string) string {
		dir := t.TempDir()
		must(t, os.Mkdir(filepath.Join(dir, "state"), 0o700))
		must(t, os.WriteFile(filepath.Join(dir, name), []byte(text), 0o600))
		return dir
	}
	tests := map[string]local.Options{
		"oarlock-kube must be in": {BinDir: t.TempDir()},
		"needs a folder":          {Durable: true},
		"it has format 2":         {Dir: folderWith("state/cluster.json", `{"format": 2, "port": "elsewhere"}`)},
		"cluster.json is damaged": {Dir: folderWith("state/cluster.json", `{"format": 1`)},
		"would be overwritten":    {Dir: folderWith("kubeconfig", "the user's own")},
		"oarlock-kube stopped: exit status 3\nThe log of oarlock-kube ends:\nout of luck": {BinDir: brokenBinDir(t)},
	}
	t.Setenv("TMPDIR", temp)
	for want, options := range tests {
		_, err := local.Start(t.Context(), options)
		contains(t, err, want)
	}
	left, err := os.ReadDir(temp)
	must(t, err)
	equal(t, "the number of temporary files", len(left), 0)
	_, err = os.Stat(filepath.Join(tests["would be overwritten"].Dir, "kubeconfig"))
	must(t, err)
}

func TestReplicasTakeEveryShard(t *testing.T) {
	needPrograms(t, "oarlock-controller")
	t.Parallel()
	cluster := start(t, local.Options{NoNode: true})
	broken, err := cluster.StartReplica(t.Context(), local.ReplicaOptions{Args: []string{"--nonesuch"}})
	must(t, err)
	contains(t, broken.Wait(), "nonesuch")
	contains(t, cluster.WaitReady(t.Context()), "replica-0 stopped")

	var replicas []*local.Replica
	for range 2 {
		replica, err := cluster.StartReplica(t.Context(), local.ReplicaOptions{})
		must(t, err)
		replicas = append(replicas, replica)
	}
	must(t, cluster.WaitReady(t.Context()))
	must(t, replicas[0].Signal(syscall.SIGSTOP))
	must(t, cluster.Stop())
	contains(t, replicas[0].Wait(), "killed")
	must(t, cluster.Err())
}
