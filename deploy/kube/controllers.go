package main

import (
	"context"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/apiserver/pkg/quota/v1/generic"
	"k8s.io/client-go/discovery/cached/memory"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/informers"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/metadata"
	"k8s.io/client-go/metadata/metadatainformer"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/restmapper"
	"k8s.io/client-go/scale"
	"k8s.io/client-go/tools/cache"
	"k8s.io/controller-manager/pkg/informerfactory"
	"k8s.io/kubernetes/pkg/controller"
	"k8s.io/kubernetes/pkg/controller/clusterroleaggregation"
	"k8s.io/kubernetes/pkg/controller/disruption"
	"k8s.io/kubernetes/pkg/controller/namespace"
	"k8s.io/kubernetes/pkg/controller/resourcequota"
	quotainstall "k8s.io/kubernetes/pkg/quota/v1/install"
)

const (
	// workers is how many objects each controller handles at once.
	workers = 8
	// resyncPeriod is kube-controller-manager's, for quotas and namespaces.
	resyncPeriod = 5 * time.Minute
	// discoveryPeriod is kube-controller-manager's, for noticing new kinds of object.
	discoveryPeriod = 30 * time.Second
)

// controllers is what the controllers share.
type controllers struct {
	config   *rest.Config
	client   kubernetes.Interface
	metadata metadata.Interface
	mapper   *restmapper.DeferredDiscoveryRESTMapper
	failed   chan error
}

// runControllers runs the parts of kube-controller-manager that workflows meet, until one fails.
// Most start only when first needed. Two of them watch every pod, which would slow every run for a feature that few use.
func runControllers(ctx context.Context, config *rest.Config, rootCA string) error {
	client, err := kubernetes.NewForConfig(config)
	if err != nil {
		return err
	}
	metadataClient, err := metadata.NewForConfig(config)
	if err != nil {
		return err
	}
	c := &controllers{
		config:   config,
		client:   client,
		metadata: metadataClient,
		mapper:   restmapper.NewDeferredDiscoveryRESTMapper(memory.NewMemCacheClient(client.Discovery())),
		failed:   make(chan error),
	}
	if err := c.awaitAPIServer(ctx); err != nil {
		return err
	}
	typed := informers.NewSharedInformerFactory(client, 0)
	namespaces := typed.Core().V1().Namespaces().Informer()
	terminating := func(obj any) bool { return obj.(*corev1.Namespace).DeletionTimestamp != nil }
	always := func(any) bool { return true }

	c.start(ctx, func(ctx context.Context) error { return furnishNamespaces(ctx, client, namespaces, rootCA) })
	c.start(ctx, c.collectGarbage)
	c.startOnFirst(ctx, namespaces, terminating, c.deleteNamespaces)
	c.startOnFirst(ctx, typed.Core().V1().ResourceQuotas().Informer(), always, c.countQuotas)
	c.startOnFirst(ctx, typed.Policy().V1().PodDisruptionBudgets().Informer(), always, c.countDisruptions)
	go clusterroleaggregation.NewClusterRoleAggregation(typed.Rbac().V1().ClusterRoles(), client.RbacV1()).Run(ctx, 1)
	typed.Start(ctx.Done())
	return <-c.failed
}

// awaitAPIServer waits until the API server serves. An informer that starts sooner backs off for a second.
func (c *controllers) awaitAPIServer(ctx context.Context) error {
	return wait.PollUntilContextCancel(ctx, 20*time.Millisecond, true, func(ctx context.Context) (bool, error) {
		return c.client.Discovery().RESTClient().Get().AbsPath("/readyz/informer-sync").Do(ctx).Error() == nil, nil
	})
}

func (c *controllers) start(ctx context.Context, run func(context.Context) error) {
	go func() {
		if err := run(ctx); err != nil {
			c.failed <- err
		}
	}()
}

