//go:build linux

package sandbox

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"os"
	"sync"

	"github.com/vishvananda/netlink"
	"golang.org/x/sys/unix"
)

// A network is a bridge, in a namespace of its own, that joins the pods. It has no route to anywhere else.
type network struct {
	namespace *os.File
	links     *netlink.Handle
	bridge    int
	gateway   netip.Prefix

	mu    sync.Mutex
	last  netip.Addr
	inUse map[netip.Addr]bool
}

func newNetwork(gateway netip.Prefix) (*network, error) {
	n := &network{gateway: gateway, last: gateway.Addr(), inUse: map[netip.Addr]bool{gateway.Addr(): true}}
	return n, onOwnThread(func() (err error) {
		if n.namespace, n.links, err = enterNewNetwork(); err != nil {
			return err
		}
		bridge := &netlink.Bridge{LinkAttrs: netlink.NewLinkAttrs(), MulticastSnooping: new(false)}
		bridge.Name, bridge.HardwareAddr = "pods", hardwareAddress(gateway.Addr())
		if err := n.links.LinkAdd(bridge); err != nil {
			return fmt.Errorf("add a bridge: %w", err)
		}
		n.bridge = bridge.Index
		return n.bringUp(n.links, bridge, gateway.Addr())
	})
}

// enterNewNetwork moves the calling thread to a network namespace that has only loopback.
func enterNewNetwork() (*os.File, *netlink.Handle, error) {
	if err := unix.Unshare(unix.CLONE_NEWNET); err != nil {
		return nil, nil, fmt.Errorf("make a network namespace: %w", err)
	}
	// Neither is essential. The first spares each link IPv6's announcements, the second is as containerd has it.
	_ = os.WriteFile("/proc/sys/net/ipv6/conf/default/disable_ipv6", []byte("1"), 0)
	_ = os.WriteFile("/proc/sys/net/ipv4/ip_unprivileged_port_start", []byte("0"), 0)

	links, err := netlink.NewHandle(unix.NETLINK_ROUTE)
	if err != nil {
		return nil, nil, err
	}
	const loopbackIndex = 1
	var namespace *os.File
	if err = links.LinkSetUp(&netlink.Device{LinkAttrs: netlink.LinkAttrs{Index: loopbackIndex}}); err == nil {
		namespace, err = os.Open("/proc/thread-self/ns/net")
	}
	if err != nil {
		links.Close()
		return nil, nil, err
	}
	return namespace, links, nil
}

func (n *network) bringUp(links *netlink.Handle, link netlink.Link, ip netip.Addr) error {
	address := &netlink.Addr{IPNet: &net.IPNet{IP: ip.AsSlice(), Mask: net.CIDRMask(n.gateway.Bits(), ip.BitLen())}}
	return errors.Join(links.AddrAdd(link, address), links.LinkSetUp(link))
}

// hardwareAddress follows from the IP, so that no neighbour's cache is ever wrong.
func hardwareAddress(ip netip.Addr) net.HardwareAddr {
	return append(net.HardwareAddr{0x02, 0x00}, ip.AsSlice()...)
}

// attach makes a namespace that is linked to the bridge. The kernel removes both once the file is closed.
func (n *network) attach(ip netip.Addr) (namespace *os.File, err error) {
	err = onOwnThread(func() error {
		var links *netlink.Handle
		if namespace, links, err = enterNewNetwork(); err != nil {
			return err
		}
		defer links.Close()
		veth := netlink.NewVeth(netlink.NewLinkAttrs())
		veth.Name, veth.Flags, veth.MasterIndex = fmt.Sprintf("pod%x", ip.AsSlice()), net.FlagUp, n.bridge
		veth.PeerName, veth.PeerHardwareAddr, veth.PeerNamespace = "eth0", hardwareAddress(ip), netlink.NsFd(namespace.Fd())
		// One queue, not one for each processor, and so fewer sysfs entries to make.
		veth.NumTxQueues, veth.NumRxQueues = 1, 1
		if err := n.links.LinkAdd(veth); err != nil {
			return fmt.Errorf("add a veth pair: %w", err)
		}
		eth0, err := links.LinkByName(veth.PeerName)
		if err != nil {
			return err
		}
		return n.bringUp(links, eth0, ip)
	})
	if err != nil && namespace != nil {
		namespace.Close()
	}
	return namespace, err
}

// allocate goes round the whole network before it reuses an address. The caller keeps fewer pods than there are addresses.
func (n *network) allocate() netip.Addr {
	n.mu.Lock()
	defer n.mu.Unlock()
	for n.last = n.last.Next(); ; n.last = n.last.Next() {
		if broadcast := !n.gateway.Contains(n.last.Next()); broadcast {
			n.last = n.gateway.Addr()
		}
		if !n.inUse[n.last] {
			n.inUse[n.last] = true
			return n.last
		}
	}
}

func (n *network) release(ip netip.Addr) {
	n.mu.Lock()
	defer n.mu.Unlock()
	delete(n.inUse, ip)
}

// inNetwork runs work in a network namespace, or the host's if that is nil. Sockets stay where they were made.
func inNetwork(namespace *os.File, work func() error) error {
	return onOwnThread(func() error {
		if namespace != nil {
			if err := unix.Setns(int(namespace.Fd()), unix.CLONE_NEWNET); err != nil {
				return fmt.Errorf("enter a network namespace: %w", err)
			}
		}
		return work()
	})
}

// Listen accepts connections from pods, on a port of the gateway.
func (h *Host) Listen(port uint16) (listener net.Listener, err error) {
	err = inNetwork(h.network.namespace, func() error {
		listener, err = net.Listen("tcp4", netip.AddrPortFrom(h.network.gateway.Addr(), port).String())
		return err
	})
	return listener, err
}

// Dial makes a TCP connection, as the pod's node would, to an address whose host is an IP or "localhost".
func (p *Pod) Dial(ctx context.Context, address string) (net.Conn, error) {
	if p.network == nil {
		return dialFrom(ctx, nil, address)
	}
	return p.host.Dial(ctx, address)
}

// Dial makes a TCP connection from the gateway of the pods' network.
func (h *Host) Dial(ctx context.Context, address string) (net.Conn, error) {
	return dialFrom(ctx, h.network.namespace, address)
}

func dialFrom(ctx context.Context, from *os.File, address string) (conn net.Conn, err error) {
	err = inNetwork(from, func() error {
		// With no fallback to race, the socket is made on this thread.
		conn, err = (&net.Dialer{FallbackDelay: -1}).DialContext(ctx, "tcp", address)
		return err
	})
	return conn, err
}
