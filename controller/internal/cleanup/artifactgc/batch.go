package artifactgc

import (
	"cmp"
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"oarlock.dev/oarlock/controller/api"
	"oarlock.dev/oarlock/controller/api/storage"
	"oarlock.dev/oarlock/controller/internal/inpod/job"
	"oarlock.dev/oarlock/controller/internal/language/plan"
	"oarlock.dev/oarlock/controller/internal/language/spec"
)

const (
	// A batch's result must fit a termination message, and its job must fit one environment variable.
	maxBatch      = 200
	maxBatchBytes = 96 << 10
	// maxPrefix leaves room for the rest of a pod's name.
	maxPrefix = 220
)

// A batch is what one pod deletes. Artifacts that are deleted already still count towards their batch's size, so
// every reconcile, on any replica, arrives at the same batches.
type batch struct {
	// name is that of its pod.
	name string
	// identity is the service account and the metadata of its pod. Its strategy is not set.
	identity storage.GC
	// artifacts are those that are left, with complete locations.
	artifacts []storage.Artifact
	// locationErr is why some location could not be completed.
	locationErr error

	// count and bytes measure all its artifacts, deleted or not.
	count, bytes int
}

// workflow is a finished workflow, with what its spec says of artifacts.
type workflow struct {
	*api.Workflow
	// gc is its spec.artifactGC, and is never nil.
	gc         *spec.ArtifactGC
	repository *storage.Location
}

func newWorkflow(wf *api.Workflow) workflow {
	w := workflow{Workflow: wf, gc: cmp.Or(plan.StoredSpec(wf).ArtifactGC, &spec.ArtifactGC{})}
	if ref := wf.Status.ArtifactRepositoryRef; ref != nil {
		w.repository = ref.Repository.Location()
	}
	return w
}

// collectable returns the artifacts that the workflow's own pods stored, and that have a strategy.
func (w workflow) collectable() (all []storage.Artifact) {
	for _, id := range slices.Sorted(maps.Keys(w.Status.Nodes)) {
		n := w.Status.Nodes[id]
		// What came from a cache is another workflow's.
		if n.Type != api.TypePod || n.Outputs == nil || n.Memoization != nil && n.Memoization.Hit {
			continue
		}
		for _, a := range n.Outputs.Artifacts {
			// The pod deletes all that lies below the key of an artifact with archive: none. Others may have written there too,
			// so that is allowed only if the key has the name of the artifact's own pod, or its author ended it with a slash.
			if !strings.HasSuffix(a.Key(), "/") && !strings.Contains(a.Key()+"/", "/"+w.PodName(n)+"/") {
				a.Archive = nil
			}
			if a.Key() != "" && w.gc.StrategyFor(a.GC) != "" {
				all = append(all, a)
			}
		}
	}
	return all
}

// dueStrategy returns the strategy that is due. Deletion also takes what could not be deleted on completion.
func (w workflow) dueStrategy() storage.GCStrategy {
	if w.DeletionTimestamp != nil {
		return storage.OnWorkflowDeletion
	}
	return storage.OnWorkflowCompletion
}

// dueSince returns when that strategy became due.
func (w workflow) dueSince() time.Time { return cmp.Or(w.DeletionTimestamp, &w.Status.FinishedAt).Time }

// isDue reports whether a collectable artifact is to be deleted by now.
func (w workflow) isDue(a storage.Artifact) bool {
	return w.DeletionTimestamp != nil || w.gc.StrategyFor(a.GC) == storage.OnWorkflowCompletion
}

// pendingBatches returns the batches that are due and have no result yet.
func (w workflow) pendingBatches() []*batch {
	var batches []*batch
	// open has, for each identity, the batch that is being filled.
	open := map[string]*batch{}
	for _, a := range w.collectable() {
		if !w.isDue(a) {
			continue
		}
		identity := w.identityFor(a.GC)
		who := encode(identity)
		target, err := w.target(&a)
		bytes := len(encode(target))
		b := open[who]
		if b == nil || b.count == maxBatch || b.bytes+bytes > maxBatchBytes {
			b = &batch{name: w.podName(len(batches)), identity: identity}
			open[who], batches = b, append(batches, b)
		}
		b.count++
		b.bytes += bytes
		if !a.Deleted {
			b.artifacts, b.locationErr = append(b.artifacts, target), cmp.Or(b.locationErr, err)
		}
	}
	return slices.DeleteFunc(batches, func(b *batch) bool {
		return len(b.artifacts) == 0 || w.Status.ArtifactGCStatus.PodsRecouped[b.name]
	})
}

