//go:build linux

package chaos

import (
	"os"
	"os/exec"
	"path/filepath"
	"sync"
	"syscall"

	"oarlock.dev/oarlock/test/chaos/internal/network"
)

// A server is a program that has a host to itself, and is stopped and started again there.
type server struct {
	name string
	host *network.Host
	// path is the program, and args begin with the name that it is run under.
	path string
	args []string
	bed  *bed

	mu      sync.Mutex
	current *process // nil once it has been told to end
}

type process struct {
	*os.Process
	done chan struct{}
}

func (s *server) logPath() string { return filepath.Join(s.bed.dir, "logs", s.name+".log") }

// start runs the program. If that ends unasked, the run fails.
func (s *server) start() error {
	log, err := os.OpenFile(s.logPath(), os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o600)
	if err != nil {
		return err
	}
	defer log.Close()
	cmd := &exec.Cmd{Path: s.path, Args: s.args, Stdout: log, Stderr: log, SysProcAttr: &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL}}
	if err := s.host.Do(func() error { return startFavoured(cmd) }); err != nil {
		return err
	}
	p := &process{Process: cmd.Process, done: make(chan struct{})}
	s.swap(p)
	go func() {
		defer close(p.done)
		if err := cmd.Wait(); s.running() == p {
			s.bed.failf("%s ended unasked (%v): see %s", s.name, err, s.logPath())
		}
	}()
	return nil
}

// startFavoured starts a program with a higher priority than the load, so that on a busy machine leases are lost to the
// faults and not to starvation. The caller's thread must be locked, because the child inherits that thread's priority.
func startFavoured(cmd *exec.Cmd) error {
	const thisThread, favoured, usual = 0, -10, 0
	_ = syscall.Setpriority(syscall.PRIO_PROCESS, thisThread, favoured) // Without the permission, the run is only slower.
	defer func() { _ = syscall.Setpriority(syscall.PRIO_PROCESS, thisThread, usual) }()
	return cmd.Start()
}

// stop sends a signal that should end the program, if that is running, and waits until it has.
func (s *server) stop(signal syscall.Signal) error {
	p := s.swap(nil)
	if p == nil {
		return nil
	}
	_ = p.Signal(signal) // It fails only if the process has ended, which has been reported.
	if signal == syscall.SIGKILL {
		<-p.done
		return nil
	}
	return s.bed.await(s.name+" to leave", func() bool { return closed(p.done) })
}

func (s *server) swap(next *process) (previous *process) {
	s.mu.Lock()
	defer s.mu.Unlock()
	previous, s.current = s.current, next
	return previous
}

func (s *server) running() *process {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.current
}

func closed(c <-chan struct{}) bool {
	select {
	case <-c:
		return true
	default:
		return false
	}
}

func hostsOf(servers ...*server) (hosts []*network.Host) {
	for _, s := range servers {
		hosts = append(hosts, s.host)
	}
	return hosts
}
