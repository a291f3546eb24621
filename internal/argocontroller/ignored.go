package argocontroller

const fixedPool = "that pool has a fixed size"

// IgnoredFlags are the flags of Argo's that have no effect on a replica. It accepts them, so that a command line can be
// copied from any version of Argo.
var IgnoredFlags = []struct{ Name, Reason string }{
	{"executor-image", "pods use --helper-image"},
	{"container-runtime-executor", "there is only one executor"},
	{"pod-cleanup-workers", "--workflow-workers also clean up pods"},
	{"workflow-ttl-workers", fixedPool},
	{"cron-workflow-workers", fixedPool},
	{"workflow-archive-workers", fixedPool},
}
