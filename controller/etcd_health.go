package controller

import (
	"context"
	"net/http"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"k8s.io/apimachinery/pkg/util/wait"

	"oarlock.dev/oarlock/controller/internal/observe/metrics"
)

const (
	etcdHealthEvery   = 10 * time.Second
	etcdHealthTimeout = 5 * time.Second
)

// watchEtcdMembers reports how many of etcd's endpoints are down. Nothing else would show it, as work goes on without one.
func (p *process) watchEtcdMembers(ctx context.Context) (stop func()) {
	var count atomic.Int64
	stopGauge := metrics.RegisterCollector(func(r metrics.Reading) { r.Add(metrics.EtcdMembersDown, float64(count.Load())) })
	ctx, cancel := context.WithCancel(ctx)
	var watch sync.WaitGroup
	// A single endpoint says nothing of the members behind it, and its loss shows in every shard.
	if len(p.Etcd.Endpoints) > 1 {
		watch.Go(func() { p.pollEtcdMembers(ctx, &count) })
	}
	return func() {
		cancel()
		watch.Wait()
		stopGauge()
	}
}

func (p *process) pollEtcdMembers(ctx context.Context, count *atomic.Int64) {
	var client *http.Client
	var before []string
	wait.UntilWithContext(ctx, func(ctx context.Context) {
		if client == nil {
			identity, err := p.etcdTLS(ctx)
			if err != nil {
				return
			}
			client = &http.Client{Timeout: etcdHealthTimeout, Transport: &http.Transport{TLSClientConfig: identity, DisableKeepAlives: true}}
		}
		down := slices.DeleteFunc(slices.Clone(p.Etcd.Endpoints), func(endpoint string) bool { return !etcdIsDown(ctx, client, endpoint) })
		if ctx.Err() != nil || slices.Equal(down, before) {
			return
		}
		before = down
		count.Store(int64(len(down)))
		if len(down) > 0 {
			p.Log.Warn("Members of etcd are down", "endpoints", down)
		} else {
			p.Log.Info("Every member of etcd is up")
		}
	}, etcdHealthEvery)
}

// etcdIsDown asks over HTTP, which needs no login. A member that serves only gRPC on this port refuses the request, and so is up.
func etcdIsDown(ctx context.Context, client *http.Client, endpoint string) bool {
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, strings.TrimSuffix(endpoint, "/")+"/health", nil)
	if err != nil || !strings.HasPrefix(request.URL.Scheme, "http") {
		return false
	}
	response, err := client.Do(request)
	if err != nil {
		return true
	}
	defer response.Body.Close()
	return response.StatusCode == http.StatusServiceUnavailable
}
