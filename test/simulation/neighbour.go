package simulation

import (
	"fmt"
	"strconv"
	"strings"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/validation"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"oarlock.dev/oarlock/controller/api"
	"oarlock.dev/oarlock/internal/apimodel"
)

// What a tenant may do to a workflow of its own.
const (
	forgedStamp     Fault = "forged stamp"
	forgedShard     Fault = "forged shard label"
	forgedPermits   Fault = "forged permits annotation"
	forgedHolders   Fault = "forged holders"
	garbledStatus   Fault = "garbled status"
	fullAnnotations Fault = "annotations filled to the limit"
)

// fullAnnotations comes last, because it leaves no room for the others.
var forgeries = []Fault{forgedStamp, forgedShard, forgedPermits, forgedHolders, garbledStatus, fullAnnotations}

const forger = "forger"

// A neighbour is the tenant of the second namespace. Its workflows and locks have the same names as the first's.
type neighbour struct {
	// headStart is how much later the first tenant submits.
	headStart time.Duration
	// troubled says that a webhook or a forgery is holding up its workflow. That lasts until the first tenant's work is
	// done, and then calmed is set.
	troubled, calmed bool
}

func (p *plan) addNeighbour(r random) {
	p.Neighbour = true
	if p.Webhook.Does == "" && r.chance(70) {
		for len(p.Forgeries) == 0 {
			p.Forgeries = some(r, 35, forgeries...)
		}
	}
	if p.Webhook.Does == "" && p.Forgeries == nil {
		return
	}
	// Tenants share little but locks, so prefer runs that have a lock, and incidents that make the replicas restore it.
	if p.SharedLimit.Limit == 0 && p.Webhook.Does != strips && r.chance(50) {
		p.SharedLimit, p.Incidents = newSharedLimit(r), append(some(r, 30, etcdWiped, reshard), p.Incidents...)
	}
	if p.SharedLimit.Kind == "parallelism" {
		p.SharedLimit.Kind = "namespaceParallelism" // A stuck workflow rightly keeps a permit of the global limit.
	}
}

func (w *world) planNeighbour() {
	if !w.plan.Neighbour {
		return
	}
	w.Counts[string(secondNamespace)]++
	w.neighbour.headStart = w.between(10*time.Millisecond, 3*time.Second)
	lock := pick(w.random, "", `"synchronization":{"mutexes":[{"name":"m"}]},`)
	if w.plan.Forgeries == nil {
		w.submitSmall(w.newUser(nextDoor), "w0", lock, "")
		return
	}
	step := pick(w.random, `"suspend":{"duration":"1h"}`, `"container":{"image":"i","command":["c"],"env":[{"name":"DAEMON","value":"yes"}]}`)
	spec := fmt.Sprintf(`{%s"entrypoint":"pod1","templates":[{"name":"pod1",%s}]}`, lock, step)
	w.submit(&user{name: forger, namespace: nextDoor}, "w0", spec, func(wh *workflowHistory) {
		w.neighbour.troubled = true
		var delay time.Duration
		for _, fault := range w.plan.Forgeries {
			if w.chance(40) {
				delay += w.between(w.plan.Latency, time.Second)
			}
			w.after(delay, func() { w.forge(wh, fault) })
		}
	})
}

func (w *world) forge(wh *workflowHistory, fault Fault) {
	wh.forged = true
	w.noteFault(fault, wh.key().String())
	patch := w.forgery(wh.wf, fault)
	w.Trace.note(notable, "  %.300s", patch)
	if _, err := w.api.Patch(forger, wh.key(), types.MergePatchType, []byte(patch)); !apierrors.IsInvalid(err) {
		w.must(nil, err)
	}
}

// forgery returns a merge patch.
func (w *world) forgery(wf *api.Workflow, fault Fault) string {
	annotate := func(key, value string) string {
		return fmt.Sprintf(`{"metadata":{"annotations":{%q:%s}}}`, key, quote(value))
	}
	switch fault {
	case forgedStamp:
		leases := []string{releasedLease, "unknown"}
		for _, lease := range w.api.All(apimodel.Leases) {
			leases = append(leases, string(lease.GetUID()))
		}
		lease, epoch := pick(w.random, leases...), pick(w.random, "0", "2", "9223372036854775807", "-1", "x")
		return annotate(api.AnnotationFence, fmt.Sprintf("%s/%s/%s", lease, epoch, wf.UID))
	case forgedShard:
		return fmt.Sprintf(`{"metadata":{"labels":{%q:%s}}}`, api.LabelShard,
			pick(w.random, `"0"`, `"1"`, `"3"`, `"99"`, `"01"`, `"x"`, `""`, "null"))
	case forgedPermits:
		permits := pick(w.random, "", `"/Parallelism/"`, `"`+namespace+`/Parallelism/"`, `"`+namespace+`/Mutex/m"`)
		return annotate(api.AnnotationPermits, pick(w.random, "{}", "[", fmt.Sprintf(`{"uid":%q}`, wf.UID),
			fmt.Sprintf(`{"uid":%q,"slots":[%s],"admitted":true}`, wf.UID, permits)))
	case forgedHolders:
		// Any workflow may take another namespace's lock. The forgery is that it names that namespace's workflow as the
		// holder.
		holders := []string{fmt.Sprintf(`{"mutex":"%s/Mutex/m","holder":"%[1]s/w0"}`, namespace)}
		for i := range pick(w.random, 1, 1, 10, 200) {
			holders = append(holders, fmt.Sprintf(`{"mutex":"%s/Mutex/m%d","holder":"%[1]s/w0/n%[2]d"}`, nextDoor, i))
		}
		return `{"status":{"synchronization":{"mutex":{"holding":[` + strings.Join(holders, ",") + `]}}}}`
	case garbledStatus:
		return pick(w.random, `{"status":{"nodes":"none"}}`,
			`{"status":{"phase":"Running","startedAt":"soon"}}`, `{"status":{"compressedNodes":"x"}}`,
			`{"status":{"phase":"Running","nodes":{"w0":{"id":"w0","name":"w0","type":"Steps","phase":"Running","children":["w0","lost"]}}}}`)
	}
	const filler = "filler"
	room := validation.TotalAnnotationSizeLimitB - len(filler) - pick(w.random, 0, 20, 60, 200)
	for key, value := range wf.Annotations {
		room -= len(key) + len(value)
	}
	return `{"metadata":{"annotations":{` + strconv.Quote(filler) + `:"` + strings.Repeat("x", room) + `"}}}`
}

// calmNeighbour ends the neighbour's trouble, once the first tenant's work is done. The neighbour's workflows must then end
// too.
func (w *world) calmNeighbour() {
	w.neighbour.troubled, w.neighbour.calmed = false, true
	w.Counts[finishedNextDoor]++
	w.Trace.note(notable, "the work in %s is done", namespace)
	w.noteActivity(time.Now())
	// This wakes goroutines, so it must be an event of its own to keep the order fixed.
	w.after(0, func() {
		wh := w.historyAt(apimodel.Key{Resource: apimodel.Workflows, Namespace: nextDoor, Name: "w0"})
		switch {
		case w.plan.Forgeries == nil:
			w.endWebhook()
		case w.chance(30):
			w.must(nil, w.api.Delete(forger, wh.key(), metav1.DeleteOptions{}))
		default:
			w.terminateWorkflow(forger, wh)
		}
	})
}
