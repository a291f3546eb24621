package metrics

var (
	waitBuckets    = []float64{.005, .01, .025, .05, .1, .25, .5, 1, 2.5, 5, 10, 30}
	unownedBuckets = []float64{.05, .1, .25, .5, 1, 2.5, 5, 10, 30, 120}
)

// Oarlock's metrics of ownership.
var (
	Shards      = gauge("oarlock_shards", "The installation's shard count.")
	ShardsOwned = gauge("oarlock_shards_owned", "Shards that this replica works on.")
	Ready       = gauge("oarlock_ready", "1 if this replica has joined and works on its share.")
	MoveWaiting = gauge("oarlock_move_waiting", "How many things wait for a move between Argo and Oarlock.")
	Epoch       = gauge("oarlock_shard_epoch", "The epoch of each shard that this replica owns.", "shard")
	HandOvers   = counter("oarlock_shard_handovers_total", "Terms of ownership that ended: drained, aborted, lost or failed.", "how")
	Unowned     = histogram("oarlock_shard_unowned_seconds",
		"How long a shard had no working owner before this replica started on it.", unownedBuckets)
	WorkersLimit = gauge("oarlock_workers_limit", "How many workflows of each namespace may be reconciled at once. It falls while the API server is congested.")
	Backpressure = histogram("oarlock_backpressure_wait_seconds",
		"How long a reconcile or a request was held back because the replica was short of CPU.", waitBuckets)
	Fenced = counter("oarlock_fenced_writes_total",
		"Writes held back because the lease had run out, or by a later owner's stamp.", "fence")
)

// Oarlock's metrics of the work.
var (
	ShardWorkflows = gauge("oarlock_shard_workflows", "The unfinished workflows of each shard that this replica owns.", "shard")
	CacheLag       = gauge("oarlock_cache_lag_seconds", "How long the shard's watch takes to bring a write back.", "shard")
	Overdue        = gauge("oarlock_workflow_overdue_seconds",
		"How long the shard's oldest workflow with no reason to wait has waited for the controller.", "shard")
	Waiting  = gauge("oarlock_workflows_waiting", "Unfinished workflows, by what they wait on.", "reason")
	Commits  = counter("oarlock_commits_total", "Writes of a workflow: stored, conflict or error.", "result")
	StepWait = histogram("oarlock_step_wait_seconds", "From the end of a pod until the pod that follows it may be scheduled.", waitBuckets)
	Stuck    = counter("oarlock_workflows_stuck_total", "Workflows ended because they waited on nothing, which is a bug.")
)

// Oarlock's metrics of what holds a namespace up.
var (
	WaitingByCause = gauge("oarlock_workflows_waiting_by_cause",
		"Workflows that have a wait with this cause. A running pod is not a wait.", "namespace", "cause")
	OldestWait = gauge("oarlock_workflow_oldest_wait_seconds", "The age of the oldest wait with this cause.", "namespace", "cause")
	WaitsEnded = counter("oarlock_step_waits_ended_total",
		"Steps that got past a quota, a scheduling gate or full Kubernetes nodes.", "namespace", "cause")
	CronsBlocked = gauge("oarlock_cronworkflows_blocked",
		"CronWorkflows that are meant to start workflows, and cannot.", "namespace", "name", "reason")
)

// Oarlock's metrics of what a replica's shards share.
var (
	EtcdMembersDown = gauge("oarlock_etcd_members_down", "How many of etcd's endpoints this replica finds unreachable or unhealthy.")
	HungPasses      = counter("oarlock_hung_passes_total", "Reconciles that hung and were abandoned, which is a bug.")
	EventsDropped   = counter("oarlock_events_dropped_total",
		"Events that were never stored: the backlog was full, the write failed, or they were left out to catch up.", "cause")
)

// The causes of EventsDropped.
const (
	BacklogFull = "backlog"
	WriteFailed = "error"
	Behind      = "behind"
)
