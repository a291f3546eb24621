package main

import (
	"context"
	"os"
	"strconv"
	"sync"
	"time"

	"golang.org/x/term"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/metadata"
	"k8s.io/client-go/metadata/metadatainformer"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/cache"

	"oarlock.dev/oarlock/controller/api"
	"oarlock.dev/oarlock/internal/install"
	"oarlock.dev/oarlock/internal/kubeclient"
	"oarlock.dev/oarlock/shard"
)

const (
	// refreshInterval is how often the owners are read and the table drawn.
	refreshInterval = time.Second
	// refreshTimeout keeps a silent API server from leaving an old table up as if it were current.
	refreshTimeout = 5 * time.Second
)

// shardLoad is one row of `shards --watch`. A count is nil if the user may not list what it counts.
type shardLoad struct {
	install.Owner
	Workflows *int `json:"workflows,omitempty"`
	Pods      *int `json:"pods,omitempty"`
}

// shardWatch shows the shards until it is stopped. It asks no replica, so it also works when none runs.
type shardWatch struct {
	client    *kubeclient.Client
	namespace string
	// workflows and pods hold the metadata of the unfinished ones, or are nil.
	workflows, pods cache.Store
}

func watchShards(ctx context.Context, config *rest.Config, w *shardWatch, asJSON bool) error {
	var informers sync.WaitGroup
	defer informers.Wait()
	ctx, stop := stoppable(ctx)
	defer stop(nil)
	if _, err := install.Shards(ctx, w.client, w.namespace); err != nil {
		return err
	}
	objects, err := metadata.NewForConfig(config)
	if err != nil {
		return badInput(err)
	}
	w.workflows = w.follow(ctx, &informers, objects,
		schema.GroupVersionResource{Group: api.Group, Version: api.Version, Resource: "workflows"}, api.LabelCompleted+"!=true")
	w.pods = w.follow(ctx, &informers, objects,
		schema.GroupVersionResource{Version: "v1", Resource: "pods"}, api.LabelCompleted+"=false,"+api.LabelShard)

	screen := &shardScreen{
		out: &guardedWriter{out: os.Stdout, ctx: ctx, stop: stop}, json: asJSON,
		redraws: !asJSON && term.IsTerminal(int(os.Stdout.Fd())) && os.Getenv("TERM") != "dumb",
	}
	for ticks := time.Tick(refreshInterval); ; {
		if loads, err := w.read(ctx); ctx.Err() == nil {
			screen.show(loads, err, time.Now())
		}
		select {
		case <-ctx.Done():
			return context.Cause(ctx)
		case <-ticks:
		}
	}
}

// follow caches a resource's metadata from all namespaces. If the user may not list those, it uses the installation's
// namespace.
func (w *shardWatch) follow(
	ctx context.Context, group *sync.WaitGroup, objects metadata.Interface, resource schema.GroupVersionResource, selector string,
) cache.Store {
	for _, namespace := range []string{metav1.NamespaceAll, w.namespace} {
		_, err := objects.Resource(resource).Namespace(namespace).List(ctx, metav1.ListOptions{Limit: 1})
		if apierrors.IsForbidden(err) || apierrors.IsNotFound(err) {
			continue
		}
		informer := metadatainformer.NewFilteredMetadataInformer(objects, resource, namespace, 0, nil,
			func(options *metav1.ListOptions) { options.LabelSelector = selector }).Informer()
		group.Go(func() { informer.RunWithContext(ctx) })
		cache.WaitForCacheSync(ctx.Done(), informer.HasSynced)
		return informer.GetStore()
	}
	return nil
}

func (w *shardWatch) read(ctx context.Context) ([]shardLoad, error) {
	ctx, cancel := context.WithTimeout(ctx, refreshTimeout)
	defer cancel()
	owners, err := install.Owners(ctx, w.client, w.namespace)
	if err != nil {
		return nil, err
	}
	// A new workflow has no label yet, and a pod has no other way to tell.
	workflows := countByShard(w.workflows, len(owners),
		func(o metav1.Object) string { return strconv.Itoa(shard.Of(string(o.GetUID()), len(owners))) })
	pods := countByShard(w.pods, len(owners), func(o metav1.Object) string { return o.GetLabels()[api.LabelShard] })
	loads := make([]shardLoad, len(owners))
	for i, owner := range owners {
		loads[i] = shardLoad{owner, workflows[strconv.Itoa(i)], pods[strconv.Itoa(i)]}
	}
	return loads, nil
}

func countByShard(objects cache.Store, shards int, shardOf func(metav1.Object) string) map[string]*int {
	if objects == nil {
		return nil
	}
	counts := make(map[string]*int, shards)
	for i := range shards {
		counts[strconv.Itoa(i)] = new(int)
	}
	for _, object := range objects.List() {
		if count := counts[shardOf(object.(metav1.Object))]; count != nil {
			*count++
		}
	}
	return counts
}
