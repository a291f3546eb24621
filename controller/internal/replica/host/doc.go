// Package host runs the shards that a replica owns. It connects informers to queues, and queues to reconcilers.
// It decides neither which shards to own, which package replica does, nor anything about a workflow.
//
// # Where a pod event goes
//
// Suppose that a pod of a workflow in shard 3 succeeds. All of this is in shard.go:
//
//  1. The pod has the label of shard 3, so only that shard's pod informer gets the event (podInformer).
//  2. The informer's OnUpdate trims the pod and gives it to the shard's reconciler, by PodSeen. That only
//     stores the pod in the reconciler's cache, and returns the keys of the workflows that need a look.
//  3. The keys are added to the shard's queue, at high priority (wake).
//  4. The queue starts a worker once the workflow's namespace has its turn (package queue). More events
//     for the workflow before then cause no more work.
//  5. The worker calls the reconciler's Reconcile, under a supervisor that survives a hang or a panic (reconcile).
//  6. Reconcile reads the cache, decides, commits and acts. It returns when the workflow is next due, for a timeout or
//     a retry, and the queue sets a timer for then.
//
// A change to a workflow takes the same path, from the shard's workflow informer. Once the workflow has finished,
// that informer's watch gives its changes to package cleanup instead.
//
// # What belongs to a shard, and what to the replica
//
// [Host.RunShard] gives each term of a shard a new reconciler, a new queue, and new informers of its workflows, pods and task results.
// Nothing of one term is kept for the next.
//
// The rest is made once by [New], and shared by all of the replica's shards:
//
//	intake.go        the watch of new workflows, which have no shard label yet
//	starts.go        which shards are still filling their caches
//	cron.go          the informers and the workers of CronWorkflows
//	environment.go   what a reconciler takes from its process, such as the clock and image look-ups
//	templates.go     the cache of WorkflowTemplates and ClusterWorkflowTemplates
//
// The shards also share the packages settings, events, databases and baselines, and the workers of package cleanup.
package host
