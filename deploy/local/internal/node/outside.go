//go:build linux

package node

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"log/slog"
	"net"
	"net/netip"
	"os"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"

	"oarlock.dev/oarlock/internal/podnet"
)

// isTransfer reports whether the container runs oarlock-io.
func (c *container) isTransfer() bool {
	return c.spec.Image == c.run.node.HelperImage && slices.Contains(c.spec.Command, ioPath)
}

// inHostNetwork is true of oarlock-io too, which must reach stores and servers, unless it talks to plugins in its own pod.
func (c *container) inHostNetwork() bool {
	spec := &c.run.pod.Spec
	callsPlugins := c.spec.Name == "main" && slices.ContainsFunc(spec.InitContainers, func(c corev1.Container) bool { return isSidecar(&c) })
	return spec.HostNetwork || c.isTransfer() && !callsPlugins
}

// servePodNetwork lets oarlock-io back into the pods' network.
func (n *node) servePodNetwork() error {
	// A socket's path holds 107 bytes, and the folder's may be longer.
	dir, err := os.Open(n.scratch())
	if err != nil {
		return err
	}
	defer dir.Close()
	listener, err := net.Listen("unix", fmt.Sprintf("/proc/self/fd/%d/%s", dir.Fd(), podSocket))
	if err := cmp.Or(err, os.Chmod(n.scratch(podSocket), 0o666)); err != nil {
		return err
	}
	go carry(listener, func(caller net.Conn) net.Conn {
		return podnet.Answer(caller, func(address string) (net.Conn, error) {
			if to, err := netip.ParseAddrPort(address); err != nil || !n.Gateway.Contains(to.Addr()) {
				return nil, fmt.Errorf("%s is not a pod's address", address)
			}
			return n.host.Dial(context.Background(), address)
		})
	})
	return nil
}

// carry joins each connection of a listener to the one that onward makes for it, unless that is nil.
func carry(listener net.Listener, onward func(net.Conn) net.Conn) {
	for {
		caller, err := listener.Accept()
		if err != nil {
			slog.Warn("Cannot accept a pod's connection", "error", err)
			time.Sleep(time.Second)
			continue
		}
		go func() {
			defer caller.Close()
			server := onward(caller)
			if server == nil {
				return
			}
			// Either side's error means only that the connection has ended.
			go func() {
				defer server.Close()
				_, _ = io.Copy(server, caller)
			}()
			_, _ = io.Copy(caller, server)
		}()
	}
}
