package api

// Argo's marks of a CronWorkflow and its workflows.
const (
	LabelCronWorkflow      = "workflows.argoproj.io/cron-workflow"
	LabelCronCompleted     = "cronworkflows.argoproj.io/completed"
	AnnotationLastSchedule = "cronworkflows.argoproj.io/last-used-schedule"
)

// Oarlock's own. docs/reference/cron.md gives their formats.
const (
	// LabelHeld keeps a new workflow from running until the CronWorkflow with this UID has recorded it.
	LabelHeld = "oarlock.dev/held"
	// AnnotationDecided is the time up to which each slot of a CronWorkflow has been started or skipped.
	AnnotationDecided = "oarlock.dev/decided-until"
	// AnnotationSkipped lists the latest slots that a CronWorkflow skipped, and why.
	AnnotationSkipped = "oarlock.dev/skipped"
)
