// Command oarlock-kube is the control plane of Oarlock's embedded cluster: etcd, kube-apiserver and the few
// controllers that workflows depend on, in one process.
//
// It is started by package deploy/local, which generates its credentials and hands it a listening socket as file
// descriptor 3. Arguments after "--" go to kube-apiserver. It has no orderly shutdown: etcd is safe against a crash
// at any point, so a signal simply ends the process.
package main

import (
	"context"
	"flag"
	"fmt"
	"net"
	"os"
	"runtime/debug"
)

// listenerFD is the API server's socket. The parent opens it, so that no port is chosen in one place and bound in another.
const listenerFD = 3

// gcPercent trades memory for processor time, which the workflows need, unless GOGC is set.
const gcPercent = 300

type settings struct {
	etcd          etcdOptions
	rootCAFile    string
	openAPI       bool
	apiServerArgs []string
}

func main() {
	var o settings
	flag.StringVar(&o.etcd.dir, "etcd-dir", "", "folder for etcd's data")
	flag.StringVar(&o.etcd.endpoint, "etcd-endpoint", "", "unix:// URL at which etcd listens")
	flag.BoolVar(&o.etcd.fsync, "fsync", true, "make each write durable before it is acknowledged")
	flag.StringVar(&o.rootCAFile, "root-ca-file", "", "certificate to publish in each namespace")
	flag.BoolVar(&o.openAPI, "openapi", true, "publish the schemas of the built-in kinds, for kubectl; this slows the start")
	flag.Parse()
	o.apiServerArgs = flag.Args()
	if o.etcd.dir == "" || o.etcd.endpoint == "" || o.rootCAFile == "" {
		fmt.Fprintln(os.Stderr, "oarlock-kube is started by `oarlock run` and `oarlock up`, not by hand")
		os.Exit(2)
	}
	if os.Getenv("GOGC") == "" {
		debug.SetGCPercent(gcPercent)
	}
	if err := run(context.Background(), o); err != nil {
		fmt.Fprintln(os.Stderr, "oarlock-kube:", err)
		os.Exit(1)
	}
}

// run returns only when a part has failed.
func run(ctx context.Context, o settings) error {
	rootCA, err := os.ReadFile(o.rootCAFile)
	if err != nil {
		return err
	}
	listener, err := net.FileListener(os.NewFile(listenerFD, "listener"))
	if err != nil {
		return fmt.Errorf("inherit the API server's socket: %w", err)
	}
	etcd, err := startEtcd(o.etcd)
	if err != nil {
		return fmt.Errorf("start etcd: %w", err)
	}
	server, err := newAPIServer(ctx, listener, o)
	if err != nil {
		return fmt.Errorf("configure kube-apiserver: %w", err)
	}

	failed := make(chan error, 2)
	go func() { failed <- fmt.Errorf("kube-apiserver: %w", server.run(ctx)) }()
	go func() { failed <- fmt.Errorf("controllers: %w", runControllers(ctx, server.loopback, string(rootCA))) }()
	select {
	case err := <-failed:
		return err
	case err := <-etcd.Err():
		return fmt.Errorf("etcd: %w", err)
	}
}
