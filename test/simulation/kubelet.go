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
	"oarlock.dev/oarlock/internal/apimodel"
	"oarlock.dev/oarlock/test/generate"
)

const (
	scheduler, kubelet = "scheduler", "kubelet"
	waitContainer      = "wait"
	// slowestKubelet bounds the time that a kubelet takes to notice or report something.
	slowestKubelet = 500 * time.Millisecond
	exitTerminated = 143
)

// A podHistory is what really happens to one pod, whatever the API server says about it.
type podHistory struct {
	key apimodel.Key
	// pod is its latest version, even once it is removed.
	pod     *corev1.Pod
	removed bool
	// These fields keep the values that the pod was created with, even if its metadata is edited.
	shard, nodeID, nodeName string
	owner                   metav1.OwnerReference
	workflow                *workflowHistory
	// byArgo says that Argo created it. handedBack says that Oarlock has let go of it: in a hand-back, or because its
	// workflow was deleted with --cascade=orphan.
	byArgo, handedBack bool
	// unguarded says that it rightly lacks Oarlock's finalizer, so it may vanish before its result is recorded.
	unguarded bool
	// erased says that somebody took its finalizer off and deleted it.
	erased bool
	// replacedEarly says that it existed when its workflow was replaced, and the workflow had had at most one commit.
	replacedEarly bool
	// overdue says that it would have ended by now, but runs on because its workflow is shut down and the plan is Endless.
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
	// final says that the pod has a terminal phase. reason and disruption say why, if something ended it.
	final      bool
	reason     string
	disruption *corev1.PodCondition
	// lost says that its Kubernetes node is lost.
	lost bool
}

func (ph *podHistory) running() bool { return !ph.started.IsZero() && ph.exited.IsZero() && !ph.lost }

// mainOf returns the step's container, which may come before or after a wait container.
func mainOf(p *corev1.Pod) corev1.Container {
	return p.Spec.Containers[slices.IndexFunc(p.Spec.Containers, func(c corev1.Container) bool { return c.Name != waitContainer })]
}

func (ph *podHistory) hasWaitContainer() bool { return len(ph.pod.Spec.Containers) > 1 }

func (ph *podHistory) archivesLog() bool { return ph.hasWaitContainer() && !ph.byArgo }

func (ph *podHistory) variable(name string) string {
	env := mainOf(ph.pod).Env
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
	ph := w.pods[p.UID]
	was := ph.pod
	ph.pod, ph.removed = p, c.After == nil
	w.checkPod(ph, was, c.User)
	ph.noteGuard(was, c.User)

	bound := p.Spec.NodeName != ""
	switch {
	case !bound && !gated(p) && (c.Before == nil || gated(was)):
		// It may have been deleted by then.
		w.after(w.kubeletLag(), func() { _ = w.api.Bind(scheduler, ph.key, p.UID, "node") })
	case bound && c.User != kubelet && !ph.final && (ph.removed || c.User == scheduler || p.Generation > was.Generation):
		removed := ph.removed
		w.after(w.kubeletLag(), func() { w.notice(ph, p, removed) })
	case bound && ph.final && !ph.removed && p.DeletionTimestamp != nil && was.DeletionTimestamp == nil:
		ph.deleted = true
		w.syncStatus(ph)
	}
}

func (w *world) podCreated(c apimodel.Change, p *corev1.Pod) {
	wh := w.workflows[p.OwnerReferences[0].UID]
	ph := &podHistory{
		key: c.Key, pod: p, owner: p.OwnerReferences[0], workflow: wh, retries: wh.retries, result: generate.Predict(mainOf(p).Env),
		shard: p.Labels[api.LabelShard], nodeID: p.Annotations[api.AnnotationNodeID], nodeName: p.Annotations[api.AnnotationNodeName],
	}
	w.pods[p.UID], wh.pods = ph, append(wh.pods, ph)
	if c.User == argoController {
		ph.byArgo, ph.unguarded = true, true
		ph.list()
	}
	w.noteStripped(ph)
	w.planPodFault(ph, podDeleted, podErased)
}

// list assigns the pod to its node's current attempt.
func (ph *podHistory) list() {
	ph.attempt = ph.workflow.attemptOf(ph.nodeID)
	ph.attempt.listed = ph
}

// noteGuard tracks whether the pod should have Oarlock's finalizer. If a pod vanishes without it, Argo's rule applies: the
// node ends in Error, or runs again if it was still Pending.
func (ph *podHistory) noteGuard(was *corev1.Pod, user string) {
	switch {
	case user == releaser:
		ph.handedBack, ph.unguarded = true, true
	case held(ph.pod) && !held(was):
		ph.unguarded = false
	case ph.erased && (ph.handedBack || ph.byArgo) && ph.workflow.wf.Labels[api.LabelShard] == "":
		// Until the commit that takes the workflow over, only the finalizer shows that Oarlock has seen the pod.
		ph.unguarded = true
	}
	if n := ph.workflow.wf.Status.Nodes[ph.nodeID]; !ph.removed || !ph.unguarded || ph.attempt == nil || n != nil && n.Phase.Finished() {
		return
	}
	if user != releaser || !ph.started.IsZero() {
		ph.workflow.disturbed[ph.nodeID] = true
		ph.attempt.mayRepeat = true
	}
}

