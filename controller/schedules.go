package controller

import (
	"context"

	"k8s.io/client-go/rest"

	"oarlock.dev/oarlock/controller/internal/inspect/schedules"
)

type (
	// Schedule says whether one CronWorkflow starts workflows, and why not.
	Schedule = schedules.Schedule
	// ScheduleCause is one reason that a CronWorkflow starts no workflow.
	ScheduleCause = schedules.Cause
	// ScheduleRun is one of a CronWorkflow's workflows.
	ScheduleRun = schedules.Run
	// ScheduleSkip is a span of scheduled times that were all skipped for one reason.
	ScheduleSkip = schedules.Skip
	// ScheduleOptions say which CronWorkflows to explain.
	ScheduleOptions = schedules.Options
)

// ExplainSchedules says of the named CronWorkflow, or of all that the options select, why it has not started a workflow,
// or else how its last one went and when the next is due. The error is a NotFound if the named one does not exist.
// Like Explain it only reads, with the caller's own permissions, and also answers when no replica is running.
func ExplainSchedules(ctx context.Context, cluster *rest.Config, o ScheduleOptions) ([]Schedule, error) {
	return schedules.Explain(ctx, cluster, o)
}
