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
	"oarlock.dev/oarlock/controller/internal/store"
)

const (
	failedPrefix = "Artifact Garbage Collection failed: "
	// maxDenials bounds the batches that one reconcile tries while their pods are denied.
	maxDenials = 10
)

// numbered matches a word that has a digit.
var numbered = regexp.MustCompile(`\S*\d\S*`)

// reconcile is the working state of one call of Controller.Reconcile.
type reconcile struct {
	*Controller
	workflow
	key store.Key
	doc *store.Document
	// offloaded says that the nodes came from the database, and go back there.
	offloaded bool
	// blocked says that the finalizer stays for a reason that may last, such as a failure that the workflow shows.
	blocked bool
}

func (c *Controller) newReconcile(object *store.Object) *reconcile {
	doc := store.Decode(object)
	status := &doc.Workflow.Status
	status.ArtifactGCStatus = cmp.Or(status.ArtifactGCStatus, &storage.GCStatus{})
	if status.ArtifactGCStatus.PodsRecouped == nil {
		status.ArtifactGCStatus.PodsRecouped = map[string]bool{}
	}
	return &reconcile{Controller: c, workflow: newWorkflow(doc.Workflow), key: object.Key(), doc: doc}
}

// run returns how soon to reconcile again, or 0 to wait for the workflow's next change. Its own write counts as one.
func (r *reconcile) run(ctx context.Context) (time.Duration, error) {
	if version := r.Status.OffloadNodeStatusVersion; version != "" {
		nodes, err := r.Offloads.LoadNodes(ctx, r.key, version)
		if err != nil {
			return 0, fmt.Errorf("reading offloaded nodes: %w", err)
		}
		r.offloaded = true
		r.doc.Restore(nodes)
	}
	if r.Config().TemplateReferencing != "" && plan.StatusIsSubmitted(r.Workflow) {
		// Its submitter chose the artifacts and the credentials that it lists, so they may be anybody's.
		r.setError("Artifact Garbage Collection is refused: " +
			"the workflow was created with its status, which templateReferencing does not trust")
		return 0, r.removeFinalizer(ctx)
	}
	if r.doc.Damage != nil {
		return 0, r.giveUp(ctx, fmt.Errorf("the workflow's status cannot be read: %w", r.doc.Damage))
	}

	// Batches may differ in their service accounts, so one that is denied does not hold up the next.
	var firstDenial error
	batches := r.pendingBatches()
	for _, b := range batches[:min(len(batches), maxDenials)] {
		delay, err := r.runBatch(ctx, b)
		if _, denied := errors.AsType[denial](err); !denied {
			return delay, err
		}
		firstDenial = cmp.Or(firstDenial, err)
	}
	switch {
	case firstDenial == nil:
		return 0, r.conclude(ctx)
	case !store.Refused(firstDenial):
		// A webhook that is down has not said no, so even forceFinalizerRemoval waits for it.
		return lastPoll, r.showError(ctx, firstDenial)
	}
	return lastPoll, r.giveUp(ctx, firstDenial)
}

// recordResult commits what has come of a batch, and reports whether all of it is deleted.
func (r *reconcile) recordResult(ctx context.Context, b *batch, result job.Deletion) (succeeded bool, _ error) {
	gone, failure := b.outcome(result)
	r.markDeleted(gone)
	if failure != "" {
		r.setError(fmt.Sprintf("Artifact Garbage Collection failed for strategy %s, pod %s: %s", r.dueStrategy(), b.name, failure))
	}
	r.Status.ArtifactGCStatus.PodsRecouped[b.name] = true
	return failure == "", r.commit(ctx)
}

// giveUp shows a lasting failure. It also removes the finalizer if the workflow is being deleted and has forceFinalizerRemoval.
func (r *reconcile) giveUp(ctx context.Context, cause error) error {
	if r.DeletionTimestamp != nil && r.gc.ForceFinalizerRemoval {
		r.setError(failedPrefix + cause.Error())
		return r.removeFinalizer(ctx)
	}
	return r.showError(ctx, cause)
}

// showError writes in the workflow's condition why nothing can be deleted for now.
func (r *reconcile) showError(ctx context.Context, cause error) error {
	r.blocked = true
	message := failedPrefix + cause.Error()
	// Each write causes another reconcile, so a cause that differs only in a port, a time or an ID must not be written again.
	if slices.ContainsFunc(r.Status.Conditions, func(c api.Condition) bool {
		return numbered.ReplaceAllString(c.Message, "") == numbered.ReplaceAllString(message, "")
	}) {
		return nil
	}
	r.setError(message)
	return r.commit(ctx)
}

// conclude records that every batch that is due has a result, and removes the finalizer if nothing is left to keep it for.
func (r *reconcile) conclude(ctx context.Context) error {
	// An artifact that is left has either failed to be deleted, or waits for the workflow's deletion.
	var failed, notDue bool
	for _, a := range r.collectable() {
		failed = failed || !a.Deleted && r.isDue(a)
		notDue = notDue || !a.Deleted && !r.isDue(a)
	}
	status := r.Status.ArtifactGCStatus
	staleError := !failed && slices.ContainsFunc(r.Status.Conditions, isGCError)
	upToDate := status.StrategiesProcessed[r.dueStrategy()] && !staleError

	status.StrategiesProcessed = map[storage.GCStrategy]bool{storage.OnWorkflowCompletion: true, r.dueStrategy(): true}
	if staleError {
		r.Status.Conditions = slices.DeleteFunc(r.Status.Conditions, isGCError)
	}
	if !notDue && (!failed || r.gc.ForceFinalizerRemoval) {
		return r.removeFinalizer(ctx)
	}
	r.blocked = true
	if upToDate {
		return nil
	}
	return r.commit(ctx)
}

// removeFinalizer commits the workflow without its finalizer.
func (r *reconcile) removeFinalizer(ctx context.Context) error {
	r.Finalizers = slices.DeleteFunc(r.Finalizers, func(name string) bool { return name == api.FinalizerArtifactGC })
	return r.commit(ctx)
}

func (r *reconcile) setError(message string) {
	r.Status.Conditions = append(slices.DeleteFunc(r.Status.Conditions, isGCError),
		api.Condition{Type: api.ConditionArtifactGCError, Status: metav1.ConditionTrue, Message: message})
}

func isGCError(c api.Condition) bool { return c.Type == api.ConditionArtifactGCError }

// commit writes the workflow, on the condition of the version that was read.
func (r *reconcile) commit(ctx context.Context) error {
	encoding, err := r.encode(ctx)
	if err == nil {
		_, err = r.API.PutWorkflow(ctx, r.key, encoding.JSON)
	}
	return err
}

func (r *reconcile) encode(ctx context.Context) (store.Encoding, error) {
	if !r.offloaded || r.doc.Damage != nil {
		return r.doc.Encode()
	}
	return r.doc.EncodeOffloaded(func(nodes []byte) (string, error) { return r.Offloads.SaveNodes(ctx, r.key, nodes) })
}
