//go:build linux

// Package network makes hosts, each a network namespace, joined by a router that can drop the packets from one to another.
//
// The namespaces have no names and no link to the machine's own network. The kernel removes them once the
// Network is closed, or its process has died, and whatever was started in them has ended. It needs root.
package network

import (
	"context"
	"errors"
	"fmt"
	"net"
	"os"
	"runtime"
	"sync/atomic"

	"github.com/vishvananda/netlink"
	"golang.org/x/sys/unix"
)

// threadNamespace is the network namespace of whichever thread opens it.
const threadNamespace = "/proc/thread-self/ns/net"

// A Network is a router and its hosts.
type Network struct {
	router namespace
	hosts  []*Host
	cuts   atomic.Uint32
}

// A Host has one address, and a route to every other host.
type Host struct {
	IP        net.IP
	namespace namespace
}

// New returns a network with no hosts.
func New() (*Network, error) {
	router, err := newNamespace()
	if err != nil {
		return nil, err
	}
	err = router.do(func() error {
		// Checking the way back would make every cut a cut in both directions.
		return errors.Join(sysctl("ip_forward", "1"), sysctl("conf/all/rp_filter", "0"), sysctl("conf/default/rp_filter", "0"))
	})
	if err != nil {
		return nil, errors.Join(err, router.Close())
	}
	return &Network{router: router}, nil
}

func sysctl(name, value string) error {
	return os.WriteFile("/proc/sys/net/ipv4/"+name, []byte(value), 0)
}

// AddHost must not be called concurrently.
func (n *Network) AddHost() (*Host, error) {
	own, err := newNamespace()
	if err != nil {
		return nil, err
	}
	subnet := byte(len(n.hosts))
	host, gateway := &Host{IP: net.IPv4(10, 77, subnet, 2), namespace: own}, net.IPv4(10, 77, subnet, 1)
	n.hosts = append(n.hosts, host)

	veth := netlink.NewVeth(netlink.NewLinkAttrs())
	veth.Name, veth.PeerName, veth.PeerNamespace = fmt.Sprint("host", subnet), "eth0", netlink.NsFd(own.Fd())
	err = n.router.do(func() error { return errors.Join(netlink.LinkAdd(veth), bringUp(veth.Name, gateway)) })
	if err != nil {
		return nil, fmt.Errorf("link a host to the router: %w", err)
	}
	return host, host.Do(func() error {
		return errors.Join(bringUp(veth.PeerName, host.IP), netlink.RouteAdd(&netlink.Route{Gw: gateway}))
	})
}

func bringUp(name string, ip net.IP) error {
	link, err := netlink.LinkByName(name)
	if err != nil {
		return err
	}
	address := &netlink.Addr{IPNet: &net.IPNet{IP: ip, Mask: net.CIDRMask(24, 32)}}
	return errors.Join(netlink.AddrAdd(link, address), netlink.LinkSetUp(link))
}

// Cut silently drops every packet from some hosts to others, until it is healed. Cuts may overlap.
func (n *Network) Cut(from, to []*Host) (heal func() error, err error) {
	// A priority of its own tells a cut's rules from another's. All come before the main table's.
	const priorities = 30000
	priority := 1 + int(n.cuts.Add(1)%priorities)
	forEachRule := func(apply func(*netlink.Rule) error) error {
		return n.router.do(func() (err error) {
			for _, source := range from {
				for _, destination := range to {
					rule := netlink.NewRule()
					rule.Type, rule.Priority = unix.RTN_BLACKHOLE, priority
					rule.Src, rule.Dst = netlink.NewIPNet(source.IP), netlink.NewIPNet(destination.IP)
					err = errors.Join(err, apply(rule))
				}
			}
			return err
		})
	}
	return func() error { return forEachRule(netlink.RuleDel) }, forEachRule(netlink.RuleAdd)
}

// Dial connects to an IP:PORT from the router, which no cut affects.
func (n *Network) Dial(ctx context.Context, network, address string) (conn net.Conn, err error) {
	err = n.router.do(func() error {
		conn, err = new(net.Dialer).DialContext(ctx, network, address)
		return err
	})
	return conn, err
}

// Close lets go of every namespace.
func (n *Network) Close() error {
	err := n.router.Close()
	for _, host := range n.hosts {
		err = errors.Join(err, host.namespace.Close())
	}
	return err
}

// Do calls work on the host. The sockets and processes that its goroutine makes stay there.
func (h *Host) Do(work func() error) error { return h.namespace.do(work) }

type namespace struct{ *os.File }

func newNamespace() (made namespace, err error) {
	err = visit(func() error { return unix.Unshare(unix.CLONE_NEWNET) }, func() error {
		const loopbackIndex = 1
		if err := netlink.LinkSetUp(&netlink.Device{LinkAttrs: netlink.LinkAttrs{Index: loopbackIndex}}); err != nil {
			return err
		}
		made.File, err = os.Open(threadNamespace)
		return err
	})
	return made, err
}

func (n namespace) enter() error { return unix.Setns(int(n.Fd()), unix.CLONE_NEWNET) }

func (n namespace) do(work func() error) error { return visit(n.enter, work) }

// visit moves this thread to another namespace for as long as work takes.
func visit(enter, work func() error) error {
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	home, err := os.Open(threadNamespace)
	if err != nil {
		return err
	}
	defer home.Close()
	if err := enter(); err != nil {
		return fmt.Errorf("enter a network namespace: %w", err)
	}
	defer func() {
		if err := (namespace{home}).enter(); err != nil {
			panic(err) // Other goroutines would run on this thread, in the wrong network.
		}
	}()
	return work()
}
