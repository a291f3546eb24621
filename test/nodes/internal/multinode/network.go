//go:build linux

package multinode

import (
	"errors"
	"fmt"
	"net"
	"os"

	"github.com/vishvananda/netlink"
	"golang.org/x/sys/unix"
)

// nodeInterface is a node's end of its link.
const nodeInterface = "eth0"

// A link joins the node of that number to the router.
type link byte

func (l link) name() string     { return fmt.Sprint("node", l) }
func (l link) routerIP() net.IP { return net.IPv4(10, 77, byte(l), 1) }
func (l link) nodeIP() net.IP   { return net.IPv4(10, 77, byte(l), 2) }
func (l link) pods() *net.IPNet { return subnet(net.IPv4(10, 244, byte(l), 0)) }

func subnet(ip net.IP) *net.IPNet { return &net.IPNet{IP: ip, Mask: net.CIDRMask(24, 32)} }

func setUpRouter() error {
	// What is sent to a node whose link is down must get no answer, not even "unreachable".
	nowhere := &netlink.Route{Type: unix.RTN_BLACKHOLE, Dst: &net.IPNet{IP: net.IPv4(10, 0, 0, 0), Mask: net.CIDRMask(8, 32)}}
	return errors.Join(bringUp("lo", netlink.NewIPNet(net.ParseIP(controlPlaneIP))), netlink.RouteAdd(nowhere), forward())
}

// create is called at the router. It puts the other end in the network namespace of a process.
func (l link) create(pid int) error {
	veth := netlink.NewVeth(netlink.NewLinkAttrs())
	veth.Name, veth.PeerName, veth.PeerNamespace = l.name(), nodeInterface, netlink.NsPid(pid)
	if err := netlink.LinkAdd(veth); err != nil {
		return fmt.Errorf("add link %s: %w", l.name(), err)
	}
	return l.up()
}

// up is called at the router.
func (l link) up() error {
	return errors.Join(bringUp(l.name(), subnet(l.routerIP())), netlink.RouteReplace(&netlink.Route{Dst: l.pods(), Gw: l.nodeIP()}))
}

// apply is called at the router, to take the link down or remove it.
func (l link) apply(change func(netlink.Link) error) error {
	device, err := netlink.LinkByName(l.name())
	if err != nil {
		return err
	}
	return change(device)
}

// join is called at the node.
func (l link) join() error {
	return errors.Join(bringUp("lo", netlink.NewIPNet(net.IPv4(127, 0, 0, 1))), bringUp(nodeInterface, subnet(l.nodeIP())),
		netlink.RouteAdd(&netlink.Route{Gw: l.routerIP()}), forward())
}

func bringUp(name string, address *net.IPNet) error {
	device, err := netlink.LinkByName(name)
	if err != nil {
		return err
	}
	return errors.Join(netlink.AddrReplace(device, &netlink.Addr{IPNet: address}), netlink.LinkSetUp(device))
}

// forward changes a setting that each network namespace has for itself.
func forward() error { return os.WriteFile("/proc/sys/net/ipv4/ip_forward", []byte("1"), 0) }
