//go:build linux

package sandbox

import (
	"fmt"
	"net/netip"
	"os"
	"syscall"

	"golang.org/x/sys/unix"

	"oarlock.dev/oarlock/deploy/local/internal/launch"
)

// A PodSpec says what a pod's containers share.
type PodSpec struct {
	Hostname    string
	HostNetwork bool
	// SharePIDs gives the containers one PID namespace, in which none of them is process 1.
	SharePIDs bool
}

// A Pod is the namespaces that some containers share.
type Pod struct {
	// IP is the loopback address for a pod in the host's network.
	IP netip.Addr

	host     *Host
	hostname string
	network  *os.File    // nil in the host's network
	pause    *os.Process // nil unless PIDs are shared
}

// NewPod makes a pod, which must be closed.
func (h *Host) NewPod(spec PodSpec) (_ *Pod, err error) {
	p := &Pod{IP: netip.AddrFrom4([4]byte{127, 0, 0, 1}), host: h, hostname: spec.Hostname}
	if !spec.HostNetwork {
		p.IP = h.network.allocate()
		if p.network, err = h.network.attach(p.IP); err != nil {
			h.network.release(p.IP)
			return nil, err
		}
	}
	if spec.SharePIDs {
		p.pause, err = os.StartProcess(self, []string{"pause"}, &os.ProcAttr{
			Env: launch.Env(launch.Pause),
			Sys: &syscall.SysProcAttr{Cloneflags: unix.CLONE_NEWPID},
		})
		if err != nil {
			p.Close()
			return nil, fmt.Errorf("make a PID namespace: %w", err)
		}
	}
	return p, nil
}

// Close ends any process that the containers left behind. Each container must have been waited for.
func (p *Pod) Close() {
	if p.pause != nil {
		// These fail only if it has ended.
		_ = p.pause.Kill()
		_, _ = p.pause.Wait()
	}
	if p.network != nil {
		p.network.Close()
		p.host.network.release(p.IP)
	}
}

// join moves the calling thread into some of a process's namespaces. A PID namespace is joined by its later children.
func join(process *os.Process, namespaces int) (err error) {
	if handleErr := process.WithHandle(func(pidfd uintptr) { err = unix.Setns(int(pidfd), namespaces) }); handleErr != nil {
		return handleErr
	}
	return os.NewSyscallError("setns", err)
}
