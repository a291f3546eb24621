package artifactgc

import (
	"cmp"
	"crypto/sha256"
	"encoding/hex"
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
	// A batch's result must fit a termination message, and its job one variable.
	maxBatch      = 200
	maxBatchBytes = 96 << 10
	// maxPrefix leaves room for the rest of a pod's name.
	maxPrefix = 220
)

// batch is what one pod deletes. It follows from the workflow alone, whatever has been deleted so far.
type batch struct {
	name string
	// identity has no strategy.
	identity storage.GC
	// artifacts are those that are left, with complete locations.
	artifacts []storage.Artifact
	// fault is why some location could not be completed.
	fault error

	size, bytes int
}

// run is a finished workflow, with what its spec says of artifacts.
type run struct {
	*api.Workflow
	spec       *spec.Workflow
	repository *storage.Location
}

func newRun(wf *api.Workflow) *run {
	r := &run{Workflow: wf, spec: plan.StoredSpec(wf)}
	if ref := wf.Status.ArtifactRepositoryRef; ref != nil {
		r.repository = ref.Repository.Location()
	}
	return r
}

// collectable returns the artifacts that the workflow's own pods stored, and that have a strategy.
func (r *run) collectable() (all []storage.Artifact) {
	for _, id := range slices.Sorted(maps.Keys(r.Status.Nodes)) {
		n := r.Status.Nodes[id]
		// What came from a cache is another workflow's.
		if n.Type != api.TypePod || n.Outputs == nil || n.Memoization != nil && n.Memoization.Hit {
			continue
		}
		for _, a := range n.Outputs.Artifacts {
			// Others may have written below a key too, unless it is the pod's own or its author calls it a folder.
			if !strings.HasSuffix(a.Key(), "/") && !strings.Contains(a.Key()+"/", "/"+r.PodName(n)+"/") {
				a.Archive = nil
			}
			if a.Key() != "" && r.spec.ArtifactGC.StrategyFor(a.GC) != "" {
				all = append(all, a)
			}
		}
	}
	return all
}

// occasion returns the strategy that is due. Deletion also takes what could not be deleted on completion.
func (r *run) occasion() storage.GCStrategy {
	if r.DeletionTimestamp != nil {
		return storage.OnWorkflowDeletion
	}
	return storage.OnWorkflowCompletion
}

// dueSince returns when that strategy became due.
func (r *run) dueSince() time.Time { return cmp.Or(r.DeletionTimestamp, &r.Status.FinishedAt).Time }

// isDue reports whether a collectable artifact is to be deleted by now.
func (r *run) isDue(a storage.Artifact) bool {
	return r.DeletionTimestamp != nil || r.spec.ArtifactGC.StrategyFor(a.GC) == storage.OnWorkflowCompletion
}

// untried returns the batches that are due and have no result yet.
func (r *run) untried() []*batch {
	var batches []*batch
	open := map[string]*batch{}
	for _, a := range r.collectable() {
		if !r.isDue(a) {
			continue
		}
		identity := r.identityFor(a.GC)
		who := encode(identity)
		target, err := r.target(&a)
		bytes := len(encode(target))
		b := open[who]
		if b == nil || b.size == maxBatch || b.bytes+bytes > maxBatchBytes {
			b = &batch{name: r.podName(len(batches)), identity: identity}
			open[who], batches = b, append(batches, b)
		}
		if b.size, b.bytes = b.size+1, b.bytes+bytes; !a.Deleted {
			b.artifacts, b.fault = append(b.artifacts, target), cmp.Or(b.fault, err)
		}
	}
	return slices.DeleteFunc(batches, func(b *batch) bool { return len(b.artifacts) == 0 || r.Status.ArtifactGCStatus.PodsRecouped[b.name] })
}

// outcome returns the places that a pod's result says are empty, and why the batch's others are not.
func (b *batch) outcome(result job.Deletion) (gone map[string]bool, failure string) {
	gone = map[string]bool{}
	// The pod was given more if another batch has emptied one of its places since. Then only a complete success can be matched up.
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
func (r *run) target(a *storage.Artifact) (storage.Artifact, error) {
	location, err := a.Within(r.repository)
	target := storage.Artifact{Location: location, Archive: a.Archive}
	if location.ByPlugin() {
		target.Name, target.Path = a.Name, a.Path // A plugin was given these when it stored the artifact.
	}
	return target, err
}

// identityFor lays an artifact's service account and metadata over the workflow's.
func (r *run) identityFor(own *storage.GC) storage.GC {
	identity := storage.GC{PodMetadata: &storage.PodMetadata{Labels: map[string]string{}, Annotations: map[string]string{}}}
	for _, rule := range []*storage.GC{&cmp.Or(r.spec.ArtifactGC, &spec.ArtifactGC{}).GC, own} {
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

// podName differs for each time that the workflow finishes.
func (r *run) podName(index int) string {
	occasion := "wfcomp"
	if r.DeletionTimestamp != nil {
		occasion = "wfdel"
	}
	sum := sha256.Sum256(fmt.Appendf(nil, "%s %d %s %d", r.UID, r.Status.FinishedAt.Unix(), r.Annotations[api.AnnotationFinished], index))
	return fmt.Sprintf("%s-artgc-%s-%s", strings.TrimRight(r.Name[:min(len(r.Name), maxPrefix)], ".-"), occasion, hex.EncodeToString(sum[:5]))
}

// markDeleted marks each output that lay at one of the places, in whichever node has passed it on.
func (r *run) markDeleted(places map[string]bool) {
	mark := func(outputs *api.Outputs) *api.Outputs {
		marked := outputs
		for i := range cmp.Or(outputs, &api.Outputs{}).Artifacts {
			if target, _ := r.target(&outputs.Artifacts[i]); places[encode(target.Location)] {
				if marked == outputs {
					marked = new(*outputs)
					marked.Artifacts = slices.Clone(outputs.Artifacts)
				}
				marked.Artifacts[i].Deleted = true
			}
		}
		return marked
	}
	r.Status.Outputs = mark(r.Status.Outputs)
	for id, n := range r.Status.Nodes {
		if outputs := mark(n.Outputs); outputs != n.Outputs {
			edited := *n
			edited.Outputs, r.Status.Nodes[id] = outputs, &edited
		}
	}
}

func encode(v any) string {
	text, _ := json.Marshal(v) // It was decoded from JSON.
	return string(text)
}
