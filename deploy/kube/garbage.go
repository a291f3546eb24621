package main

import (
	"context"
	"time"

	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/informers"
	"k8s.io/client-go/metadata/metadatainformer"
	"k8s.io/kubernetes/pkg/controller/garbagecollector"
)

// discoveryDelay is how long after a change of CRDs the garbage collector looks for new kinds. It lets discovery catch up,
// and keeps the collector's sixty watches out of the way while the cluster starts.
const discoveryDelay = 2 * time.Second

// collectGarbage deletes objects whose owners are gone.
func (c *controllers) collectGarbage(ctx context.Context) error {
	// Owner references are metadata, so nothing more is watched.
	factory := metadatainformer.NewSharedInformerFactory(c.metadata, 0)
	started := make(chan struct{})
	close(started)
	collector, err := garbagecollector.NewGarbageCollector(ctx, c.client, c.metadata, c.mapper,
		garbagecollector.DefaultIgnoredResources(), metadataOnly{factory}, started)
	if err != nil {
		return err
	}

	due := time.NewTimer(discoveryDelay)
	crds := factory.ForResource(apiextensionsv1.SchemeGroupVersion.WithResource("customresourcedefinitions"))
	if err := onChange(crds.Informer(), func(any) { due.Reset(discoveryDelay) }); err != nil {
		return err
	}
	factory.Start(ctx.Done())
	<-due.C
	go collector.Run(ctx, workers, discoveryPeriod)
	for {
		// Sync looks once when it starts, so starting it afresh spares a new CRD the wait for the next period.
		untilChange, cancel := context.WithCancel(ctx)
		go func() {
			<-due.C
			cancel()
		}()
		collector.Sync(untilChange, c.client.Discovery(), discoveryPeriod)
	}
}

// metadataOnly is an informer factory, as the garbage collector wants it, that never decodes whole objects.
type metadataOnly struct {
	metadatainformer.SharedInformerFactory
}

func (f metadataOnly) ForResource(resource schema.GroupVersionResource) (informers.GenericInformer, error) {
	return f.SharedInformerFactory.ForResource(resource), nil
}
