package history

import (
	"fmt"
	"hash/crc32"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"oarlock.dev/oarlock/controller/api"
	"oarlock.dev/oarlock/controller/internal/engine"
	"oarlock.dev/oarlock/controller/internal/reconciler/fence"
)

// stepCount says how far a workflow has come. Only a commit or a client's retry may lower either number.
type stepCount engine.Steps

func countSteps(wf *api.Workflow) stepCount { return stepCount(engine.CountSteps(wf)) }

func (c stepCount) behind(other stepCount) bool {
	return c.Started < other.Started || c.Finished < other.Finished
}

// checkpoint is api.AnnotationCheckpoint: how far a workflow had come at a commit.
type checkpoint struct {
	// generation is the one that the commit made. Every pod committed so far was decided from an earlier one.
	generation int64
	stepCount
}

// The last part is a checksum of the workflow's name and stamp. A copy under another name does not match it, and nor
// does a workflow that was last written by a controller that keeps no checkpoint.
const checkpointFormat = "%d/%d/%d/%x"

func checksum(name, stamp string) uint32 { return crc32.ChecksumIEEE([]byte(name + "/" + stamp)) }

func checkpointOf(wf metav1.Object) (c checkpoint, ok bool) {
	var sum uint32
	annotations := wf.GetAnnotations()
	_, err := fmt.Sscanf(annotations[api.AnnotationCheckpoint], checkpointFormat, &c.generation, &c.Started, &c.Finished, &sum)
	if err != nil || sum != checksum(wf.GetName(), annotations[api.AnnotationFence]) {
		return checkpoint{}, false
	}
	return c, true
}

// Checkpoint returns api.AnnotationCheckpoint for a commit that will replace the workflow's stamp with the given one.
// edited says that the commit changes more than metadata, and so makes a new generation.
func Checkpoint(wf *api.Workflow, steps engine.Steps, stamp string, edited bool) string {
	generation := wf.Generation
	if edited {
		generation++
	} else if last, ok := checkpointOf(wf); ok && fence.HasOwnStamp(wf) {
		generation = max(generation, last.generation)
	}
	return fmt.Sprintf(checkpointFormat, generation, steps.Started, steps.Finished, checksum(wf.Name, stamp))
}

// Edited reports whether a client has changed a workflow's spec or status since its last commit, as a resume or a terminate does.
func Edited(wf metav1.Object) bool {
	last, ok := checkpointOf(wf)
	return ok && wf.GetGeneration() > last.generation
}

// Restored reports whether a workflow was created from a copy of a running one of the same name, as from a backup.
// Until its first commit, the stamp of the original shows that. From then on api.AnnotationRestored does.
func Restored(wf metav1.Object) bool {
	annotations := wf.GetAnnotations()
	if fence.StampOf(wf).Workflow == "" || fence.HasOwnStamp(wf) {
		return annotations[api.AnnotationRestored] == string(wf.GetUID())
	}
	_, sameName := checkpointOf(wf)
	return annotations[api.AnnotationFinished] == "" && (sameName || annotations[api.AnnotationCheckpoint] == "")
}

// RestoreTimeout is how long a restored workflow waits for its pods to be restored too.
const RestoreTimeout = 15 * time.Second

// AwaitsRestoredPods reports whether a workflow was restored so recently that its missing pods may still come.
func AwaitsRestoredPods(wf *api.Workflow, now time.Time) bool {
	return now.Before(wf.CreationTimestamp.Add(RestoreTimeout)) && Restored(wf)
}
