package controller

import (
	"context"
	"encoding/json"

	utilversion "k8s.io/apimachinery/pkg/util/version"
	"k8s.io/apimachinery/pkg/version"
)

// cachedListsSince is the first Kubernetes that serves a consistent list from its cache by default.
var cachedListsSince = utilversion.MajorMinor(1, 31)

// maxUncachedLists bounds a replica's lists on an older API server, which holds every workflow or every pod in memory for each list.
const maxUncachedLists = 2

// readServerVersion sets the limit on lists. An API server that does not tell its version is taken for a recent one.
func (p *process) readServerVersion(ctx context.Context) {
	var info version.Info
	text, err := p.clients.own.Core.Get().AbsPath("/version").SetHeader("Accept", "application/json").DoRaw(ctx)
	if err != nil || json.Unmarshal(text, &info) != nil {
		return
	}
	if v, err := utilversion.ParseGeneric(info.GitVersion); err == nil && v.LessThan(cachedListsSince) && p.maxLists == 0 {
		p.maxLists = maxUncachedLists
		p.Log.Warn("Before 1.31, Kubernetes reads every workflow and pod from etcd for each shard that starts, "+
			"so shards will start a few at a time", "version", info.GitVersion)
	}
}
