package simulation

import (
	"cmp"
	"encoding/json"
	"fmt"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"oarlock.dev/oarlock/controller/api"
	"oarlock.dev/oarlock/test/generate"
	"oarlock.dev/oarlock/test/simulation/internal/apimodel"
)

const (
	scheduler, kubelet = "scheduler", "kubelet"
	waitContainer      = "wait"
	// slowestKubelet bounds the time that a kubelet takes to notice or report something.
	slowestKubelet = 500 * time.Millisecond
	exitTerminated = 143
)

// A life is what truly becomes of one pod, whatever the API server says of it.
type life struct {
	key apimodel.Key
	// pod is its latest version, even once it is removed.
	pod     *corev1.Pod
	removed bool
	// These are as it was created, whatever has become of its metadata since.
	shard, nodeID, nodeName string
	owner                   metav1.OwnerReference
	story                   *story
	// byArgo says that Argo made it, and handedBack that a release, or a deletion of its workflow alone, has let go of it.
	byArgo, handedBack bool
	// unguarded says that it has no finalizer of Oarlock's for a sound reason, so that it may vanish with its result.
	unguarded bool
	// erased says that somebody took its finalizer off and deleted it.
	erased bool
	// replacedEarly says that it was there when its workflow was replaced, after at most one commit.
	replacedEarly bool
	// overdue says that it would have ended by itself, had its workflow not been halted.
	overdue bool
	// retries is how often its workflow had been retried when it was made.
	retries int
	// attempt is set once a commit lists the pod.
	attempt *attempt
	// result is what its container does if left alone.
	result generate.Result

	// The rest is the kubelet's knowledge.
	generation        int64
	admitted          metav1.Time
	address           string
	started, exited   metav1.Time
	exitCode          int
	message           string
	ranToEnd          bool
	stopping, deleted bool
	// final says that the pod's phase is, and reason and disruption why it was ended.
	final      bool
	reason     string
	disruption *corev1.PodCondition
	// lost says that its node is.
	lost bool
}

func (l *life) running() bool { return !l.started.IsZero() && l.exited.IsZero() && !l.lost }

// mainOf returns the step's container, which may come before or after a wait container.
func mainOf(p *corev1.Pod) corev1.Container {
	return p.Spec.Containers[slices.IndexFunc(p.Spec.Containers, func(c corev1.Container) bool { return c.Name != waitContainer })]
}

func (l *life) hasWaitContainer() bool { return len(l.pod.Spec.Containers) > 1 }

func (l *life) archivesLog() bool { return l.hasWaitContainer() && !l.byArgo }

func (l *life) variable(name string) string {
	env := mainOf(l.pod).Env
	if i := slices.IndexFunc(env, func(v corev1.EnvVar) bool { return v.Name == name }); i >= 0 {
		return env[i].Value
	}
	return ""
}

func gated(p *corev1.Pod) bool { return len(p.Spec.SchedulingGates) > 0 }

func held(p *corev1.Pod) bool { return slices.Contains(p.Finalizers, api.Finalizer) }

func (w *world) kubeletLag() time.Duration {
	return w.between(time.Millisecond, min(w.plan.StepTime, slowestKubelet))
}

func (w *world) podChanged(c apimodel.Change) {
	p := cmp.Or(c.After, c.Before).(*corev1.Pod)
	if c.Before == nil {
		w.podCreated(c, p)
	}
	l := w.lives[p.UID]
	was := l.pod
	l.pod, l.removed = p, c.After == nil
	w.checkPod(l, was, c.User)
	l.noteGuard(was, c.User)

	switch bound := p.Spec.NodeName != ""; {
	case !bound && !gated(p) && (c.Before == nil || gated(was)):
		// It may have been deleted by then.
		w.after(w.kubeletLag(), func() { _ = w.api.Bind(scheduler, l.key, p.UID, "node") })
	case bound && c.User != kubelet && !l.final && (l.removed || c.User == scheduler || p.Generation > was.Generation):
		removed := l.removed
		w.after(w.kubeletLag(), func() { w.notice(l, p, removed) })
	case bound && l.final && !l.removed && p.DeletionTimestamp != nil && was.DeletionTimestamp == nil:
		l.deleted = true
		w.report(l)
	}
}

