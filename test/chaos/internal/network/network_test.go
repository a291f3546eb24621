//go:build linux

package network

import (
	"net"
	"os"
	"testing"
	"time"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func TestACutDropsOneDirectionUntilItIsHealed(t *testing.T) {
	if os.Geteuid() != 0 {
		t.Skip("this needs root")
	}
	n, err := New()
	must(t, err)
	defer n.Close()
	listen := func() (hosts []*Host, socket *net.UDPConn) {
		host, err := n.AddHost()
		must(t, err)
		must(t, host.Do(func() error {
			socket, err = net.ListenUDP("udp4", &net.UDPAddr{IP: host.IP})
			return err
		}))
		t.Cleanup(func() { socket.Close() })
		must(t, socket.SetDeadline(time.Now().Add(time.Minute)))
		return []*Host{host}, socket
	}
	send := func(from, to *net.UDPConn, text string) {
		_, err := from.WriteTo([]byte(text), to.LocalAddr())
		must(t, err)
	}
	// deliver fails unless the text is the next to arrive.
	deliver := func(from, to *net.UDPConn, text string) {
		t.Helper()
		send(from, to, text)
		buffer := make([]byte, 100)
		size, err := to.Read(buffer)
		must(t, err)
		if got := string(buffer[:size]); got != text {
			t.Fatalf("got %q, want %q", got, text)
		}
	}
	hostA, a := listen()
	hostB, b := listen()
	deliver(a, b, "before the cuts")

	healFirst, err := n.Cut(hostA, hostB)
	must(t, err)
	healSecond, err := n.Cut(hostA, hostB)
	must(t, err)
	send(a, b, "through two cuts")
	must(t, healFirst())
	send(a, b, "through one cut")
	deliver(b, a, "the other way")
	must(t, healSecond())
	deliver(a, b, "after the cuts")
}
