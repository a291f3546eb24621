package config

import (
	"slices"

	corev1 "k8s.io/api/core/v1"
)

// place is where a variable has its effect.
type place int

const (
	// inReplica is the environment of oarlock-controller.
	inReplica place = iota + 1
	// inHelper is the ConfigMap's executor.env.
	inHelper
	// inStep is the env of a template's container.
	inStep
)

// A variableGroup is some of Argo's environment variables, which are treated alike.
type variableGroup struct {
	names []string
	// readIn is zero for variables that are honoured nowhere.
	readIn place
	// alsoIn is a second place where they are honoured, or zero.
	alsoIn place
	// reason ends the warning for a variable that is set in any other place.
	reason string
}

// variables has every variable that Argo 3.4 to 4.1 documents for its controller or executor.
// docs/reference/configuration.md has the same table, for users.
var variables = []variableGroup{
	{readIn: inReplica, reason: "it belongs in the replicas' environment", names: []string{
		"ALWAYS_OFFLOAD_NODE_STATUS", "ARCHIVED_WORKFLOW_GC_PERIOD", "ARGO_ARTIFACT_GC_ENABLED", "ARGO_PPROF",
		"ARGO_REMOVE_PVC_PROTECTION_FINALIZER", "CACHE_GC_AFTER_NOT_HIT_DURATION", "CACHE_GC_PERIOD", "DISABLE_MAX_RECURSION",
		"LEADER_ELECTION_IDENTITY", "OFFLOAD_NODE_STATUS_TTL", "POD_NAMES", "RETRY_HOST_NAME_LABEL_KEY",
		"SKIP_WORKFLOW_DURATION_ESTIMATION", "WF_DEL_PROPAGATION_POLICY", "WORKFLOW_GC_PERIOD", "WORKFLOW_USER_OVERRIDE_ALLOWLIST",
	}},
	{readIn: inReplica, alsoIn: inHelper, reason: "it belongs in the replicas' environment or in executor.env", names: []string{
		"TRANSIENT_ERROR_PATTERN",
	}},
	{readIn: inHelper, reason: "it belongs in the ConfigMap's executor.env", names: []string{
		"ARTIFACT_S3_UPLOAD_PART_SIZE_MIB", "ARTIFACT_S3_UPLOAD_THREADS", "EXECUTOR_RETRY_BACKOFF_DURATION",
		"EXECUTOR_RETRY_BACKOFF_FACTOR", "EXECUTOR_RETRY_BACKOFF_JITTER", "EXECUTOR_RETRY_BACKOFF_STEPS", "RESOURCE_STATE_CHECK_INTERVAL",
	}},
	{readIn: inStep, reason: "it belongs in the env of a step's container", names: []string{
		"ARGO_DEBUG_PAUSE_AFTER", "ARGO_DEBUG_PAUSE_BEFORE",
	}},

	{reason: "{{=...}} is always an expression", names: []string{"EXPRESSION_TEMPLATES"}},
	{reason: "a template that cannot run always ends its workflow, after the exit handler", names: []string{"BUBBLE_ENTRY_TEMPLATE_ERR"}},
	{reason: "the replicas always take Argo's leader Lease, on timings of their own", names: []string{
		"LEADER_ELECTION_DISABLE", "LEADER_ELECTION_LEASE_DURATION", "LEADER_ELECTION_RENEW_DEADLINE", "LEADER_ELECTION_RETRY_PERIOD",
	}},
	{reason: "HTTP and plugin steps have a pod each, with the ConfigMap's executor.resources", names: []string{
		"ARGO_AGENT_CPU_LIMIT", "ARGO_AGENT_MEMORY_LIMIT", "ARGO_AGENT_PATCH_RATE", "ARGO_AGENT_TASK_WORKERS",
	}},
	{reason: "a finalizer always keeps a pod until its result is stored", names: []string{
		"ARGO_POD_STATUS_CAPTURE_FINALIZER", "RECENTLY_DELETED_POD_DURATION", "RECENTLY_STARTED_POD_DURATION",
		"TASK_RESULT_TIMEOUT_DURATION",
	}},
	{reason: "a step's progress is reported when it changes, with a pause that grows from 1 s to 30 s", names: []string{
		"ARGO_PROGRESS_FILE_TICK_DURATION", "ARGO_PROGRESS_PATCH_TICK_DURATION",
	}},
	{reason: "nodes are always compressed with gzip, at its default level", names: []string{
		"GZIP_IMPLEMENTATION", "WORKFLOW_COMPRESSION_ALGORITHM", "WORKFLOW_COMPRESSION_LEVEL",
	}},
	{reason: "ConfigMaps are always watched", names: []string{"WATCH_CONTROLLER_SEMAPHORE_CONFIGMAPS"}},
	{reason: "use modifiers in the ConfigMap's metricsConfig", names: []string{"OPERATION_DURATION_METRIC_BUCKET_COUNT"}},
	{reason: "metrics' names are served as they are written", names: []string{"PROMETHEUS_LEGACY_NAME_VALIDATION_SCHEME"}},
	{reason: "use --loglevel debug", names: []string{"ARGO_TRACE"}},
	{reason: "it is for Argo Server", names: []string{"GRPC_MESSAGE_SIZE"}},
	{reason: "it tunes a part of Argo's controller that works differently here", names: []string{
		"ALL_POD_CHANGES_SIGNIFICANT", "CRON_SYNC_PERIOD", "DEFAULT_REQUEUE_TIME", "EVENT_AGGREGATION_WITH_ANNOTATIONS", "HEALTHZ_AGE",
		"HEALTHZ_LIST_LIMIT", "INDEX_WORKFLOW_SEMAPHORE_KEYS", "INFORMER_WRITE_BACK", "MAX_OPERATION_TIME", "RETRY_BACKOFF_DURATION",
		"RETRY_BACKOFF_FACTOR", "RETRY_BACKOFF_STEPS", "SEMAPHORE_NOTIFY_DELAY", "WORKFLOW_ESTIMATION_DB_QUERY_TIMEOUT_SECONDS",
	}},
	{reason: "it tunes a part of Argo's executor that works differently here", names: []string{
		"REMOVE_LOCAL_ART_PATH", "WAIT_CONTAINER_STATUS_CHECK_INTERVAL",
	}},
}

// VariableWarnings names each of Argo's variables that is set in a replica's environment and has no effect there.
func VariableWarnings(getenv func(string) string) []string {
	return unread(inReplica, "", func(name string) bool { return getenv(name) != "" })
}

func executorVariableWarnings(env []corev1.EnvVar) []string {
	return unread(inHelper, "executor.env: ", func(name string) bool {
		return slices.ContainsFunc(env, func(v corev1.EnvVar) bool { return v.Name == name })
	})
}

func unread(at place, prefix string, isSet func(name string) bool) (warnings []string) {
	for _, group := range variables {
		for _, name := range group.names {
			if group.readIn != at && group.alsoIn != at && isSet(name) {
				warnings = append(warnings, prefix+name+" is ignored: "+group.reason)
			}
		}
	}
	return warnings
}
