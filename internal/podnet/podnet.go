// Package podnet connects this machine's network to the embedded cluster's pod network, to which there is no route. In the
// embedded cluster oarlock-io runs in the machine's network, so that it can reach stores and servers. It uses this package
// to reach a pod.
//
// oarlock-io runs in the former there, to reach stores and servers, and comes through here to reach a pod.
// A caller connects to [Socket] and sends the pod's address on one line. On success the node answers with an empty line, and
// then forwards bytes both ways. On failure it answers with the cause.
package podnet

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"strings"
)

const (
	// Env is set to the pods' addresses, as a prefix, in a container that has Socket.
	Env = "OARLOCK_POD_NETWORK"
	// Socket is where such a container asks for a connection to a pod.
	Socket = "/run/oarlock-pods.sock"

	maxLine = 1024
)

// Dial connects to a pod's IP and port.
func Dial(ctx context.Context, address string) (net.Conn, error) {
	conn, err := new(net.Dialer).DialContext(ctx, "unix", Socket)
	if err != nil {
		return nil, err
	}
	defer context.AfterFunc(ctx, func() { conn.Close() })()
	_, err = fmt.Fprintln(conn, address)
	cause, readErr := readLine(conn)
	if err = errors.Join(err, readErr); cause != "" {
		err = errors.New(cause)
	}
	if err != nil {
		conn.Close()
		return nil, &net.OpError{Op: "dial", Net: "tcp", Err: err}
	}
	return conn, nil
}

// Answer reads a caller's address, and returns the connection that dial makes to it, or nil.
func Answer(caller net.Conn, dial func(address string) (net.Conn, error)) net.Conn {
	address, err := readLine(caller)
	if err != nil {
		return nil
	}
	pod, err := dial(address)
	if err != nil {
		fmt.Fprintln(caller, strings.TrimPrefix(err.Error(), "dial tcp "))
		return nil
	}
	fmt.Fprintln(caller)
	return pod
}

// readLine reads no byte past the line.
func readLine(r io.Reader) (string, error) {
	var line []byte
	for next := make([]byte, 1); len(line) < maxLine; line = append(line, next[0]) {
		if _, err := io.ReadFull(r, next); err != nil || next[0] == '\n' {
			return string(line), err
		}
	}
	return "", errors.New("the line is too long")
}
