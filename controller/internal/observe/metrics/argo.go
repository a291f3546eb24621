package metrics

import "oarlock.dev/oarlock/telemetry"

// argo starts the name of each of Argo's metrics, and of those that workflows define.
const argo = telemetry.ArgoPrefix

// Each list has all of Argo's bounds, and adds smaller ones where Oarlock is faster than Argo's smallest.
var (
	operationBuckets = []float64{.005, .025, .1, .5, 1, 5, 10, 15, 20, 25, 30}
	workBuckets      = []float64{.005, .025, .1, .2, .5, 1, 2, 5, 10, 20, 60, 180}
	queueBuckets     = []float64{.005, .025, .1, 1, 5, 20, 60, 180}
	limiterBuckets   = []float64{.01, .1, .5, 1, 5, 10, 30, 60, 180}
	delayBuckets     = []float64{0, .1, .5, 1, 5, 10, 30, 60, 180}
	runtimeBuckets   = []float64{0, 5, 10, 25, 50, 75, 100, 250, 500, 750, 1000, 2500, 5000, 7500, 10000}
)

// Argo's metrics of workflows and pods.
var (
	Workflows         = gauge(argo+"gauge", "Workflows in each phase.", "phase")
	WorkflowCondition = gauge(argo+"workflow_condition", "Workflows by whether a pod of theirs is running.", "type", "status")
	WorkflowPhases    = counter(argo+"total_count", "Workflows that have entered each phase.", "phase", "namespace")
	TemplatePhases    = counter(argo+"workflowtemplate_triggered_total",
		"Workflows with a workflowTemplateRef that have entered each phase.", "name", "namespace", "cluster_scope", "phase")
	TemplateRuntime = histogram(argo+"workflowtemplate_runtime",
		"How long workflows with a workflowTemplateRef ran.", runtimeBuckets, "name", "namespace", "cluster_scope")

	Pods        = gauge(argo+"pods_gauge", "Pods that are Pending or Running.", "phase")
	PodPhases   = counter(argo+"pods_total_count", "Pods that have entered each phase.", "phase", "namespace")
	PodsPending = counter(argo+"pod_pending_count", "Times that a pod was held up, by reason.", "reason", "namespace")
	PodsMissing = counter(argo+"pod_missing", "Pods that vanished before they ended.", "node_phase", "recently_started")
	PodRestarts = counter(argo+"pod_restarts_total", "Pods replaced after their Kubernetes node failed them.",
		"reason", "condition", "namespace")
)

// Argo's metrics of CronWorkflows and locks.
var (
	CronTriggered = counter(argo+"cronworkflows_triggered_total", "Workflows that a CronWorkflow has submitted.", "name", "namespace")
	CronPolicy    = counter(argo+"cronworkflows_concurrencypolicy_triggered",
		"Times that a CronWorkflow's concurrencyPolicy came into play.", "name", "namespace", "concurrency_policy")

	LocksTaken   = counter(argo+"locks_taken_total", "Locks taken.", "type", "storage", "lock_name", "namespace")
	LocksHeld    = gauge(argo+"locks_held", "Holders of each lock.", "type", "storage", "lock_name", "namespace")
	LocksPending = gauge(argo+"locks_pending", "Waiters for each lock.", "type", "storage", "lock_name", "namespace")
)

// Argo's metrics of the controller itself.
var (
	Operations  = histogram(argo+"operation_duration_seconds", "How long each reconcile of a workflow took.", operationBuckets)
	Processed   = counter(argo+"workflows_processed_count", "Reconciles of a workflow.")
	LimiterWait = histogram(argo+"client_rate_limiter_latency", "How long requests waited for --qps.", limiterBuckets)
	PodRateWait = histogram(argo+"resource_rate_limiter_latency", "How long resourceRateLimit held each pod back.", delayBuckets)
	Errors      = counter(argo+"error_count", "Errors, by cause.", "cause")
	IsLeader    = gauge(argo+"is_leader", "1 on the replica that places the shards.")
	Version     = gauge(argo+"version", "1, with the replica's build as labels.",
		"version", "platform", "go_version", "build_date", "compiler", "git_commit", "git_tree_state")

	QueueAdds       = counter(argo+"queue_adds_count", "Times that a workflow became due for a reconcile.", "queue_name")
	QueueRetries    = counter(argo+"queue_retries", "Reconciles that failed, and are retried.", "queue_name")
	QueueLatency    = histogram(argo+"queue_latency", "How long a due workflow waited for its reconcile.", queueBuckets, "queue_name")
	QueueDuration   = histogram(argo+"queue_duration", "How long each reconcile took.", workBuckets, "queue_name")
	QueueDepth      = gauge(argo+"queue_depth_gauge", "Workflows that are due for a reconcile.", "queue_name")
	QueueLongest    = gauge(argo+"queue_longest_running", "The age in seconds of the oldest reconcile under way.", "queue_name")
	QueueUnfinished = gauge(argo+"queue_unfinished_work", "The sum of the ages of the reconciles under way.", "queue_name")
	WorkersBusy     = gauge(argo+"workers_busy_count", "Reconciles under way.", "worker_type")
)

// The names of the queues.
const (
	WorkflowQueue = "workflow_queue"
	CronQueue     = "cron_wf_queue"
	// CleanUpQueue does the work of Argo's archive queue too.
	CleanUpQueue  = "workflow_ttl_queue"
	ArtifactQueue = "artifact_gc_queue"
)

// The causes of Errors.
const (
	OperationPanic      = "OperationPanic"
	CronSubmissionError = "CronWorkflowSubmissionError"
	CronSpecError       = "CronWorkflowSpecError"
)
