package reconciler

import (
	"fmt"
	"hash/crc32"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"oarlock.dev/oarlock/controller/api"
)

// stepCount counts the nodes that are past waiting for a pod, and those that have finished, Suspend nodes included.
// Only a commit or a client's retry may lower either number.
type stepCount struct{ started, finished int }

func countSteps(wf *api.Workflow) (t stepCount) {
	for _, n := range wf.Status.Nodes {
		if n.Type.RunsPod() && !n.AwaitsPod() {
			t.started++
		}
		if (n.Type.RunsPod() || n.Type == api.TypeSuspend) && n.Phase.Finished() {
			t.finished++
		}
	}
	return t
}

func (t stepCount) behind(other stepCount) bool {
	return t.started < other.started || t.finished < other.finished
}

// checkpoint is api.AnnotationCheckpoint: how far a workflow had come at a commit.
type checkpoint struct {
	// generation is the one that the commit made. Every pod committed so far was decided from an earlier one.
	generation int64
	stepCount
}

// The last part is a checksum of the workflow's name and stamp. A copy under another name does not
// match it, and nor does a workflow that was last written by a controller that keeps no checkpoint.
const checkpointFormat = "%d/%d/%d/%x"

func checksum(name, stamp string) uint32 { return crc32.ChecksumIEEE([]byte(name + "/" + stamp)) }

func checkpointOf(meta *metav1.ObjectMeta) (c checkpoint, ok bool) {
	var sum uint32
	_, err := fmt.Sscanf(meta.Annotations[api.AnnotationCheckpoint], checkpointFormat, &c.generation, &c.started, &c.finished, &sum)
	if err != nil || sum != checksum(meta.Name, meta.Annotations[api.AnnotationFence]) {
		return checkpoint{}, false
	}
	return c, true
}

// setCheckpoint readies a workflow for a commit. It must come before the new stamp is set.
func (p *pass) setCheckpoint(l ledger) {
	meta := &l.wf.ObjectMeta
	generation := meta.Generation
	if p.dirty {
		generation++
	} else if last, ok := checkpointOf(meta); ok && ownStamp(meta) {
		generation = max(generation, last.generation)
	}
	t := countSteps(l.wf)
	text := fmt.Sprintf(checkpointFormat, generation, t.started, t.finished, checksum(meta.Name, l.ours.onWorkflow()))
	metav1.SetMetaDataAnnotation(meta, api.AnnotationCheckpoint, text)
	if restored(&p.loaded.snapshot.ObjectMeta) && !finished(l.wf) {
		meta.Annotations[api.AnnotationRestored] = string(meta.UID)
	} else {
		delete(meta.Annotations, api.AnnotationRestored)
	}
}

func ownStamp(wf *metav1.ObjectMeta) bool { return stampOf(wf).workflow == wf.UID }

// restored reports whether a workflow was made from a copy of a running one of the same name, as from a backup.
func restored(wf *metav1.ObjectMeta) bool {
	if stamped := stampOf(wf).workflow; stamped == "" || stamped == wf.UID {
		return wf.Annotations[api.AnnotationRestored] == string(wf.UID)
	}
	_, sameName := checkpointOf(wf)
	return wf.Annotations[api.AnnotationFinished] == "" && (sameName || wf.Annotations[api.AnnotationCheckpoint] == "")
}
