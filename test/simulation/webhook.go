package simulation

import (
	"errors"
	"maps"
	"slices"
	"strconv"
	"time"

	corev1 "k8s.io/api/core/v1"

	"oarlock.dev/oarlock/controller/api"
	"oarlock.dev/oarlock/test/simulation/internal/apimodel"
)

// A write is one of the kinds that a replica makes for a workflow.
type write string

const (
	podCreation write = "pod creation"
	podUngating write = "ungating"
	podStop     write = "stop"
	podRelease  write = "finalizer's removal"
	podDeletion write = "pod deletion"
	commit      write = "commit"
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
		return podRelease
	}
	return ""
}

// What a webhook may do to a write.
const (
	refuses = "refuses"
	// delays is what one that hangs does under failurePolicy Ignore.
	delays = "delays"
	// mutates adds what Oarlock has no stake in.
	mutates = "mutates"
	// invalidates changes the spec of a pod that exists, so that the API server refuses the update.
	invalidates = "invalidates"
	// strips takes one of Oarlock's marks off a new pod.
	strips = "strips"
)

// A webhookPlan is what a run's webhook does to one kind of write. The zero plan is no webhook.
type webhookPlan struct {
	Does  string
	Write write
}

func (p webhookPlan) fault() Fault { return Fault("webhook " + p.Does + " " + string(p.Write)) }

var webhooks = []webhookPlan{
	{refuses, podCreation}, {refuses, podUngating}, {refuses, podStop}, {refuses, podRelease}, {refuses, podDeletion}, {refuses, commit},
	{delays, podCreation}, {delays, podUngating}, {delays, podStop}, {delays, podRelease}, {delays, podDeletion}, {delays, commit},
	{mutates, podCreation}, {mutates, podUngating}, {mutates, podStop}, {mutates, podRelease}, {mutates, commit},
	{invalidates, podUngating}, {invalidates, podStop}, {invalidates, podRelease}, {strips, podCreation},
}

func (p *plan) addWebhook(d dice) {
	if p.Webhook = pick(d, webhooks...); d.chance(15) {
		p.Webhook = webhookPlan{refuses, commit} // The most follows from this one.
	}
	if p.Webhook.Does == strips && p.Contest.Limit > 0 {
		p.Webhook.Does = mutates // A pod without its gate waits for no permit.
	}
	if p.Webhook.Write == podStop || p.Webhook.Write == commit && d.chance(60) {
		p.Terminates, p.Endless = true, true
	}
	// What a user is told, and how soon, is judged only while the replicas are well.
	if p.Webhook.Does == refuses && d.chance(50) {
		p.Incidents, p.Budget = nil, 0
	}
}

const (
	// longRefusal is enough for a refusal to be judged.
	longRefusal = 2 * tellWithin
	// The words of a refusal, by the webhook and by the API server.
	webhookWords, serverWords = "policy says no", "pod updates may not change"
)

// errWebhookHangs says that a request has got as far as the webhook, and has yet to be carried out.
var errWebhookHangs = errors.New("the webhook does not answer")

// A webhook is the state of the run's one. It is called for the replicas' writes in one namespace.
type webhook struct {
	namespace string
	// spares counts the writes that pass before it first strikes.
	spares        int
	struck, ended bool
	// timeout is how long the API server waits for it, if it hangs.
	timeout time.Duration
	// timedOut says that the request in hand has waited as long as the API server does.
	timedOut bool
	refusals
}

func (w *world) planWebhook() {
	w.webhook = webhook{namespace: namespace, spares: pick(w.dice, 0, 0, 0, 1), refusals: refusals{streaks: map[*story]streak{}}}
	if w.plan.Neighbour {
		w.webhook.namespace = nextDoor
	}
	if w.plan.Webhook.Does == delays {
		w.webhook.timeout = pick[time.Duration](w.dice, 10, 10, 10, 30) * time.Second // The default, and the most that is allowed.
	}
	switch w.plan.Webhook.Write {
	case commit:
		w.webhook.spares = w.IntN(4)
	case podStop:
		w.webhook.spares = 0
	}
}

