// Package schedules says why a CronWorkflow has not started a workflow. It is behind `oarlock why`.
//
// It reads the CronWorkflow, its workflows, templates and Events, and the shards' Leases, and lets package cron decide as
// the owner would. It uses the caller's own permissions, asks no replica and writes nothing. Only the CronWorkflow has
// to be readable: the rest makes the answer more precise.
package schedules

import (
	"time"

	"oarlock.dev/oarlock/controller/api"
)

// Schedule says whether one CronWorkflow starts workflows, and why not.
type Schedule struct {
	Namespace string   `json:"namespace"`
	Name      string   `json:"name"`
	UID       string   `json:"uid"`
	Schedules []string `json:"schedules"`
	Timezone  string   `json:"timezone,omitempty"`
	// State is Broken, Suspended, Stopped or Active.
	State string `json:"state"`
	// Broken says that it is meant to start workflows and cannot. One that is suspended, stopped or merely not due is not broken.
	Broken bool `json:"broken"`
	// Causes is empty if nothing stands in its way, and its latest scheduled time was not skipped. Those that break it come first.
	Causes []Cause `json:"causes"`
	// Next is the next scheduled time, unless it is suspended or has none.
	Next    time.Time `json:"next,omitzero"`
	LastRun *Run      `json:"lastRun,omitempty"`
	// Active names its unfinished workflows.
	Active    []string `json:"active,omitempty"`
	Succeeded int64    `json:"succeeded"`
	Failed    int64    `json:"failed"`
	// Skipped has the recent spans of skipped times, oldest first.
	Skipped []Skip `json:"skipped,omitempty"`
	// Shard and Replica are empty unless the installation can be read and runs it. Replica is also empty if the shard has no owner.
	Shard   string `json:"shard,omitempty"`
	Replica string `json:"replica,omitempty"`
}

// Cause is one reason that a CronWorkflow starts no workflow, or did not at its latest scheduled time.
type Cause struct {
	// Reason is one of those that docs/reference/cron.md lists.
	Reason  string `json:"reason"`
	Message string `json:"message"`
	// Broken says that this cause makes the Schedule so.
	Broken bool      `json:"broken,omitempty"`
	Since  time.Time `json:"since,omitzero"`
	// Until says what would end it, or keep it from coming back.
	Until string `json:"until,omitempty"`
}

// Run is one of a CronWorkflow's workflows.
type Run struct {
	Name string `json:"name"`
	// Scheduled is its scheduled time or, if a person submitted it, its creation.
	Scheduled time.Time `json:"scheduled"`
	Phase     api.Phase `json:"phase,omitempty"`
	Message   string    `json:"message,omitempty"`
	// Gone says that it has been deleted or may not be read, so that its phase is unknown.
	Gone bool `json:"gone,omitempty"`
}

// Skip is a span of scheduled times that were all skipped for one reason.
type Skip struct {
	From    time.Time `json:"from"`
	To      time.Time `json:"to"`
	Reason  string    `json:"reason"`
	Message string    `json:"message"`
}
