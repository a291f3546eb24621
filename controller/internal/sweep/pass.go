package sweep

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"oarlock.dev/oarlock/controller/api"
	"oarlock.dev/oarlock/controller/api/storage"
	"oarlock.dev/oarlock/controller/internal/job"
	"oarlock.dev/oarlock/controller/internal/pod"
	"oarlock.dev/oarlock/controller/internal/spec"
	"oarlock.dev/oarlock/controller/internal/store"
)

// pass is one Reconcile.
type pass struct {
	*Sweeper
	*run
	key       store.Key
	doc       *store.Document
	offloaded bool
}

// advance sees a batch's pod through its life. Each write of the workflow brings another Reconcile.
func (p *pass) advance(ctx context.Context, b *batch) (time.Duration, error) {
	current, err := p.API.GetPod(ctx, p.Namespace, b.name)
	if apierrors.IsNotFound(err) {
		if p.Config().Finishing {
			return lastPoll, nil // What has not begun is left to Argo.
		}
		approved, unread := approve(ctx, p.API, p.Config(), p.Workflow, b.identity)
		if unread != nil {
			return 0, unread
		}
		built, fault := pod.Collector(p.Workflow, approved.Spec, p.Config(), b.name, approved.Identity, b.artifacts)
		if fault = cmp.Or(b.fault, fault); fault != nil {
			return 0, p.record(ctx, b, job.Deletion{Error: fault.Error()})
		}
		if current, err = p.API.CreatePod(ctx, built); apierrors.IsForbidden(err) || apierrors.IsInvalid(err) {
			return lastPoll, p.giveUp(ctx, fmt.Errorf("creating pod %s: %w", b.name, err))
		}
	}
	if err != nil {
		return 0, err
	}
	if !metav1.IsControlledBy(current, p.Workflow) {
		return 0, p.record(ctx, b, job.Deletion{Error: "the name " + b.name + " is taken by another pod"})
	}
	if result, ended := pod.Collected(current); ended {
		if err := p.record(ctx, b, result); err != nil || result.Error != "" {
			return 0, err // A pod that failed stays for its log.
		}
		return 0, p.API.DeletePod(ctx, current, metav1.DeleteOptions{})
	}
	if api.Gated(current) {
		// This write need not change anything. It fails if the workflow is no longer the version that was read.
		if err = p.commit(ctx); err == nil {
			_, err = p.API.PatchPod(ctx, current, store.PodChange{Ungate: true})
		}
	}
	return min(max(p.Now().Sub(current.CreationTimestamp.Time)/5, firstPoll), lastPoll), err
}

// record commits what has come of a batch.
func (p *pass) record(ctx context.Context, b *batch, result job.Deletion) error {
	gone := map[string]bool{}
	for i := range min(len(result.Done), len(b.artifacts)) {
		if result.Done[i] == '1' {
			gone[encode(b.artifacts[i].Location)] = true
		}
	}
	p.markDeleted(gone)
	if result.Error != "" {
		p.setError(fmt.Sprintf("Artifact Garbage Collection failed for strategy %s, pod %s: %s", p.occasion(), b.name, result.Error))
	}
	p.Status.ArtifactGCStatus.PodsRecouped[b.name] = true
	return p.commit(ctx)
}

// giveUp shows why nothing can be deleted for now. The workflow may still go if it asks to, or if its namespace is going.
func (p *pass) giveUp(ctx context.Context, cause error) error {
	changed := p.setError("Artifact Garbage Collection failed: " + cause.Error())
	if p.DeletionTimestamp != nil && p.forced() || apierrors.HasStatusCause(cause, corev1.NamespaceTerminatingCause) {
		p.release()
		changed = true
	}
	if !changed {
		return nil
	}
	return p.commit(ctx)
}

// decline lets go of a workflow that was created as finished under templateReferencing. Its submitter chose
// the artifacts and the credentials that it lists, so they may be anybody's.
func (p *pass) decline(ctx context.Context) error {
	p.setError("Artifact Garbage Collection is refused: the workflow was created with its status, which templateReferencing does not trust")
	p.release()
	return p.commit(ctx)
}

// conclude notes that all that was due has been tried, and lets the workflow go if nothing is left to keep it for.
func (p *pass) conclude(ctx context.Context) error {
	status := p.Status.ArtifactGCStatus
	changed := !status.StrategiesProcessed[p.occasion()]
	status.StrategiesProcessed = map[storage.GCStrategy]bool{storage.OnWorkflowCompletion: true, p.occasion(): true}
	kept := slices.ContainsFunc(p.collectable(), func(a storage.Artifact) bool {
		awaited := p.DeletionTimestamp == nil && p.spec.ArtifactGC.StrategyFor(a.GC) == storage.OnWorkflowDeletion
		return !a.Deleted && (awaited || !p.forced())
	})
	if !kept {
		p.release()
		changed = true
	}
	if !changed {
		return nil
	}
	return p.commit(ctx)
}

func (p *pass) forced() bool {
	return cmp.Or(p.spec.ArtifactGC, &spec.ArtifactGC{}).ForceFinalizerRemoval
}

func (p *pass) release() {
	p.Finalizers = slices.DeleteFunc(p.Finalizers, func(name string) bool { return name == api.FinalizerArtifactGC })
}

func (p *pass) setError(message string) (changed bool) {
	condition := api.Condition{Type: api.ConditionArtifactGCError, Status: metav1.ConditionTrue, Message: message}
	if slices.Contains(p.Status.Conditions, condition) {
		return false
	}
	p.Status.Conditions = append(slices.DeleteFunc(p.Status.Conditions, func(c api.Condition) bool { return c.Type == condition.Type }), condition)
	return true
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