// stepStarted lets the plan act on a step that has just started.
func (w *world) stepStarted(l *life) {
	if w.neighbour.troubled && l.key.Namespace == namespace && w.plan.Contest.isLock() {
		w.Counts[grantsNextDoor]++
	}
	if w.plan.Terminates && l.key.Namespace == w.webhook.namespace {
		w.plan.Terminates, w.webhook.spares = false, 0
		w.after(w.between(time.Microsecond, w.plan.StepTime)/10, func() { w.terminateWorkflow(administrator, l.story) })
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
	kind, s := w.classify(key, old, next)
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
		w.noteRefusal(s, user, webhookWords)
		return apimodel.Denied("policy.example.com", webhookWords)
	case delays:
		if !h.timedOut {
			return errWebhookHangs
		}
	case invalidates:
		w.noteRefusal(s, user, serverWords)
		addVariable(next.(*corev1.Pod))
	case mutates:
		w.mutate(next, kind)
	case strips:
		w.strip(next.(*corev1.Pod))
	}
	return nil
}

// classify says which kind a write is, and for which workflow.
func (w *world) classify(key apimodel.Key, old, next apimodel.Object) (write, *story) {
	was, _ := old.(*corev1.Pod)
	is, _ := next.(*corev1.Pod)
	switch {
	case key.Resource == apimodel.Workflows && old != nil && next != nil:
		return commit, w.stories[old.GetUID()]
	case key.Resource != apimodel.Pods:
		return "", nil
	case was == nil:
		return podCreation, w.stories[is.OwnerReferences[0].UID]
	}
	return writeOf(was, is), w.lives[was.UID].story
}

// webhookStrikes notes the first write that it meddles with. Next door it goes on until the other tenant's work is done.
func (w *world) webhookStrikes(key apimodel.Key) {
	w.webhook.struck = true
	w.noteFault(w.plan.Webhook.fault(), key.String())
	switch does := w.plan.Webhook.Does; {
	case does == mutates || does == strips:
	case w.plan.Neighbour && !w.neighbour.calmed:
		w.neighbour.troubled = true
	case does != delays:
		w.unlessOver(pick(w.dice, longRefusal, w.between(10*time.Millisecond, tellWithin)), w.endWebhook)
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

// outwaitWebhook goes on with a request once the API server has given up on the webhook, unless its client has given up first.
// The webhook hangs until some write has got past it, so a replica that is never patient enough is stuck.
func (w *world) outwaitWebhook(f *flight, carryOut func()) {
	f.unsure = true
	w.unlessOver(w.webhook.timeout, func() {
		if f.dead || f.calls[0].ctx.Err() != nil {
			return
		}
		w.webhook.timedOut = true
		carryOut()
		if w.webhook.timedOut = false; !w.neighbour.troubled {
			w.endWebhook()
		}
	})
}

// meddles reports whether the webhook is at work on one kind of a workflow's writes.
func (w *world) meddles(s *story, kind write) bool {
	return w.webhook.struck && !w.webhook.ended && s.wf.Namespace == w.webhook.namespace && w.plan.Webhook.Write == kind
}

func (w *world) refusesCommits(s *story) bool {
	return w.plan.Webhook.Does == refuses && w.meddles(s, commit)
}

// holdsUpHalt reports whether the webhook excuses a pod that is not stopped: a pass waits for it, or it forbids the one way to stop.
func (w *world) holdsUpHalt(s *story) bool {
	plan := w.plan.Webhook
	return w.meddles(s, plan.Write) && (plan.Does == delays || plan.Write == podDeletion)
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
	// The shard's label is spared. No watch brings a pod without it, so nobody would clear away one that a late request made.
	if w.chance(50) {
		p.Spec.SchedulingGates = nil
	} else {
		p.Finalizers = slices.DeleteFunc(p.Finalizers, func(name string) bool { return name == api.Finalizer })
	}
}

// noteStripped allows for what docs/guarantees.md says of a new pod that has lost a mark: its node ends in Error, and it may run uncommitted.
func (w *world) noteStripped(l *life) {
	if w.plan.Webhook.Does == strips && w.meddles(l.story, podCreation) && !l.byArgo {
		w.webhook.ended, l.story.disturbed[l.nodeID] = true, true
		if !gated(l.pod) {
			l.attempt = &attempt{}
		}
	}
}
