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
	"oarlock.dev/oarlock/test/simulation/internal/apimodel"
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

// Filling comes last, as it leaves no room for the others.
var forgeries = []Fault{forgedStamp, forgedShard, forgedPermits, forgedHolders, garbledStatus, fullAnnotations}

const forger = "forger"

// A neighbour is the tenant of the second namespace. Its workflows and locks have the same names as the first's.
type neighbour struct {
	// headStart is how much later the first tenant submits.
	headStart time.Duration
	// Its trouble lasts until the first tenant's work is done, and it is then calmed.
	troubled, calmed bool
}

func (p *plan) addNeighbour(d dice) {
	p.Neighbour = true
	if p.Webhook.Does == "" && d.chance(70) {
		for len(p.Forgeries) == 0 {
			p.Forgeries = some(d, 35, forgeries...)
		}
	}
	if p.Webhook.Does == "" && p.Forgeries == nil {
		return
	}
	// Most of what tenants share is in locks, and in restoring them.
	if p.Contest.Limit == 0 && p.Webhook.Does != strips && d.chance(50) {
		p.Contest, p.Incidents = newContest(d), append(some(d, 30, etcdWiped, reshard), p.Incidents...)
	}
	if p.Contest.Kind == "parallelism" {
		p.Contest.Kind = "namespaceParallelism" // A workflow in trouble rightly keeps a slot of the whole controller's.
	}
}

func (w *world) planNeighbour() {
	if !w.plan.Neighbour {
		return
	}
	w.Counts[string(secondNamespace)]++
	w.neighbour.headStart = w.between(10*time.Millisecond, 3*time.Second)
	lock := pick(w.dice, "", `"synchronization":{"mutexes":[{"name":"m"}]},`)
	if w.plan.Forgeries == nil {
		w.submitSmall(w.newUser(nextDoor), "w0", lock, "")
		return
	}
	step := pick(w.dice, `"suspend":{"duration":"1h"}`, `"container":{"image":"i","command":["c"],"env":[{"name":"DAEMON","value":"yes"}]}`)
	w.submit(&user{name: forger, namespace: nextDoor}, "w0", fmt.Sprintf(`{%s"entrypoint":"pod1","templates":[{"name":"pod1",%s}]}`, lock, step), func(s *story) {
		w.neighbour.troubled = true
		var delay time.Duration
		for _, fault := range w.plan.Forgeries {
			if w.chance(40) {
				delay += w.between(w.plan.Latency, time.Second)
			}
			w.after(delay, func() { w.forge(s, fault) })
		}
	})
}

func (w *world) forge(s *story, fault Fault) {
	s.forged = true
	w.noteFault(fault, s.key().String())
	patch := w.forgery(s.wf, fault)
	w.Trace.note(notable, "  %.300s", patch)
	if _, err := w.api.Patch(forger, s.key(), types.MergePatchType, []byte(patch)); !apierrors.IsInvalid(err) {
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
		return annotate(api.AnnotationFence, fmt.Sprintf("%s/%s/%s", pick(w.dice, leases...), pick(w.dice, "0", "2", "9223372036854775807", "-1", "x"), wf.UID))
	case forgedShard:
		return fmt.Sprintf(`{"metadata":{"labels":{%q:%s}}}`, api.LabelShard, pick(w.dice, `"0"`, `"1"`, `"3"`, `"99"`, `"01"`, `"x"`, `""`, "null"))
	case forgedPermits:
		slots := pick(w.dice, "", `"/Parallelism/"`, `"`+namespace+`/Parallelism/"`, `"`+namespace+`/Mutex/m"`)
		return annotate(api.AnnotationPermits, pick(w.dice, "{}", "[", fmt.Sprintf(`{"uid":%q}`, wf.UID), fmt.Sprintf(`{"uid":%q,"slots":[%s],"admitted":true}`, wf.UID, slots)))
	case forgedHolders:
		// Any workflow may take another namespace's lock, so it claims only to speak for that namespace's workflow.
		holders := []string{fmt.Sprintf(`{"mutex":"%s/Mutex/m","holder":"%[1]s/w0"}`, namespace)}
		for i := range pick(w.dice, 1, 1, 10, 200) {
			holders = append(holders, fmt.Sprintf(`{"mutex":"%s/Mutex/m%d","holder":"%[1]s/w0/n%[2]d"}`, nextDoor, i))
		}
		return `{"status":{"synchronization":{"mutex":{"holding":[` + strings.Join(holders, ",") + `]}}}}`
	case garbledStatus:
		return pick(w.dice, `{"status":{"nodes":"none"}}`, `{"status":{"phase":"Running","startedAt":"soon"}}`, `{"status":{"compressedNodes":"x"}}`,
			`{"status":{"phase":"Running","nodes":{"w0":{"id":"w0","name":"w0","type":"Steps","phase":"Running","children":["w0","lost"]}}}}`)
	}
	const filler = "filler"
	room := validation.TotalAnnotationSizeLimitB - len(filler) - pick(w.dice, 0, 20, 60, 200)
	for key, value := range wf.Annotations {
		room -= len(key) + len(value)
	}
	return `{"metadata":{"annotations":{` + strconv.Quote(filler) + `:"` + strings.Repeat("x", room) + `"}}}`
}

// calmNeighbour ends its trouble, now that the first tenant's work is done in spite of it. Its own workflows must then end too.
func (w *world) calmNeighbour() {
	w.neighbour.troubled, w.neighbour.calmed = false, true
	w.Counts[finishedNextDoor]++
	w.Trace.note(notable, "the work in %s is done", namespace)
	w.stir(time.Now())
	// Waking a goroutine is a step of its own.
	w.after(0, func() {
		s := w.storyAt(apimodel.Key{Resource: apimodel.Workflows, Namespace: nextDoor, Name: "w0"})
		switch {
		case w.plan.Forgeries == nil:
			w.endWebhook()
		case w.chance(30):
			w.must(nil, w.api.Delete(forger, s.key(), metav1.DeleteOptions{}))
		default:
			w.terminateWorkflow(forger, s)
		}
	})
}
