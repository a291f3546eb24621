package runtimetuning

import (
	"context"
	"net"
	"time"
)

// Dial connects to the API server, with the same timeouts as client-go's own dialer.
func Dial(ctx context.Context, network, address string) (net.Conn, error) {
	conn, err := (&net.Dialer{Timeout: 30 * time.Second, KeepAlive: 30 * time.Second}).DialContext(ctx, network, address)
	if err != nil {
		return nil, err
	}
	return withoutMonitor(conn)
}
