package main

import (
	"net/url"

	"go.etcd.io/etcd/server/v3/embed"
)

type etcdOptions struct {
	dir      string
	endpoint string
	fsync    bool
}

// startEtcd starts a single member that listens on a Unix socket and nowhere else.
// It does not wait for the election: clients do that, while the API server is being put together.
func startEtcd(o etcdOptions) (*embed.Etcd, error) {
	endpoint, err := url.Parse(o.endpoint)
	if err != nil {
		return nil, err
	}
	cfg := embed.NewConfig()
	cfg.Dir = o.dir
	cfg.ListenClientUrls = []url.URL{*endpoint}
	cfg.AdvertiseClientUrls = []url.URL{*endpoint}
	cfg.ListenPeerUrls = nil
	cfg.EnableGRPCGateway = false
	cfg.UnsafeNoFsync = !o.fsync
	cfg.LogLevel = "error"
	// A lone member cannot lose an election, but it waits out one timeout before it calls the first.
	cfg.TickMs, cfg.ElectionMs = 20, 100
	cfg.AutoCompactionMode, cfg.AutoCompactionRetention = embed.CompactorModePeriodic, "10m"
	cfg.QuotaBackendBytes = 8 << 30 // the most that etcd recommends
	return embed.StartEtcd(cfg)
}
