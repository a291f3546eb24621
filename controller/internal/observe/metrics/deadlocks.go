package metrics

// Deadlocked has a series only for a namespace that has such a workflow.
var Deadlocked = gauge("oarlock_workflows_deadlocked",
	"Workflows that hold locks and wait for each other's, or for their own, and so never end by themselves.", "namespace")
