package simulation

import (
	"fmt"
	"slices"
	"strconv"
	"time"

	"oarlock.dev/oarlock/controller/api"
)

// A sharedLimit is a lock or a parallelism limit that all of a run's workflows compete for. The zero value means that there is
// none.
type sharedLimit struct {
	// Kind is "mutex", "semaphore", or a setting of the controller's.
	Kind  string
	Limit int
	// OnSteps says that each step takes a permit, and not each workflow.
	OnSteps bool
}

func newSharedLimit(r random) sharedLimit {
	c := sharedLimit{Kind: pick(r, "mutex", "semaphore", "semaphore", "parallelism", "namespaceParallelism"), Limit: 1}
	if c.Kind != "mutex" && r.chance(25) {
		c.Limit = 2
	}
	c.OnSteps = c.isLock() && r.chance(60)
	return c
}

func (c sharedLimit) isLock() bool { return c.Kind == "mutex" || c.Kind == "semaphore" }

// planSharedLimit submits more workflows than there are permits.
func (w *world) planSharedLimit() {
	c, lock := w.plan.SharedLimit, ""
	switch c.Kind {
	case "mutex":
		lock = `"synchronization":{"mutexes":[{"name":"m"}]},`
	case "semaphore":
		lock = `"synchronization":{"semaphores":[{"configMapKeyRef":{"name":"limits","key":"s"}}]},`
		w.createConfigMap(namespace, "limits", map[string]string{"s": strconv.Itoa(c.Limit)})
	}
	onWorkflow, onStep := lock, ""
	if c.OnSteps {
		onWorkflow, onStep = "", lock
	}
	for i := range c.Limit + 1 {
		w.submitSmall(w.newUser(namespace), "w"+strconv.Itoa(i), onWorkflow, onStep)
	}
}

// stepTime draws how long a step runs. A step that holds a permit, or that Argo started, should often run through a
// hand-over.
func (w *world) stepTime() time.Duration {
	if (w.plan.SharedLimit.Limit > 0 || w.plan.FromArgo) && w.chance(25) {
		return w.between(time.Second, 2*handOver)
	}
	return w.between(time.Millisecond, w.plan.StepTime)
}

// occupies reports whether a pod is running and a controller could know that. After a forced deletion it cannot.
func (ph *podHistory) occupies() bool {
	return ph.running() && !ph.removed && (ph.pod.DeletionTimestamp == nil || *ph.pod.DeletionGracePeriodSeconds > 0)
}

// checkHolders checks, as a container starts, that no more steps or workflows are really running than the limit allows.
func (w *world) checkHolders() {
	c := w.plan.SharedLimit
	if c.Limit == 0 {
		return
	}
	var holders []string
	for _, wh := range w.workflows {
		if wh.wf.Namespace != namespace && c.Kind != "parallelism" {
			continue
		}
		for _, ph := range wh.pods {
			// A workflow keeps its permit between steps. A lock is also kept by a pod that outlives its workflow.
			midway := !wh.over() && ph.attempt != nil && ph.attempt.ran == ph && ph.retries == wh.retries
			if c.OnSteps && ph.occupies() {
				holders = append(holders, ph.key.Name)
			} else if !c.OnSteps && (midway || c.isLock() && ph.occupies()) {
				holders = append(holders, wh.wf.Name)
				break
			}
		}
	}
	slices.Sort(holders)
	if len(holders) > c.Limit {
		w.fail(withinLimit, "%v are all inside %+v", holders, c)
	}
	w.Counts[permitsUsed]++
}

// countPassedPermits notes a commit that takes a permit from one step and gives it to another.
func (w *world) countPassedPermits(wh *workflowHistory, before *api.Workflow) {
	old, now := holdersIn(before), holdersIn(wh.wf)
	if len(old) > 0 && len(old) == len(now) && !slices.Equal(old, now) {
		w.Counts[permitsPassed]++
	}
}

func holdersIn(wf *api.Workflow) (holders []string) {
	if locks := wf.Status.Synchronization; locks != nil {
		for _, mutex := range locks.Mutex.Holding {
			holders = append(holders, mutex.Holder)
		}
		for _, semaphore := range locks.Semaphore.Holding {
			holders = append(holders, semaphore.Holders...)
		}
	}
	return holders
}

const tickets = "/oarlock/" + home + "/permits/tickets/"

// leftTicket describes a ticket in etcd that a workflow of the namespace still has. It is empty if there is none.
func (w *world) leftTicket(namespace string) string {
	for _, ticket := range w.etcd.Under(tickets + namespace + "/") {
		return fmt.Sprintf("etcd still has %s: %.300s", ticket.Key, ticket.Value)
	}
	return ""
}
