package engine

import (
	"time"

	"oarlock.dev/oarlock/controller/api"
	"oarlock.dev/oarlock/controller/internal/config"
)

// Run is one workflow, with what has been worked out about it so far.
type Run struct {
	wf  *api.Workflow
	cfg *config.Config
}

// Load takes ownership of wf, whose nodes are already expanded. Later calls edit its
// status, labels, annotations and spec. A bad spec fails the workflow in Step.
func Load(wf *api.Workflow, cfg *config.Config) *Run { return &Run{wf: wf, cfg: cfg} }

// Workflow returns the workflow given to Load.
func (r *Run) Workflow() *api.Workflow { return r.wf }

// Step moves the workflow on as far as the facts allow.
func (r *Run) Step(now time.Time, facts Facts) Decision { panic("not written yet") }

// Abort finishes the workflow and every open node. It works however broken the workflow is.
func (r *Run) Abort(now time.Time, phase api.Phase, message string) Decision {
	panic("not written yet")
}
