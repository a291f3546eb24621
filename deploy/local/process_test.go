//go:build linux

package local_test

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"os/signal"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes"

	"oarlock.dev/oarlock/deploy/local"
)

// holdCluster runs a cluster with one pod, as `oarlock run` does, until it is interrupted.
func holdCluster(args []string) error {
	ctx, cancel := signal.NotifyContext(context.Background(), os.Interrupt)
	defer cancel()
	cluster, err := local.Start(ctx, local.Options{BinDir: binDir})
	if err != nil {
		return err
	}
	pods := kubernetes.NewForConfigOrDie(cluster.RESTConfig()).CoreV1().Pods("default")
	if _, err := pods.Create(ctx, &corev1.Pod{
		ObjectMeta: metav1.ObjectMeta{Name: "p"},
		Spec:       corev1.PodSpec{Containers: []corev1.Container{{Name: "main", Image: "anything", Command: args}}},
	}, metav1.CreateOptions{}); err != nil {
		return err
	}
	fmt.Println("started")
	<-ctx.Done()
	if _, err := pods.Get(context.Background(), "p", metav1.GetOptions{}); err != nil {
		return fmt.Errorf("the control plane did not outlast the interrupt: %w", err)
	}
	return cluster.Stop()
}

func TestNothingOutlivesTheParent(t *testing.T) {
	needPrograms(t, "oarlock-kube")
	t.Parallel()
	for _, signal := range []syscall.Signal{syscall.SIGINT, syscall.SIGKILL} {
		t.Run(signal.String(), func(t *testing.T) {
			f, temp := fixture{TB: t}, t.TempDir()
			duration := fmt.Sprintf("20%d.%d", signal, os.Getpid())
			parent := exec.CommandContext(t.Context(), executable(t), "sh", "-c", "sleep $0; true", duration)
			parent.Env = append(os.Environ(), toolVariable+"=hold", "TMPDIR="+temp)
			parent.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
			output, err := parent.StdoutPipe()
			must(t, err)
			must(t, parent.Start())
			if line, _ := bufio.NewReader(output).ReadString('\n'); line != "started\n" {
				t.Fatal(line)
			}
			f.eventually("the pod's process", func() bool { return isRunning("sleep " + duration) })
			mounts, err := os.ReadFile("/proc/self/mountinfo")
			must(t, err)
			equal(t, "a mount on the host", strings.Contains(string(mounts), temp), false)

			must(t, syscall.Kill(-parent.Process.Pid, signal)) // The whole group, as a terminal does.
			if err := parent.Wait(); signal == syscall.SIGINT {
				must(t, err)
				left, err := os.ReadDir(temp)
				must(t, err)
				equal(t, "the number of temporary files", len(left), 0)
			}
			f.eventually("every process to end", func() bool { return !isRunning("sleep "+duration) && !isRunning(temp) })
		})
	}
}

// TestAsAnOrdinaryUser runs the node's tests again as nobody, with the programs under /tmp.
func TestAsAnOrdinaryUser(t *testing.T) {
	if os.Geteuid() != 0 {
		t.Skip("the other tests already run as an ordinary user")
	}
	needPrograms(t, "oarlock-kube", "oarlock-exec")
	t.Parallel()
	home, err := os.MkdirTemp("", "oarlock-test-")
	must(t, err)
	defer os.RemoveAll(home)
	dir, bin := filepath.Join(home, "deploy/local"), filepath.Join(home, "bin")
	must(t, errors.Join(os.Chmod(home, 0o777), os.MkdirAll(dir, 0o755), os.Mkdir(bin, 0o755)))
	must(t, exec.Command("cp", executable(t), filepath.Join(binDir, "oarlock-kube"), filepath.Join(binDir, "oarlock-exec"), bin).Run())

	const nobody = 65534
	tests := exec.CommandContext(t.Context(), filepath.Join(bin, filepath.Base(executable(t))), "-test.run=^TestNode", "-test.parallel=8")
	tests.Dir, tests.Env = dir, []string{"PATH=/usr/bin:/bin", "TMPDIR=" + home, "CI=true"}
	tests.SysProcAttr = &syscall.SysProcAttr{Credential: &syscall.Credential{Uid: nobody, Gid: nobody}}
	if output, err := tests.CombinedOutput(); err != nil {
		t.Errorf("%v\n%s", err, output)
	}
}

func TestForbiddenNamespacesAreExplained(t *testing.T) {
	needPrograms(t, "oarlock-kube")
	t.Parallel()
	// The limit is that of a new user namespace, and binds nothing outside it.
	parent := exec.CommandContext(t.Context(), "sh", "-ec", `echo 0 >/proc/sys/user/max_user_namespaces; exec "$0"`, executable(t))
	parent.Env = append(os.Environ(), toolVariable+"=hold", "TMPDIR="+t.TempDir())
	const capSysResource = 24
	parent.SysProcAttr = &syscall.SysProcAttr{
		Cloneflags:  syscall.CLONE_NEWUSER,
		UidMappings: []syscall.SysProcIDMap{{ContainerID: 1000, HostID: os.Geteuid(), Size: 1}},
		GidMappings: []syscall.SysProcIDMap{{ContainerID: 1000, HostID: os.Getegid(), Size: 1}},
		AmbientCaps: []uintptr{capSysResource},
	}
	output, _ := parent.CombinedOutput()
	contains(t, string(output), "sudo sysctl user.max_user_namespaces")
}

// isRunning reports whether some process's command line contains a text.
func isRunning(text string) bool {
	paths, _ := filepath.Glob("/proc/[0-9]*/cmdline")
	return slices.ContainsFunc(paths, func(path string) bool {
		line, _ := os.ReadFile(path)
		return strings.Contains(strings.ReplaceAll(string(line), "\x00", " "), text)
	})
}
