package ttl

import (
	"encoding/json"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"oarlock.dev/oarlock/controller/api"
	"oarlock.dev/oarlock/controller/internal/store"
)

// countPatience is how long after its end a workflow is kept for its CronWorkflow to count it.
const countPatience = 10 * time.Minute

// removal returns the task of deleting this version of a workflow.
func removal(wf *store.Object, due time.Time) *task {
	t := &task{key: wf.Key(), resourceVersion: wf.ResourceVersion, action: remove, due: due}
	if owner := metav1.GetControllerOfNoCopy(wf); owner != nil && owner.Kind == api.KindCronWorkflow {
		t.cron = store.Key{Namespace: wf.Namespace, Name: owner.Name, UID: owner.UID}
		t.countBy = api.EndingOf(&wf.ObjectMeta).At.Add(countPatience)
	}
	return t
}

// expiry returns what a workflow's TTL asks for, or nil. whole says that wf is more than metadata.
func expiry(wf *store.Object, whole bool) *task {
	ending := api.EndingOf(&wf.ObjectMeta)
	switch {
	case ending.Generation == wf.Generation:
	case whole:
		ending = readEnding(wf)
	default:
		return &task{key: wf.Key(), resourceVersion: wf.ResourceVersion, action: inspect, due: wf.CreationTimestamp.Time}
	}
	if ending.TTL == nil || ending.At.IsZero() {
		return nil
	}
	// The extra second makes up for the fraction that finishedAt drops, and lets clients see the end.
	return removal(wf, ending.At.Add(time.Duration(max(*ending.TTL, 0))*time.Second+time.Second))
}

func readEnding(wf *store.Object) api.Ending {
	var parts struct {
		Spec   json.RawMessage `json:"spec"`
		Status struct {
			Phase      api.Phase       `json:"phase"`
			FinishedAt metav1.Time     `json:"finishedAt"`
			StoredSpec json.RawMessage `json:"storedWorkflowTemplateSpec"`
		} `json:"status"`
	}
	if json.Unmarshal(wf.JSON, &parts) != nil {
		return api.Ending{}
	}
	return api.Ending{At: parts.Status.FinishedAt.Time, TTL: api.TTLStrategyIn(parts.Spec, parts.Status.StoredSpec).After(parts.Status.Phase)}
}

func finished(wf *store.Object) bool { return wf.Labels[api.LabelCompleted] == "true" }

func awaitsArchive(wf *store.Object) bool { return wf.Labels[api.LabelArchiving] == api.ArchivePending }
