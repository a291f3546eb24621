package simulation

import (
	"fmt"
	"slices"
	"strconv"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"oarlock.dev/oarlock/test/simulation/internal/apimodel"
)

// A contest is the one limit that all of a run's workflows are under. The zero contest is none.
type contest struct {
	// Kind is "mutex", "semaphore", or a setting of the controller's.
	Kind  string
	Limit int
	// OnSteps says that each step takes a permit, and not each workflow.
	OnSteps bool
}

func newContest(d dice) contest {
	c := contest{Kind: pick(d, "mutex", "semaphore", "semaphore", "parallelism", "namespaceParallelism"), Limit: 1}
	if c.Kind != "mutex" && d.chance(25) {
		c.Limit = 2
	}
	c.OnSteps = c.isLock() && d.chance(60)
	return c
}

func (c contest) isLock() bool { return c.Kind == "mutex" || c.Kind == "semaphore" }

// planContest submits more workflows than there are permits.
func (w *world) planContest() {
	c, lock := w.plan.Contest, ""
	switch c.Kind {
	case "mutex":
		lock = `"synchronization":{"mutexes":[{"name":"m"}]},`
	case "semaphore":
		lock = `"synchronization":{"semaphores":[{"configMapKeyRef":{"name":"limits","key":"s"}}]},`
		w.must(w.api.Create(administrator, apimodel.ConfigMaps, &corev1.ConfigMap{
			ObjectMeta: metav1.ObjectMeta{Namespace: namespace, Name: "limits"}, Data: map[string]string{"s": strconv.Itoa(c.Limit)},
		}))
	}
	onWorkflow, onStep := lock, ""
	if c.OnSteps {
		onWorkflow, onStep = "", lock
	}
	for i := range c.Limit + 1 {
		w.submitSmall(w.newUser(namespace), "w"+strconv.Itoa(i), onWorkflow, onStep)
	}
}

// stepTime is how long a step runs. One that holds a permit, or is Argo's, should often outlast a hand-over.
func (w *world) stepTime() time.Duration {
	if (w.plan.Contest.Limit > 0 || w.plan.FromArgo) && w.chance(25) {
		return w.between(time.Second, 2*handOver)
	}
	return w.between(time.Millisecond, w.plan.StepTime)
}

// occupies reports whether a pod truly runs, as far as anyone could know. A forced deletion hides that.
func (l *life) occupies() bool {
	return l.running() && !l.removed && (l.pod.DeletionTimestamp == nil || *l.pod.DeletionGracePeriodSeconds > 0)
}

// checkHolders counts, as a container starts, who truly is inside the limit.
func (w *world) checkHolders() {
	c := w.plan.Contest
	if c.Limit == 0 {
		return
	}
	var holders []string
	for _, s := range w.stories {
		if s.wf.Namespace != namespace && c.Kind != "parallelism" {
			continue
		}
		for _, l := range s.lives {
			// A workflow keeps its permit between steps. A lock is also kept by a pod that outlives its workflow.
			midway := !s.over() && l.attempt != nil && l.attempt.ran == l && l.retries == s.retries
			if c.OnSteps && l.occupies() {
				holders = append(holders, l.key.Name)
			} else if !c.OnSteps && (midway || c.isLock() && l.occupies()) {
				holders = append(holders, s.wf.Name)
				break
			}
		}
	}
	if slices.Sort(holders); len(holders) > c.Limit {
		w.fail(withinLimit, "%v are all inside %+v", holders, c)
	}
	w.Counts[permitsUsed]++
}

const tickets = "/oarlock/" + home + "/permits/tickets/"

// leftTicket names the key in etcd of one of a namespace's workflows, if one is left.
func (w *world) leftTicket(namespace string) string {
	for _, ticket := range w.etcd.Under(tickets + namespace + "/") {
		return fmt.Sprintf("etcd still has %s: %.300s", ticket.Key, ticket.Value)
	}
	return ""
}
