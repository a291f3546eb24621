package ttl

import (
	"encoding/json"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"oarlock.dev/oarlock/controller/api"
	"oarlock.dev/oarlock/controller/internal/store"
)

// A task is what one version of a finished workflow needs.
type task struct {
	key             store.Key
	resourceVersion string
	action          action
	phase           api.Phase
	// due is when to delete the workflow. The other actions are done at once, and for them it only gives an order.
	due time.Time
	// cron is the CronWorkflow that has to count the workflow's result first. That is waited for until countBy.
	cron    store.Key
	countBy time.Time

	failures store.Failures
}

type action int

const (
	// inspect reads a workflow whose metadata does not tell its TTL.
	inspect action = iota
	archive
	remove
)

// newTask returns a task that is ordered by the workflow's creation.
func newTask(wf *store.Object, a action) *task {
	return &task{
		key: wf.Key(), resourceVersion: wf.ResourceVersion, action: a,
		phase: api.Phase(wf.Labels[api.LabelPhase]), due: wf.CreationTimestamp.Time,
	}
}

// countTimeout is how long after its end a workflow is kept for its CronWorkflow to count it.
const countTimeout = 10 * time.Minute

// removal returns the task of deleting this version of a workflow.
func removal(wf *store.Object, due time.Time) *task {
	t := newTask(wf, remove)
	t.due = due
	if owner := metav1.GetControllerOfNoCopy(wf); owner != nil && owner.Kind == api.KindCronWorkflow {
		t.cron = store.Key{Namespace: wf.Namespace, Name: owner.Name, UID: owner.UID}
		t.countBy = api.EndingOf(&wf.ObjectMeta).At.Add(countTimeout)
	}
	return t
}

// wholeObject is the value of whole for an object that is more than its metadata.
const wholeObject = true

// expiry returns the task that a workflow's TTL asks for, or nil if it has none.
func expiry(wf *store.Object, whole bool) *task {
	ending := api.EndingOf(&wf.ObjectMeta)
	// The annotation does not tell the TTL of a workflow that was edited after its end, or that Argo finished.
	if ending.Generation != wf.Generation {
		if !whole {
			return newTask(wf, inspect)
		}
		ending = readEnding(wf)
	}
	if ending.TTL == nil || ending.At.IsZero() {
		return nil
	}
	// The extra second makes up for the fraction that finishedAt drops, and lets clients see the end.
	return removal(wf, ending.At.Add(time.Duration(max(*ending.TTL, 0))*time.Second+time.Second))
}

// readEnding takes the ending from a whole workflow's spec and status.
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
	strategy := api.TTLStrategyIn(parts.Spec, parts.Status.StoredSpec)
	return api.Ending{At: parts.Status.FinishedAt.Time, TTL: strategy.After(parts.Status.Phase)}
}

func awaitsArchive(wf *store.Object) bool { return wf.Labels[api.LabelArchiving] == api.ArchivePending }
