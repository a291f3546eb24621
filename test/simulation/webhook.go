package simulation

import (
	"errors"
	"maps"
	"slices"
	"strconv"
	"time"

	corev1 "k8s.io/api/core/v1"

	"oarlock.dev/oarlock/controller/api"
	"oarlock.dev/oarlock/internal/apimodel"
)

// A write is one of the kinds that a replica makes for a workflow.
type write string

const (
	podCreation         write = "pod creation"
	podUngating         write = "ungating"
	podStop             write = "stop"
	podFinalizerRemoval write = "finalizer's removal"
	podDeletion         write = "pod deletion"
	commit              write = "commit"
)

// writeOf says which kind of write turns one version of a pod into another, if any does. Either may be nil.
func writeOf(old, next *corev1.Pod) write {
	switch {
	case old == nil:
		return podCreation
	case next == nil:
		return podDeletion
	case gated(old) && !gated(next):
		return podUngating
	case old.Spec.ActiveDeadlineSeconds == nil && next.Spec.ActiveDeadlineSeconds != nil:
		return podStop
	case len(next.Finalizers) < len(old.Finalizers):
		return podFinalizerRemoval
	}
	return ""
}

// What a webhook may do to a write.
const (
	refuses = "refuses"
	// delays imitates a webhook that hangs and has failurePolicy Ignore.
	delays = "delays"
	// mutates adds an annotation or a variable that Oarlock does not care about.
	mutates = "mutates"
	// invalidates changes the spec of a pod that exists, so that the API server refuses the update.
	invalidates = "invalidates"
	// strips removes Oarlock's gate or finalizer from a new pod.
	strips = "strips"
)

// A webhookPlan is what a run's webhook does to one kind of write. The zero plan is no webhook.
type webhookPlan struct {
	Does  string
	Write write
}

func (p webhookPlan) fault() Fault { return Fault("webhook " + p.Does + " " + string(p.Write)) }

var webhooks = []webhookPlan{
	{refuses, podCreation}, {refuses, podUngating}, {refuses, podStop},
	{refuses, podFinalizerRemoval}, {refuses, podDeletion}, {refuses, commit},
	{delays, podCreation}, {delays, podUngating}, {delays, podStop}, {delays, podFinalizerRemoval}, {delays, podDeletion}, {delays, commit},
	{mutates, podCreation}, {mutates, podUngating}, {mutates, podStop}, {mutates, podFinalizerRemoval}, {mutates, commit},
	{invalidates, podUngating}, {invalidates, podStop}, {invalidates, podFinalizerRemoval}, {strips, podCreation},
}

func (p *plan) addWebhook(r random) {
	p.Webhook = pick(r, webhooks...)
	if r.chance(15) {
		p.Webhook = webhookPlan{refuses, commit} // This one exercises the most code.
	}
	if p.Webhook.Does == strips && p.SharedLimit.Limit > 0 {
		p.Webhook.Does = mutates // A pod without its gate waits for no permit.
	}
	if p.Webhook.Write == podStop || p.Webhook.Write == commit && r.chance(60) {
		p.Terminates, p.Endless = true, true
	}
	// The check on what a user is told runs only while no fault affects the replicas, so some runs must have none.
	if p.Webhook.Does == refuses && r.chance(50) {
		p.Incidents, p.MaxFaults = nil, 0
	}
}

const (
	// longRefusal is long enough for noteRefusal to make its check.
	longRefusal = 2 * tellWithin
	// The words of a refusal, by the webhook and by the API server.
	webhookWords, serverWords = "policy says no", "pod updates may not change"
)

// errWebhookHangs says that a request has got as far as the webhook, and has yet to be carried out.
var errWebhookHangs = errors.New("the webhook does not answer")

// A webhook is the state of the run's admission webhook. It is called for the replicas' writes in one namespace.
type webhook struct {
	namespace string
	// spares counts the writes that it lets through before it first interferes.
	spares        int
	struck, ended bool
	// timeout is how long the API server waits for it, if it hangs.
	timeout time.Duration
	// timedOut says that the API server has stopped waiting for it on the current request.
	timedOut bool
	refusals
}

func (w *world) planWebhook() {
	w.webhook = webhook{namespace: namespace, spares: pick(w.random, 0, 0, 0, 1), refusals: refusals{streaks: map[*workflowHistory]streak{}}}
	if w.plan.Neighbour {
		w.webhook.namespace = nextDoor
	}
	if w.plan.Webhook.Does == delays {
		w.webhook.timeout = pick[time.Duration](w.random, 10, 10, 10, 30) * time.Second // The default, and the most that is allowed.
	}
	switch w.plan.Webhook.Write {
	case commit:
		w.webhook.spares = w.IntN(4)
	case podStop:
		w.webhook.spares = 0
	}
}

// stepStarted lets the plan act on a step that has just started.
func (w *world) stepStarted(ph *podHistory) {
	if w.neighbour.troubled && ph.key.Namespace == namespace && w.plan.SharedLimit.isLock() {
		w.Counts[grantsNextDoor]++
	}
	if w.plan.Terminates && ph.key.Namespace == w.webhook.namespace {
		w.plan.Terminates, w.webhook.spares = false, 0
		w.after(w.between(time.Microsecond, w.plan.StepTime)/10, func() { w.terminateWorkflow(administrator, ph.workflow) })
	}
}