func (w *world) podCreated(c apimodel.Change, p *corev1.Pod) {
	s := w.stories[p.OwnerReferences[0].UID]
	l := &life{
		key: c.Key, pod: p, owner: p.OwnerReferences[0], story: s, retries: s.retries, result: generate.Predict(mainOf(p).Env),
		shard: p.Labels[api.LabelShard], nodeID: p.Annotations[api.AnnotationNodeID], nodeName: p.Annotations[api.AnnotationNodeName],
	}
	w.lives[p.UID], s.lives = l, append(s.lives, l)
	if c.User == argoController {
		l.byArgo, l.unguarded = true, true
		l.list()
	}
	w.noteStripped(l)
	w.planMishap(l, podDeleted, podErased)
}

// list gives the pod to its node's present attempt.
func (l *life) list() {
	l.attempt = l.story.attemptOf(l.nodeID)
	l.attempt.listed = l
}

// noteGuard follows whether Oarlock's finalizer is meant to be on the pod. A node whose pod vanishes
// without it is treated as Argo treats one: it ends in Error or, if it was still Pending, runs again.
func (l *life) noteGuard(was *corev1.Pod, user string) {
	switch {
	case user == releaser:
		l.handedBack, l.unguarded = true, true
	case held(l.pod) && !held(was):
		l.unguarded = false
	}
	if n := l.story.wf.Status.Nodes[l.nodeID]; !l.removed || !l.unguarded || l.attempt == nil || n != nil && n.Phase.Finished() {
		return
	}
	if user != releaser || !l.started.IsZero() {
		l.story.disturbed[l.nodeID] = true
		l.attempt.mayRepeat = true
	}
}

// notice shows the kubelet a version of a pod.
func (w *world) notice(l *life, p *corev1.Pod, removed bool) {
	if l.generation = max(l.generation, p.Generation); l.admitted.IsZero() {
		l.admitted = apimodel.Now()
		w.after(w.kubeletLag(), func() { w.start(l) })
		w.planMishap(l, podEvicted, podDrained, nodeLost)
	}
	if removed || p.DeletionTimestamp != nil {
		l.deleted = true
		w.terminate(l, "")
	} else if seconds := p.Spec.ActiveDeadlineSeconds; seconds != nil {
		w.after(time.Until(l.admitted.Add(time.Duration(*seconds)*time.Second)), func() { w.terminate(l, "DeadlineExceeded") })
	}
}

func (w *world) start(l *life) {
	if l.stopping || l.lost {
		return
	}
	l.started, l.address = apimodel.Now(), fmt.Sprintf("10.0.0.%d", w.Counts[stepsRun])
	if w.plan.Mended && l.story.retries > 0 {
		l.result.ExitCode = 0
	} else if w.plan.Flaky && l.story.retries == 0 && !l.result.Daemon && w.chance(50) {
		l.result.ExitCode, l.story.flaked = 1, true
	}
	w.Counts[stepsRun]++
	w.Trace.note(ordinary, "  pod %s starts", l.key.Name)
	w.checkStart(l)
	w.checkHolders()
	w.stepStarted(l)
	w.report(l)
	if !l.result.Daemon {
		w.after(w.stepTime(), func() { w.runToEnd(l) })
	}
}

func (w *world) runToEnd(l *life) {
	if !l.running() || l.stopping {
		return
	}
	if l.overdue = w.plan.Endless && l.story.halts(l); l.overdue {
		return
	}
	l.ranToEnd = true
	w.exit(l, l.result.ExitCode)
	w.report(l)
	w.after(w.kubeletLag(), func() {
		l.final = true
		w.report(l)
	})
}

