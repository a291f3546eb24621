package controller

import (
	"context"
	"crypto/tls"
	"fmt"
	"os"
	"strings"
	"time"

	"go.etcd.io/etcd/api/v3/etcdserverpb"
	"go.etcd.io/etcd/client/pkg/v3/transport"
	clientv3 "go.etcd.io/etcd/client/v3"
	"google.golang.org/grpc"
	"google.golang.org/grpc/backoff"

	"oarlock.dev/oarlock/telemetry"
)

const (
	// etcdTimeout bounds a connection attempt, a ping and the first read.
	etcdTimeout = 2 * time.Second
	// etcdPingEvery is the shortest interval that gRPC allows.
	etcdPingEvery = 10 * time.Second
	// etcdWindow is HTTP/2's flow-control window. Unless it is fixed, gRPC sends a ping after each reply to size it.
	etcdWindow = 4 << 20
)

// etcdReconnect replaces gRPC's back-off, which grows to two minutes: no shard is worked meanwhile.
var etcdReconnect = grpc.ConnectParams{
	Backoff:           backoff.Config{BaseDelay: 50 * time.Millisecond, Multiplier: 1.6, Jitter: 0.2, MaxDelay: time.Second},
	MinConnectTimeout: etcdTimeout,
}

// connectEtcd keeps a client only once a read with it has succeeded. So each try reads the certificate and password afresh.
func (p *process) connectEtcd(ctx context.Context) (err error) {
	if p.etcd != nil {
		return nil
	}
	if p.etcd, err = p.dialEtcd(ctx); err != nil {
		return fmt.Errorf("etcd at %s: %w", strings.Join(p.Etcd.Endpoints, ", "), err)
	}
	return nil
}

func (p *process) dialEtcd(ctx context.Context) (*clientv3.Client, error) {
	tlsConfig, err := p.etcdTLS(ctx)
	if err != nil {
		return nil, err
	}
	config := clientv3.Config{
		Endpoints:            p.Etcd.Endpoints,
		TLS:                  tlsConfig,
		Username:             p.Etcd.User,
		DialTimeout:          etcdTimeout,
		DialKeepAliveTime:    etcdPingEvery,
		DialKeepAliveTimeout: etcdTimeout,
		DialOptions: []grpc.DialOption{
			telemetry.EtcdSpans(), grpc.WithConnectParams(etcdReconnect),
			grpc.WithStaticStreamWindowSize(etcdWindow), grpc.WithStaticConnWindowSize(etcdWindow),
		},
		Logger: telemetry.EtcdLogger(p.Log),
	}
	if p.Etcd.PasswordFile != "" {
		password, err := os.ReadFile(p.Etcd.PasswordFile)
		if err != nil {
			return nil, err
		}
		config.Password = strings.TrimRight(string(password), "\r\n")
	}
	client, err := clientv3.New(config)
	if err != nil {
		return nil, err
	}
	// The client's own calls wait for a connection and then only say "deadline exceeded". This one says why.
	ctx, cancel := context.WithTimeout(ctx, etcdTimeout)
	defer cancel()
	read := &etcdserverpb.RangeRequest{Key: []byte(p.Etcd.Prefix + "/")}
	if _, err := etcdserverpb.NewKVClient(client.ActiveConnection()).Range(ctx, read); err != nil {
		client.Close()
		return nil, err
	}
	return client, nil
}

func (p *process) etcdTLS(ctx context.Context) (*tls.Config, error) {
	o := p.Etcd
	switch {
	case o.AutoTLS:
		return etcdIdentity(ctx, p.clients.own.Secrets(p.Namespace), o.Endpoints)
	case o.CAFile != "" || o.CertFile != "":
		return transport.TLSInfo{TrustedCAFile: o.CAFile, CertFile: o.CertFile, KeyFile: o.KeyFile}.ClientConfig()
	}
	return nil, nil
}
