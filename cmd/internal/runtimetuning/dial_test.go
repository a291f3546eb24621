package runtimetuning

import (
	"bytes"
	"errors"
	"io"
	"net"
	"syscall"
	"testing"

	"golang.org/x/net/nettest"
)

func dialPair(t *testing.T) (dialed net.Conn, accepted *net.TCPConn) {
	t.Helper()
	listener, err := net.ListenTCP("tcp", &net.TCPAddr{IP: net.IPv4(127, 0, 0, 1)})
	if err != nil {
		t.Fatal(err)
	}
	defer listener.Close()
	if dialed, err = Dial(t.Context(), "tcp", listener.Addr().String()); err != nil {
		t.Fatal(err)
	}
	if accepted, err = listener.AcceptTCP(); err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _, _ = dialed.Close(), accepted.Close() })
	return dialed, accepted
}

func TestADialedConnectionKeepsTheContractOfNetConn(t *testing.T) {
	nettest.TestConn(t, func() (net.Conn, net.Conn, func(), error) {
		dialed, accepted := dialPair(t)
		return dialed, accepted, func() { _, _ = dialed.Close(), accepted.Close() }, nil
	})
}

func TestAWriteLargerThanTheSocketsBufferArrivesWhole(t *testing.T) {
	dialed, accepted := dialPair(t)
	sent := bytes.Repeat([]byte("seventeen bytes.."), 1<<20)
	go func() {
		defer dialed.Close()
		if n, err := dialed.Write(sent); n != len(sent) || err != nil {
			t.Errorf("wrote %d of %d bytes: %v", n, len(sent), err)
		}
	}()
	if got, err := io.ReadAll(accepted); err != nil || !bytes.Equal(got, sent) {
		t.Errorf("read %d of %d bytes: %v", len(got), len(sent), err)
	}
}

// client-go retries a request by these two errors.
func TestAClosedAndAResetConnectionAreToldApart(t *testing.T) {
	for linger, want := range map[int]error{-1: io.EOF, 0: syscall.ECONNRESET} {
		dialed, accepted := dialPair(t)
		if err := errors.Join(accepted.SetLinger(linger), accepted.Close()); err != nil {
			t.Fatal(err)
		}
		if _, err := dialed.Read(make([]byte, 1)); !errors.Is(err, want) {
			t.Errorf("got %v, want %v", err, want)
		}
	}
}
