package history

import (
	"context"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"

	"oarlock.dev/oarlock/controller/api"
	"oarlock.dev/oarlock/controller/internal/config"
	"oarlock.dev/oarlock/controller/internal/language/plan"
	"oarlock.dev/oarlock/controller/internal/reconciler/fence"
	"oarlock.dev/oarlock/controller/internal/store"
)

// A Checker checks a version for an owner, which may have an earlier one to compare it with.
type Checker struct {
	Reader store.Reader
	Config *config.Config
	// Ours is the stamp that the owner gives the workflow.
	Ours fence.Stamp
	// CheckLease fails if the owner is deposed.
	CheckLease func(context.Context) error
	// Decode decodes a version, with its offloaded nodes.
	Decode func(context.Context, *store.Object) (*store.Document, error)
}

// A Verdict is the result of a check. The zero value says that the version is whole.
type Verdict struct {
	// Mended, if set, is the version with what it had lost put back. The owner is to go on from it, and to commit it.
	Mended *store.Object
	// Loss, if set, is why the workflow must end.
	Loss error
}

// Check judges a version. earlier is the last one that was found whole, or nil.
func (c Checker) Check(ctx context.Context, v Version, earlier *store.Object) (Verdict, error) {
	if earlier != nil {
		before, _ := checkpointOf(earlier)
		// The version plainly follows if its stamp and checkpoint are what later commits, or none, would have left.
		checkpointFollows := v.hasCheckpoint && v.last.generation >= before.generation || !v.hasCheckpoint && !c.Ours.IsOn(earlier)
		follows := v.ownStamp && !v.blank && !v.contradicted() && checkpointFollows
		switch {
		case follows && c.isLastCommit(earlier, v):
			return Verdict{}, nil
		case !follows && fence.HasOwnStamp(earlier):
			if verdict, decided, err := c.compare(ctx, v, earlier); decided || err != nil {
				return verdict, err
			}
		}
	}
	loss, err := v.FindLoss(ctx, c.Reader)
	return Verdict{Loss: loss}, err
}

// isLastCommit reports whether nobody can have committed between earlier and v. That is so if this owner stamped
// earlier, or if there has been only one write since.
func (c Checker) isLastCommit(earlier *store.Object, v Version) bool {
	return c.Ours.IsOn(earlier) || v.snapshot.Generation <= earlier.Generation+1
}

// compare judges a version by an earlier one that it does not plainly follow from, and reports whether that decides it.
func (c Checker) compare(ctx context.Context, v Version, earlier *store.Object) (verdict Verdict, decided bool, _ error) {
	// The client may have removed a later owner's stamp with the rest.
	if err := c.CheckLease(ctx); err != nil {
		return verdict, false, err
	}
	before, err := c.Decode(ctx, earlier)
	if err != nil || before.Damage != nil {
		return verdict, false, err
	}
	behind, lastCommit := countSteps(v.wf).behind(countSteps(before.Workflow)), c.isLastCommit(earlier, v)
	switch {
	case behind && !lastCommit:
		return Verdict{Loss: v.loss()}, true, nil
	case behind:
		spec := plan.Replacing(before.Workflow.Spec, v.wf.Spec, c.Config)
		if spec == nil {
			// The workflow ends, but with the record of what has run.
			spec, verdict.Loss = v.wf.Spec, errSpecReplaced
		}
		if verdict.Mended, err = v.snapshot.WithStatusOf(earlier, spec); err != nil {
			return Verdict{}, false, err
		}
		fillMetadata(&verdict.Mended.ObjectMeta, &earlier.ObjectMeta)
	case !lastCommit || v.contradicted():
		return verdict, false, nil
	case v.blank || v.hasCheckpoint:
		return verdict, true, nil
	default:
		// Only the annotations are lost.
		verdict.Mended = &store.Object{ObjectMeta: *v.snapshot.DeepCopy(), JSON: v.snapshot.JSON}
	}
	copyState(&verdict.Mended.ObjectMeta, &earlier.ObjectMeta)
	return verdict, true, nil
}

// fillMetadata adds the labels, annotations and finalizers that were lost with the status. The workflow's start set some of each.
func fillMetadata(meta, earlier *metav1.ObjectMeta) {
	meta.Labels, meta.Annotations = labels.Merge(earlier.Labels, meta.Labels), labels.Merge(earlier.Annotations, meta.Annotations)
	for _, finalizer := range earlier.Finalizers {
		// The API server takes no new finalizer once deletion has begun.
		if meta.DeletionTimestamp == nil && !slices.Contains(meta.Finalizers, finalizer) {
			meta.Finalizers = append(meta.Finalizers, finalizer)
		}
	}
}

// stateAnnotations are those of a workflow that its run depends on, apart from the stamp and the checkpoint.
var stateAnnotations = []string{
	api.AnnotationStarting, api.AnnotationPermits, api.AnnotationRestored, api.AnnotationFinished, api.AnnotationPodNameFormat,
}

// copyState gives a workflow the stateAnnotations of an earlier version. It has no stamp until that is committed.
func copyState(meta, earlier *metav1.ObjectMeta) {
	delete(meta.Annotations, api.AnnotationFence)
	for _, key := range stateAnnotations {
		delete(meta.Annotations, key)
		if value := earlier.Annotations[key]; value != "" {
			metav1.SetMetaDataAnnotation(meta, key, value)
		}
	}
}