// admit is the API server's admission.
func (w *world) admit(user string, key apimodel.Key, old, next apimodel.Object) error {
	if key.Resource == apimodel.Events {
		// An Event is named for its nanosecond, and on a virtual clock many share one.
		next.SetName(key.Name + "." + strconv.Itoa(len(w.Trace.lines)))
	}
	h, plan := &w.webhook, w.plan.Webhook
	if h.ended || plan.Does == "" || key.Namespace != h.namespace || w.replica(user) == nil {
		return nil
	}
	kind, wh := w.classify(key, old, next)
	if kind != plan.Write {
		return nil
	}
	if h.spares > 0 {
		h.spares--
		return nil
	}
	if !h.struck {
		w.webhookStrikes(key)
	}
	switch plan.Does {
	case refuses:
		w.noteRefusal(wh, user, webhookWords)
		return apimodel.Denied("policy.example.com", webhookWords)
	case delays:
		if !h.timedOut {
			return errWebhookHangs
		}
	case invalidates:
		w.noteRefusal(wh, user, serverWords)
		addVariable(next.(*corev1.Pod))
	case mutates:
		w.mutate(next, kind)
	case strips:
		w.strip(next.(*corev1.Pod))
	}
	return nil
}

// classify says which kind a write is, and for which workflow.
func (w *world) classify(key apimodel.Key, old, next apimodel.Object) (write, *workflowHistory) {
	was, _ := old.(*corev1.Pod)
	is, _ := next.(*corev1.Pod)
	switch {
	case key.Resource == apimodel.Workflows && old != nil && next != nil:
		return commit, w.workflows[old.GetUID()]
	case key.Resource != apimodel.Pods:
		return "", nil
	case was == nil:
		return podCreation, w.workflows[is.OwnerReferences[0].UID]
	}
	return writeOf(was, is), w.pods[was.UID].workflow
}

// webhookStrikes records the first write that the webhook interferes with, and decides when it stops. In the neighbour's
// namespace it goes on until the first tenant's work is done.
func (w *world) webhookStrikes(key apimodel.Key) {
	w.webhook.struck = true
	w.noteFault(w.plan.Webhook.fault(), key.String())
	switch does := w.plan.Webhook.Does; {
	case does == mutates || does == strips:
	case w.plan.Neighbour && !w.neighbour.calmed:
		w.neighbour.troubled = true
	case does != delays:
		w.afterUnlessOver(pick(w.random, longRefusal, w.between(10*time.Millisecond, tellWithin)), w.endWebhook)
	}
}

func (w *world) endWebhook() {
	if !w.webhook.ended {
		w.webhook.ended = true
		w.Trace.note(notable, "the webhook is mended")
		// A request may be waiting for it still.
		w.troubleFor(w.webhook.timeout)
	}
}

// awaitWebhookTimeout carries out a request once the API server has given up on the webhook, unless the client has given up
// first. The webhook keeps hanging until some write has got past it, so a replica whose timeout never grows long enough is
// stuck.
func (w *world) awaitWebhookTimeout(f *flight, carryOut func()) {
	f.unsure = true
	w.afterUnlessOver(w.webhook.timeout, func() {
		if f.dead || f.calls[0].ctx.Err() != nil {
			return
		}
		w.webhook.timedOut = true
		carryOut()
		w.webhook.timedOut = false
		if !w.neighbour.troubled {
			w.endWebhook()
		}
	})
}

// meddles reports whether the webhook is interfering with this kind of write for the workflow.
func (w *world) meddles(wh *workflowHistory, kind write) bool {
	return w.webhook.struck && !w.webhook.ended && wh.wf.Namespace == w.webhook.namespace && w.plan.Webhook.Write == kind
}

func (w *world) refusesCommits(wh *workflowHistory) bool {
	return w.plan.Webhook.Does == refuses && w.meddles(wh, commit)
}

// holdsUpShutdown reports whether the webhook is a valid reason for a pod not being stopped: either a reconcile is waiting
// for the webhook, or the webhook forbids deleting the pod.
func (w *world) holdsUpShutdown(wh *workflowHistory) bool {
	plan := w.plan.Webhook
	return w.meddles(wh, plan.Write) && (plan.Does == delays || plan.Write == podDeletion)
}

func (w *world) mutate(o apimodel.Object, kind write) {
	annotations := map[string]string{}
	maps.Copy(annotations, o.GetAnnotations())
	annotations["example.com/seen"] = strconv.Itoa(len(w.Trace.lines))
	o.SetAnnotations(annotations)
	if kind == podCreation {
		addVariable(o.(*corev1.Pod))
	}
}

func addVariable(p *corev1.Pod) {
	p.Spec = *p.Spec.DeepCopy()
	p.Spec.Containers[0].Env = append(p.Spec.Containers[0].Env, corev1.EnvVar{Name: "INJECTED", Value: "1"})
}

func (w *world) strip(p *corev1.Pod) {
	// The shard label is never removed. No watch shows a pod without it, so nobody would clean up such a pod if a late
	// request created it.
	if w.chance(50) {
		p.Spec.SchedulingGates = nil
	} else {
		p.Finalizers = slices.DeleteFunc(p.Finalizers, func(name string) bool { return name == api.Finalizer })
	}
}

// noteStripped applies what docs/guarantees.md says of a new pod that has lost its gate or finalizer: its node ends in
// Error, and it may run without a commit.
func (w *world) noteStripped(ph *podHistory) {
	if w.plan.Webhook.Does == strips && w.meddles(ph.workflow, podCreation) && !ph.byArgo {
		w.webhook.ended, ph.workflow.disturbed[ph.nodeID] = true, true
		if !gated(ph.pod) {
			ph.attempt = &attempt{}
		}
	}
}
