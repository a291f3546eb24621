//go:build !linux

package runtimetuning

import "net"

func withoutMonitor(conn net.Conn) (net.Conn, error) { return conn, nil }