// notice makes the kubelet act on a version of a pod.
func (w *world) notice(ph *podHistory, p *corev1.Pod, removed bool) {
	ph.generation = max(ph.generation, p.Generation)
	if ph.admitted.IsZero() {
		ph.admitted = apimodel.Now()
		w.after(w.kubeletLag(), func() { w.start(ph) })
		w.planPodFault(ph, podEvicted, podDrained, nodeLost)
	}
	if removed || p.DeletionTimestamp != nil {
		ph.deleted = true
		w.terminate(ph, "")
	} else if seconds := p.Spec.ActiveDeadlineSeconds; seconds != nil {
		w.after(time.Until(ph.admitted.Add(time.Duration(*seconds)*time.Second)), func() { w.terminate(ph, "DeadlineExceeded") })
	}
}

func (w *world) start(ph *podHistory) {
	if ph.stopping || ph.lost {
		return
	}
	ph.started, ph.address = apimodel.Now(), fmt.Sprintf("10.0.0.%d", w.Counts[stepsRun])
	if w.plan.Mended && ph.workflow.retries > 0 {
		ph.result.ExitCode = 0
	} else if w.plan.Flaky && ph.workflow.retries == 0 && !ph.result.Daemon && w.chance(50) {
		ph.result.ExitCode, ph.workflow.flaked = 1, true
	}
	w.Counts[stepsRun]++
	w.Trace.note(ordinary, "  pod %s starts", ph.key.Name)
	w.checkStart(ph)
	w.checkHolders()
	w.stepStarted(ph)
	w.syncStatus(ph)
	if !ph.result.Daemon {
		w.after(w.stepTime(), func() { w.runToEnd(ph) })
	}
}

func (w *world) runToEnd(ph *podHistory) {
	if !ph.running() || ph.stopping {
		return
	}
	ph.overdue = w.plan.Endless && ph.workflow.mustStop(ph)
	if ph.overdue {
		return
	}
	ph.ranToEnd = true
	w.exit(ph, ph.result.ExitCode)
	w.syncStatus(ph)
	w.after(w.kubeletLag(), func() {
		ph.final = true
		w.syncStatus(ph)
	})
}

// terminate makes the kubelet end a pod.
func (w *world) terminate(ph *podHistory, reason string) {
	if ph.final && ph.deleted {
		w.syncStatus(ph)
	}
	if ph.stopping || ph.final || ph.lost {
		return
	}
	ph.stopping = true
	w.after(w.kubeletLag(), func() {
		if ph.running() {
			w.exit(ph, pick(w.random, exitTerminated, 0)) // Many programs answer SIGTERM with 0.
		}
		if !ph.final {
			ph.final, ph.reason = true, reason
		}
		w.syncStatus(ph)
	})
}

func (w *world) exit(ph *podHistory, code int) {
	ph.exited, ph.exitCode = apimodel.Now(), code
	w.Trace.note(ordinary, "  pod %s exits with %d", ph.key.Name, code)
	w.deliverOutputs(ph)
}

// syncStatus writes the pod's status after a delay. If the pod has ended and is being deleted, it also removes the pod.
func (w *world) syncStatus(ph *podHistory) {
	w.after(w.kubeletLag(), func() {
		if ph.lost || ph.removed {
			return
		}
		wasEnded := apimodel.Ended(ph.pod)
		if !wasEnded {
			w.must(nil, w.api.SetStatus(kubelet, ph.key, ph.pod.UID, ph.status()))
		}
		if ph.final && ph.deleted {
			w.remove(kubelet, ph, new(int64(0)))
		} else if ph.final && !wasEnded {
			w.planCollection(ph)
		}
	})
}

func (w *world) remove(user string, ph *podHistory, grace *int64) {
	if !ph.removed {
		w.must(nil, w.api.Delete(user, ph.key, metav1.DeleteOptions{GracePeriodSeconds: grace}))
	}
}

func (ph *podHistory) status() corev1.PodStatus {
	s := corev1.PodStatus{Phase: corev1.PodPending, ObservedGeneration: ph.generation, StartTime: new(ph.admitted), PodIP: ph.address}
	main := corev1.ContainerStatus{Name: mainOf(ph.pod).Name}
	switch {
	case ph.started.IsZero():
		main.State.Waiting = &corev1.ContainerStateWaiting{Reason: "ContainerCreating"}
	case ph.exited.IsZero():
		s.Phase, main.Ready, main.State.Running = corev1.PodRunning, true, &corev1.ContainerStateRunning{StartedAt: ph.started}
	default:
		s.Phase, main.State.Terminated = corev1.PodRunning, &corev1.ContainerStateTerminated{
			ExitCode: int32(ph.exitCode), Reason: "Error", Message: ph.message, StartedAt: ph.started, FinishedAt: ph.exited,
		}
	}
	s.ContainerStatuses = []corev1.ContainerStatus{main}
	if ph.hasWaitContainer() {
		// The wait container ends along with the step's, and is the one that reports.
		wait := *main.DeepCopy()
		wait.Name = waitContainer
		if wait.State.Terminated != nil {
			wait.State.Terminated.ExitCode, main.State.Terminated.Message = 0, ""
		}
		s.ContainerStatuses = append(s.ContainerStatuses, wait)
	}
	if ph.stopping && !ph.exited.IsZero() {
		s.Conditions = append(s.Conditions, corev1.PodCondition{Type: corev1.PodReadyToStartContainers, Status: corev1.ConditionFalse})
	}
	if ph.disruption != nil {
		s.Conditions = append(s.Conditions, *ph.disruption)
	}
	switch {
	case !ph.final && !ph.exited.IsZero():
		s.Phase = ph.pod.Status.Phase // It stays as it was, even Pending, until the pod has been torn down.
	case !ph.final:
	case ph.reason != "":
		s.Phase, s.Reason, s.Message = corev1.PodFailed, ph.reason, "The kubelet ended the pod: "+ph.reason
	case ph.exited.IsZero() || ph.exitCode != 0:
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