// outcome returns the locations that a pod's result says are deleted, and why any others of the batch are not.
func (b *batch) outcome(result job.Deletion) (gone map[string]bool, failure string) {
	gone = map[string]bool{}
	// Done has a digit for each artifact that the pod was given. If another batch has deleted one of the same locations since,
	// the batch has fewer artifacts than that and the digits do not line up. Then only a complete success counts.
	if len(result.Done) == len(b.artifacts) || len(result.Done) > len(b.artifacts) && strings.Trim(result.Done, "1") == "" {
		left := 0
		for i, a := range b.artifacts {
			if result.Done[i] == '1' {
				gone[encode(a.Location)] = true
			} else {
				left++
			}
		}
		if left == 0 {
			return gone, result.Error
		}
	}
	return gone, cmp.Or(result.Error, "its result does not account for every artifact")
}

// target returns all that a job needs to know of an artifact.
func (w workflow) target(a *storage.Artifact) (storage.Artifact, error) {
	location, err := a.Within(w.repository)
	target := storage.Artifact{Location: location, Archive: a.Archive}
	if location.ByPlugin() {
		target.Name, target.Path = a.Name, a.Path // A plugin was given these when it stored the artifact.
	}
	return target, err
}

// identityFor lays an artifact's service account and metadata over the workflow's.
func (w workflow) identityFor(own *storage.GC) storage.GC {
	identity := storage.GC{PodMetadata: &storage.PodMetadata{Labels: map[string]string{}, Annotations: map[string]string{}}}
	for _, rule := range []*storage.GC{&w.gc.GC, own} {
		if rule == nil {
			continue
		}
		identity.ServiceAccountName = cmp.Or(rule.ServiceAccountName, identity.ServiceAccountName)
		if meta := rule.PodMetadata; meta != nil {
			maps.Copy(identity.PodMetadata.Labels, meta.Labels)
			maps.Copy(identity.PodMetadata.Annotations, meta.Annotations)
		}
	}
	return identity
}

// podName returns the name of a batch's pod. It differs for each time that the workflow finishes,
// so a pod from before a retry never counts.
func (w workflow) podName(index int) string {
	strategy := "wfcomp"
	if w.DeletionTimestamp != nil {
		strategy = "wfdel"
	}
	sum := sha256.Sum256(fmt.Appendf(nil, "%s %d %s %d", w.UID, w.Status.FinishedAt.Unix(), w.Annotations[api.AnnotationFinished], index))
	prefix := strings.TrimRight(w.Name[:min(len(w.Name), maxPrefix)], ".-")
	return fmt.Sprintf("%s-artgc-%s-%x", prefix, strategy, sum[:5])
}

// markDeleted marks each output that lay at one of the locations, in whichever node has passed it on.
// The document encodes a node again only if it is another value, so this replaces nodes and does not edit them.
func (w workflow) markDeleted(locations map[string]bool) {
	mark := func(outputs *api.Outputs) *api.Outputs {
		marked := outputs
		for i := range cmp.Or(outputs, &api.Outputs{}).Artifacts {
			if target, _ := w.target(&outputs.Artifacts[i]); locations[encode(target.Location)] {
				if marked == outputs {
					marked = new(*outputs)
					marked.Artifacts = slices.Clone(outputs.Artifacts)
				}
				marked.Artifacts[i].Deleted = true
			}
		}
		return marked
	}
	w.Status.Outputs = mark(w.Status.Outputs)
	for id, n := range w.Status.Nodes {
		if outputs := mark(n.Outputs); outputs != n.Outputs {
			edited := *n
			edited.Outputs = outputs
			w.Status.Nodes[id] = &edited
		}
	}
}

func encode(v any) string {
	text, _ := json.Marshal(v) // It was decoded from JSON.
	return string(text)
}
