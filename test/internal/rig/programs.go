package rig

import (
	"math/rand/v2"
	"net"
	"os"
	"os/exec"
	"strconv"
	"strings"
	"testing"
)

// Command returns a program that works on the cluster as its administrator, and ends with the test.
func (c *Cluster) Command(t *testing.T, program string, args ...string) *exec.Cmd {
	command := exec.CommandContext(t.Context(), program, args...)
	command.Env = append(os.Environ(), "KUBECONFIG="+c.kubeconfig)
	return command
}

// Run returns all that such a program prints, and ends the test if it fails.
func (c *Cluster) Run(t *testing.T, program string, args ...string) string {
	t.Helper()
	out, err := c.Command(t, program, args...).CombinedOutput()
	if err != nil {
		t.Fatalf("%s %s: %v\n%s", program, strings.Join(args, " "), err, out)
	}
	return string(out)
}

// Oarlock is Run for bin/oarlock.
func (c *Cluster) Oarlock(t *testing.T, args ...string) string {
	t.Helper()
	return c.Run(t, InRepository("bin/oarlock"), args...)
}

// FreePort returns an unused port on loopback. It is lower than the ports that the system and dbtest hand out, so nothing
// else takes it before the caller's program listens.
func FreePort(t *testing.T) (port int) {
	t.Helper()
	Await(t, "a free port", func() bool {
		port = 10_000 + rand.IntN(10_000)
		listener, err := net.Listen("tcp", "127.0.0.1:"+strconv.Itoa(port))
		return err == nil && listener.Close() == nil
	})
	return port
}

// Program returns the path of a program from outside the repository. Without it, see Missing.
func Program(t *testing.T, name string) string {
	t.Helper()
	path, err := exec.LookPath(name)
	if err != nil {
		Missing(t, name)
	}
	return path
}
