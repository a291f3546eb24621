package engine

import (
	"time"

	"oarlock.dev/oarlock/controller/api"
	"oarlock.dev/oarlock/controller/internal/engine/estimate"
	"oarlock.dev/oarlock/controller/internal/engine/flow"
	"oarlock.dev/oarlock/controller/internal/engine/graph"
	"oarlock.dev/oarlock/controller/internal/engine/interrupt"
	"oarlock.dev/oarlock/controller/internal/engine/need"
	"oarlock.dev/oarlock/controller/internal/engine/podbuild"
	"oarlock.dev/oarlock/controller/internal/engine/samples"
	"oarlock.dev/oarlock/controller/internal/engine/status"
	"oarlock.dev/oarlock/controller/internal/engine/walk"
)

// These are the names that a caller needs from the packages below, where each is documented.
//
//nolint:revive // A second comment on each would only repeat the first.
type (
	Facts          = need.Facts
	PodFact        = need.PodFact
	Need           = need.Need
	NeedKind       = need.Kind
	Request        = need.Request
	Answer         = need.Answer
	Memo           = need.Memo
	Wait           = flow.Wait
	WaitKind       = flow.WaitKind
	Start          = podbuild.Start
	Event          = status.Event
	Sample         = samples.Sample
	Baseline       = estimate.Baseline
	Steps          = graph.Steps
	StoredShutdown = interrupt.Stored
)

// The kinds of need.
const (
	NeedTemplate        = need.Template
	NeedClusterTemplate = need.ClusterTemplate
	NeedConfigMap       = need.ConfigMap
	NeedServiceAccount  = need.ServiceAccount
	NeedImage           = need.Image
	NeedReport          = need.Report
	NeedPermits         = need.Permits
	NeedPlugins         = need.Plugins
	NeedBaseline        = need.Baseline
	NeedMemo            = need.ReadMemo
	SaveMemo            = need.SaveMemo
	EnsurePVC           = need.EnsurePVC
	EnsurePDB           = need.EnsurePDB
	DeletePVC           = need.DeletePVC
	DeletePDB           = need.DeletePDB
	DeleteReports       = need.DeleteReports
)

// The kinds of wait.
const (
	WaitPod         = flow.WaitPod
	WaitTimer       = flow.WaitTimer
	WaitPerson      = flow.WaitPerson
	WaitParallelism = flow.WaitParallelism
	WaitLock        = flow.WaitLock
	WaitAPI         = flow.WaitAPI
)

// Kinds that a run never gives, for those who report on it.
const (
	// WaitOwner stands where a workflow has no wait of its own, as the next move is its owner's.
	WaitOwner WaitKind = "owner"
	// WaitOffloaded stands for the waits of nodes that are in the database, and were not read.
	WaitOffloaded WaitKind = "offloaded"
)

// MinQueued is how many of a loop's items wait for a lock, at least, while the rest have no nodes yet.
const MinQueued = walk.MinQueued

// OriginLabels name what a workflow was made from. The first that it bears is its origin.
var OriginLabels = estimate.OriginLabels

// OriginLabel returns the label of a workflow's origin, or nothing.
func OriginLabel(labels map[string]string) string { return estimate.OriginLabel(labels) }

// NewBaseline measures a finished workflow, for the estimates of later ones.
func NewBaseline(wf *api.Workflow) *Baseline { return estimate.NewBaseline(wf) }

// CountSteps is Run.Steps for a workflow that is not loaded.
func CountSteps(wf *api.Workflow) Steps { return graph.CountSteps(wf) }

// ShutdownOf says which of a workflow's pods are to be stopped, even if it cannot be loaded.
func ShutdownOf(wf *api.Workflow, now time.Time) StoredShutdown {
	return interrupt.DecideStored(wf, now)
}
