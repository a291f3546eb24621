package spec

import (
	"encoding/json"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// Cron is the spec of a CronWorkflow.
type Cron struct {
	Schedules []string `json:"schedules"`
	// Schedule is Argo 3's form of Schedules. Package plan moves it there, unless it is to be ignored.
	Schedule string `json:"schedule,omitempty"`

	Timezone                string            `json:"timezone,omitempty"`
	Suspend                 bool              `json:"suspend,omitempty"`
	When                    string            `json:"when,omitempty"`
	ConcurrencyPolicy       ConcurrencyPolicy `json:"concurrencyPolicy,omitempty"`
	StartingDeadlineSeconds *int64            `json:"startingDeadlineSeconds,omitempty"`
	StopStrategy            *StopStrategy     `json:"stopStrategy,omitempty"`

	SuccessfulJobsHistoryLimit *int32 `json:"successfulJobsHistoryLimit,omitempty"`
	FailedJobsHistoryLimit     *int32 `json:"failedJobsHistoryLimit,omitempty"`

	// WorkflowSpec goes into each workflow as it was written.
	WorkflowSpec     json.RawMessage   `json:"workflowSpec"`
	WorkflowMetadata metav1.ObjectMeta `json:"workflowMetadata,omitzero"`
}

// ConcurrencyPolicy says what happens at a scheduled time if earlier workflows still run.
type ConcurrencyPolicy string

// The concurrency policies. The empty one is Allow.
const (
	Allow   ConcurrencyPolicy = "Allow"
	Forbid  ConcurrencyPolicy = "Forbid"
	Replace ConcurrencyPolicy = "Replace"
)

// StopStrategy ends a schedule for good once its expression holds.
type StopStrategy struct {
	Expression string `json:"expression"`
}