// terminate has the kubelet end a pod.
func (w *world) terminate(l *life, reason string) {
	if l.final && l.deleted {
		w.report(l)
	}
	if l.stopping || l.final || l.lost {
		return
	}
	l.stopping = true
	w.after(w.kubeletLag(), func() {
		if l.running() {
			w.exit(l, pick(w.dice, exitTerminated, 0)) // Many programs answer SIGTERM with 0.
		}
		if !l.final {
			l.final, l.reason = true, reason
		}
		w.report(l)
	})
}

func (w *world) exit(l *life, code int) {
	l.exited, l.exitCode = apimodel.Now(), code
	w.Trace.note(ordinary, "  pod %s exits with %d", l.key.Name, code)
	w.deliverOutputs(l)
}

// report writes, in a while, what the kubelet then knows. It deletes a pod that it has finished with.
func (w *world) report(l *life) {
	w.after(w.kubeletLag(), func() {
		if l.lost || l.removed {
			return
		}
		wasEnded := apimodel.Ended(l.pod)
		if !wasEnded {
			w.must(nil, w.api.SetStatus(kubelet, l.key, l.pod.UID, l.status()))
		}
		if l.final && l.deleted {
			w.remove(kubelet, l, new(int64(0)))
		} else if l.final && !wasEnded {
			w.planCollection(l)
		}
	})
}

func (w *world) remove(user string, l *life, grace *int64) {
	if !l.removed {
		w.must(nil, w.api.Delete(user, l.key, metav1.DeleteOptions{GracePeriodSeconds: grace}))
	}
}

func (l *life) status() corev1.PodStatus {
	s := corev1.PodStatus{Phase: corev1.PodPending, ObservedGeneration: l.generation, StartTime: new(l.admitted), PodIP: l.address}
	main := corev1.ContainerStatus{Name: mainOf(l.pod).Name}
	switch {
	case l.started.IsZero():
		main.State.Waiting = &corev1.ContainerStateWaiting{Reason: "ContainerCreating"}
	case l.exited.IsZero():
		s.Phase, main.Ready, main.State.Running = corev1.PodRunning, true, &corev1.ContainerStateRunning{StartedAt: l.started}
	default:
		s.Phase, main.State.Terminated = corev1.PodRunning, &corev1.ContainerStateTerminated{
			ExitCode: int32(l.exitCode), Reason: "Error", Message: l.message, StartedAt: l.started, FinishedAt: l.exited,
		}
	}
	s.ContainerStatuses = []corev1.ContainerStatus{main}
	if l.hasWaitContainer() {
		// The wait container ends along with the step's, and is the one that reports.
		wait := *main.DeepCopy()
		if wait.Name = waitContainer; wait.State.Terminated != nil {
			wait.State.Terminated.ExitCode, main.State.Terminated.Message = 0, ""
		}
		s.ContainerStatuses = append(s.ContainerStatuses, wait)
	}
	if l.stopping && !l.exited.IsZero() {
		s.Conditions = append(s.Conditions, corev1.PodCondition{Type: corev1.PodReadyToStartContainers, Status: corev1.ConditionFalse})
	}
	if l.disruption != nil {
		s.Conditions = append(s.Conditions, *l.disruption)
	}
	switch {
	case !l.final && !l.exited.IsZero():
		s.Phase = l.pod.Status.Phase // It stays as it was, even Pending, until the pod has been torn down.
	case !l.final:
	case l.reason != "":
		s.Phase, s.Reason, s.Message = corev1.PodFailed, l.reason, "The kubelet ended the pod: "+l.reason
	case l.exited.IsZero() || l.exitCode != 0:
		s.Phase = corev1.PodFailed
	default:
		s.Phase = corev1.PodSucceeded
	}
	return s
}

// quote returns a text as JSON.
func quote(text string) string {
	quoted, _ := json.Marshal(text) // Every string has an encoding.
	return string(quoted)
}