// A lateController gets informers of its own, and starts them once it is built: Kubernetes' constructors add their
// handlers before they set the fields that those read, so an informer that is already running would crash them.
type lateController func(context.Context, informers.SharedInformerFactory) error

// startOnFirst starts a controller when the informer first shows an object that needs it.
func (c *controllers) startOnFirst(ctx context.Context, informer cache.SharedInformer, needed func(any) bool, run lateController) {
	var once sync.Once
	c.start(ctx, func(ctx context.Context) error {
		return onChange(informer, func(obj any) {
			if needed(obj) {
				once.Do(func() {
					c.start(ctx, func(ctx context.Context) error { return run(ctx, informers.NewSharedInformerFactory(c.client, 0)) })
				})
			}
		})
	})
}

// onChange calls handle with each object that is added or updated.
func onChange(informer cache.SharedInformer, handle func(any)) error {
	_, err := informer.AddEventHandler(cache.ResourceEventHandlerFuncs{
		AddFunc:    handle,
		UpdateFunc: func(_, obj any) { handle(obj) },
	})
	return err
}

func (c *controllers) deleteNamespaces(ctx context.Context, typed informers.SharedInformerFactory) error {
	deleter := namespace.NewNamespaceController(ctx, c.client, c.metadata, c.client.Discovery().ServerPreferredNamespacedResources,
		typed.Core().V1().Namespaces(), resyncPeriod, corev1.FinalizerKubernetes)
	typed.Start(ctx.Done())
	deleter.Run(ctx, workers)
	return nil
}

func (c *controllers) countQuotas(ctx context.Context, typed informers.SharedInformerFactory) error {
	config, err := quotainstall.NewQuotaConfigurationForControllers(generic.ListerFuncForResourceFunc(typed.ForResource), typed)
	if err != nil {
		return err
	}
	factory := informerfactory.NewInformerFactory(typed, metadatainformer.NewSharedInformerFactory(c.metadata, 0))
	discover := c.client.Discovery().ServerPreferredNamespacedResources
	started := make(chan struct{})
	quotas, err := resourcequota.NewController(ctx, &resourcequota.ControllerOptions{
		QuotaClient:               c.client.CoreV1(),
		ResourceQuotaInformer:     typed.Core().V1().ResourceQuotas(),
		ResyncPeriod:              controller.StaticResyncPeriodFunc(resyncPeriod),
		ReplenishmentResyncPeriod: controller.NoResyncPeriodFunc,
		InformerFactory:           factory,
		InformersStarted:          started,
		DiscoveryFunc:             discover,
		IgnoredResourcesFunc:      config.IgnoredResources,
		Registry:                  generic.NewRegistry(config.Evaluators()),
		UpdateFilter:              quotainstall.DefaultUpdateFilter(),
	})
	if err != nil {
		return err
	}
	factory.Start(ctx.Done())
	close(started)
	go quotas.Sync(ctx, discover, discoveryPeriod)
	quotas.Run(ctx, workers)
	return nil
}

// countDisruptions keeps the status of disruption budgets, by which the API server allows or refuses an eviction.
func (c *controllers) countDisruptions(ctx context.Context, typed informers.SharedInformerFactory) error {
	scales, err := scale.NewForConfig(rest.CopyConfig(c.config), c.mapper, dynamic.LegacyAPIPathResolverFunc,
		scale.NewDiscoveryScaleKindResolver(c.client.Discovery()))
	if err != nil {
		return err
	}
	core, apps := typed.Core().V1(), typed.Apps().V1()
	budgets := disruption.NewDisruptionController(ctx, core.Pods(), typed.Policy().V1().PodDisruptionBudgets(),
		core.ReplicationControllers(), apps.ReplicaSets(), apps.Deployments(), apps.StatefulSets(),
		c.client, c.mapper, scales, c.client.Discovery())
	typed.Start(ctx.Done())
	budgets.Run(ctx, workers)
	return nil
}
