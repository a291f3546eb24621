package driver

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"net"
	"os"
	"path/filepath"
	"sync"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/backoff"
	"google.golang.org/grpc/connectivity"
	"google.golang.org/grpc/credentials/insecure"
	"k8s.io/apimachinery/pkg/util/wait"

	"oarlock.dev/oarlock/controller/api/storage"
	"oarlock.dev/oarlock/controller/internal/inpod/job"
)

const (
	// These two are Argo's: how long a plugin may take to make its socket, and then to accept a connection.
	pluginStartTimeout       = 2 * time.Minute
	defaultConnectionSeconds = 5

	pluginPoll = 50 * time.Millisecond
	// maxReply bounds a plugin's list of keys. gRPC's own limit, 4 MiB, would refuse a large folder.
	maxReply = 32 << 20
)

// Plugins connects to the pod's artifact plugins, once to each. Its methods may be called concurrently.
type Plugins struct {
	dir          string
	startTimeout time.Duration
	// timeouts are in seconds, by a plugin's name.
	timeouts map[string]int32

	// connections holds a func() (*grpc.ClientConn, error) for each plugin and time-out.
	connections sync.Map
}

// NewPlugins takes a job's ConnectionTimeouts.
func NewPlugins(timeouts map[string]int32) *Plugins {
	return &Plugins{dir: job.PluginsDir, startTimeout: pluginStartTimeout, timeouts: timeouts}
}

// Open returns the store of one artifact, once its plugin has accepted a connection.
func (p *Plugins) Open(ctx context.Context, a storage.Artifact) (*PluginStore, error) {
	a.Plugin = new(*a.Plugin)
	name := a.Plugin.Name
	a.Plugin.ConnectionTimeoutSeconds = cmp.Or(a.Plugin.ConnectionTimeoutSeconds, p.timeouts[name])
	seconds := cmp.Or(a.Plugin.ConnectionTimeoutSeconds, defaultConnectionSeconds)
	volume := filepath.Join(p.dir, name)
	key := storage.Plugin{Name: name, ConnectionTimeoutSeconds: seconds}
	connect, _ := p.connections.LoadOrStore(key, sync.OnceValues(func() (*grpc.ClientConn, error) {
		socket := filepath.Join(volume, job.PluginSocket)
		if err := awaitSocket(ctx, socket, p.startTimeout); err != nil {
			return nil, err
		}
		return connectTo(ctx, socket, time.Duration(seconds)*time.Second)
	}))
	conn, err := connect.(func() (*grpc.ClientConn, error))()
	if err != nil {
		return nil, fmt.Errorf("plugin %s: %w", name, err)
	}
	return newPluginStore(conn, a, volume), nil
}

func awaitSocket(ctx context.Context, socket string, timeout time.Duration) error {
	cause := fmt.Errorf("it did not listen on %s within %s; see its container's log", socket, timeout)
	ctx, cancel := context.WithTimeoutCause(ctx, timeout, cause)
	defer cancel()
	err := wait.PollUntilContextCancel(ctx, pluginPoll, true, func(context.Context) (bool, error) {
		_, err := os.Stat(socket)
		if errors.Is(err, fs.ErrNotExist) {
			return false, nil
		}
		return true, err
	})
	if wait.Interrupted(err) {
		return context.Cause(ctx)
	}
	return err
}

// connectTo returns a connection that is ready. gRPC keeps trying until the time-out.
func connectTo(ctx context.Context, socket string, timeout time.Duration) (*grpc.ClientConn, error) {
	steady := backoff.Config{BaseDelay: pluginPoll, MaxDelay: pluginPoll}
	conn, err := grpc.NewClient("unix://"+socket,
		grpc.WithTransportCredentials(insecure.NewCredentials()),
		grpc.WithConnectParams(grpc.ConnectParams{Backoff: steady, MinConnectTimeout: timeout}),
		grpc.WithDefaultCallOptions(grpc.ForceCodec(messageCodec{}), grpc.MaxCallRecvMsgSize(maxReply)))
	if err != nil {
		return nil, err
	}
	connecting, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	conn.Connect()
	for state := conn.GetState(); state != connectivity.Ready; state = conn.GetState() {
		if !conn.WaitForStateChange(connecting, state) {
			conn.Close()
			//nolint:errorlint // If the cause were wrapped, Retry would take it for transient.
			return nil, cmp.Or(ctx.Err(), fmt.Errorf("no connection within %s: %v", timeout, refusal(socket)))
		}
	}
	return conn, nil
}

// refusal says why a socket gives no connection, which gRPC keeps to itself.
func refusal(socket string) error {
	conn, err := net.Dial("unix", socket)
	if err != nil {
		return err
	}
	conn.Close()
	return fmt.Errorf("nothing answers in gRPC on %s", socket)
}
