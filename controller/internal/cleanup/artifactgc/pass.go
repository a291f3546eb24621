package artifactgc

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"oarlock.dev/oarlock/controller/api"
	"oarlock.dev/oarlock/controller/api/storage"
	"oarlock.dev/oarlock/controller/internal/inpod/job"
	"oarlock.dev/oarlock/controller/internal/language/plan"
	"oarlock.dev/oarlock/controller/internal/language/spec"
	"oarlock.dev/oarlock/controller/internal/store"
)

const (
	failedPrefix = "Artifact Garbage Collection failed: "
	// maxDenials bounds the batches that one pass tries while their pods are denied.
	maxDenials = 10
)

// numbered matches a word that has a digit.
var numbered = regexp.MustCompile(`\S*\d\S*`)

// pass is one Reconcile.
type pass struct {
	*Controller
	*run
	key       store.Key
	doc       *store.Document
	offloaded bool
	// stuck says that the workflow is being deleted, and that only a failure keeps it.
	stuck bool
}

func (s *Controller) newPass(object *store.Object) *pass {
	doc := store.Decode(object)
	status := &doc.Workflow.Status
	if status.ArtifactGCStatus = cmp.Or(status.ArtifactGCStatus, &storage.GCStatus{}); status.ArtifactGCStatus.PodsRecouped == nil {
		status.ArtifactGCStatus.PodsRecouped = map[string]bool{}
	}
	return &pass{Controller: s, run: newRun(doc.Workflow), key: object.Key(), doc: doc}
}

// advance returns how long to pause, or 0 to wait for the workflow's next change. Each write of the workflow is one.
func (p *pass) advance(ctx context.Context) (time.Duration, error) {
	if version := p.Status.OffloadNodeStatusVersion; version != "" {
		nodes, err := p.Offloads.LoadNodes(ctx, p.key, version)
		if err != nil {
			return 0, fmt.Errorf("reading offloaded nodes: %w", err)
		}
		p.offloaded = true
		p.doc.Restore(nodes)
	}
	if p.Config().TemplateReferencing != "" && plan.StatusIsSubmitted(p.Workflow) {
		// Its submitter chose the artifacts and the credentials that it lists, so they may be anybody's.
		p.setError("Artifact Garbage Collection is refused: the workflow was created with its status, which templateReferencing does not trust")
		return 0, p.release(ctx)
	}
	if p.doc.Damage != nil {
		return 0, p.giveUp(ctx, fmt.Errorf("the workflow's status cannot be read: %w", p.doc.Damage))
	}

	// Batches may differ in their service accounts, so one that is denied does not hold up the next.
	var first error
	batches := p.untried()
	for _, b := range batches[:min(len(batches), maxDenials)] {
		pause, err := p.collect(ctx, b)
		if _, denied := errors.AsType[denial](err); !denied {
			return pause, err
		}
		first = cmp.Or(first, err)
	}
	switch {
	case first == nil:
		return 0, p.conclude(ctx)
	case !store.Refused(first):
		// A webhook that is down has not said no, so even forceFinalizerRemoval waits for it.
		return lastPoll, p.show(ctx, first)
	}
	return lastPoll, p.giveUp(ctx, first)
}

// record commits what has come of a batch, and reports whether all of it is deleted.
func (p *pass) record(ctx context.Context, b *batch, result job.Deletion) (succeeded bool, _ error) {
	gone, failure := b.outcome(result)
	p.markDeleted(gone)
	if failure != "" {
		p.setError(fmt.Sprintf("Artifact Garbage Collection failed for strategy %s, pod %s: %s", p.occasion(), b.name, failure))
	}
	p.Status.ArtifactGCStatus.PodsRecouped[b.name] = true
	return failure == "", p.commit(ctx)
}

// giveUp is show, but lets a workflow that is being deleted go if it asks to.
func (p *pass) giveUp(ctx context.Context, cause error) error {
	if p.DeletionTimestamp != nil && p.forced() {
		p.setError(failedPrefix + cause.Error())
		return p.release(ctx)
	}
	return p.show(ctx, cause)
}

// show says why nothing can be deleted for now.
func (p *pass) show(ctx context.Context, cause error) error {
	p.stuck = p.DeletionTimestamp != nil
	message := failedPrefix + cause.Error()
	// Each write brings another try, so a cause that differs only in a port, a time or an ID must not be written again.
	if slices.ContainsFunc(p.Status.Conditions, func(c api.Condition) bool {
		return numbered.ReplaceAllString(c.Message, "") == numbered.ReplaceAllString(message, "")
	}) {
		return nil
	}
	p.setError(message)
	return p.commit(ctx)
}

// conclude notes that all that was due has been tried, and lets the workflow go if nothing is left to keep it for.
func (p *pass) conclude(ctx context.Context) error {
	status := p.Status.ArtifactGCStatus
	changed := !status.StrategiesProcessed[p.occasion()]
	status.StrategiesProcessed = map[storage.GCStrategy]bool{storage.OnWorkflowCompletion: true, p.occasion(): true}
	var failed, awaited bool
	for _, a := range p.collectable() {
		failed, awaited = failed || !a.Deleted && p.isDue(a), awaited || !a.Deleted && !p.isDue(a)
	}
	if !failed {
		changed = p.clearError() || changed
	}
	if !awaited && (!failed || p.forced()) {
		return p.release(ctx)
	}
	if p.stuck = p.DeletionTimestamp != nil; !changed {
		return nil
	}
	return p.commit(ctx)
}

func (p *pass) forced() bool {
	return cmp.Or(p.spec.ArtifactGC, &spec.ArtifactGC{}).ForceFinalizerRemoval
}

// release commits the workflow without its finalizer.
func (p *pass) release(ctx context.Context) error {
	p.Finalizers = slices.DeleteFunc(p.Finalizers, func(name string) bool { return name == api.FinalizerArtifactGC })
	return p.commit(ctx)
}

func (p *pass) setError(message string) {
	p.clearError()
	p.Status.Conditions = append(p.Status.Conditions, api.Condition{Type: api.ConditionArtifactGCError, Status: metav1.ConditionTrue, Message: message})
}

func (p *pass) clearError() (changed bool) {
	before := len(p.Status.Conditions)
	p.Status.Conditions = slices.DeleteFunc(p.Status.Conditions, func(c api.Condition) bool { return c.Type == api.ConditionArtifactGCError })
	return len(p.Status.Conditions) < before
}

// commit writes the workflow, on the condition of the version that was read.
func (p *pass) commit(ctx context.Context) error {
	encoding, err := p.encode(ctx)
	if err == nil {
		_, err = p.API.PutWorkflow(ctx, p.key, encoding.JSON)
	}
	return err
}

func (p *pass) encode(ctx context.Context) (store.Encoding, error) {
	if !p.offloaded || p.doc.Damage != nil {
		return p.doc.Encode()
	}
	return p.doc.EncodeOffloaded(func(nodes []byte) (string, error) { return p.Offloads.SaveNodes(ctx, p.key, nodes) })
}
