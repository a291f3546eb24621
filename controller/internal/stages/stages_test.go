package stages

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"oarlock.dev/oarlock/controller/api"
	"oarlock.dev/oarlock/controller/internal/engine"
	"oarlock.dev/oarlock/controller/internal/statustext"
)

var origin = time.Date(2030, 1, 2, 3, 4, 0, 0, time.UTC)

func at(seconds float64) time.Time {
	return origin.Add(time.Duration(seconds*1000+0.5) * time.Millisecond)
}

func stored(seconds float64) metav1.Time { return metav1.NewTime(at(seconds).Truncate(time.Second)) }

// A scene is a workflow of one step, as its owner sees it.
type scene struct {
	Recorder
	wf   *api.Workflow
	node *api.Node
	pod  *corev1.Pod
}

func newScene() *scene {
	s := &scene{wf: &api.Workflow{}, node: &api.Node{ID: "w-1", Name: "w.a", Type: api.TypePod, Phase: api.Pending, StartedAt: stored(0)}}
	s.wf.ObjectMeta = metav1.ObjectMeta{Name: "w", CreationTimestamp: stored(0), Annotations: map[string]string{}}
	s.wf.Status = api.Status{Phase: api.Running, StartedAt: stored(0), Nodes: map[string]*api.Node{"w-1": s.node}}
	s.Load(s.wf, nil, at(0))
	return s
}

func (s *scene) openPods() (ids []string) {
	for id, n := range s.wf.Status.Nodes {
		if n.Type.RunsPod() && !n.Phase.Finished() {
			ids = append(ids, id)
		}
	}
	return ids
}

func (s *scene) see(now float64) Seen {
	return s.SeePods(s.wf, s.openPods(), func(string) *corev1.Pod { return s.pod }, at(now))
}

func (s *scene) commit() { s.wf.Annotations[api.AnnotationTimeline] = s.Encode(s.wf, MaxSize) }

// handOver leaves only what is stored.
func (s *scene) handOver(now float64) {
	s.Recorder = Recorder{}
	s.Load(s.wf, s.openPods(), at(now))
}

func (s *scene) awaitLock(now float64) {
	s.node.Message, s.node.Synchronization.Waiting = "Waiting for n/Mutex/m lock. Lock status: 0/1", "n/Mutex/m"
	s.wf.Status.Synchronization = &api.SynchronizationStatus{}
	s.wf.Status.Synchronization.Mutex.Waiting = []api.MutexHolding{{Mutex: "n/Mutex/x", Holder: "n/third"}, {Mutex: "n/Mutex/m", Holder: "n/other"}}
	s.see(now)
}

// create makes the pod, commits, and ungates it a tenth of a second later.
func (s *scene) create(now float64) {
	s.node.Message, s.node.Synchronization.Waiting = "", ""
	s.pod = &corev1.Pod{}
	s.pod.ObjectMeta = metav1.ObjectMeta{
		Name: s.wf.PodName(s.node), UID: "pod", CreationTimestamp: stored(now), Annotations: map[string]string{api.AnnotationNodeID: "w-1"},
	}
	s.pod.Spec.SchedulingGates = []corev1.PodSchedulingGate{{Name: api.SchedulingGate}}
	s.see(now)
	s.commit()
	s.pod.Spec.SchedulingGates = nil
	s.Ungated(s.pod, at(now+0.1))
}

func (s *scene) meet(condition corev1.PodConditionType, when float64) {
	s.pod.Status.Conditions = append(s.pod.Status.Conditions,
		corev1.PodCondition{Type: condition, Status: corev1.ConditionTrue, LastTransitionTime: stored(when)})
}

func (s *scene) setMain(state corev1.ContainerState) {
	s.pod.Status.ContainerStatuses = []corev1.ContainerStatus{
		{Name: "wait", State: corev1.ContainerState{Running: &corev1.ContainerStateRunning{StartedAt: stored(0)}}}, {Name: "main", State: state},
	}
}

func (s *scene) hold(reason, message string) {
	s.setMain(corev1.ContainerState{Waiting: &corev1.ContainerStateWaiting{Reason: reason, Message: message}})
}

func (s *scene) run(when float64) {
	s.setMain(corev1.ContainerState{Running: &corev1.ContainerStateRunning{StartedAt: stored(when)}})
}

func (s *scene) finish(phase api.Phase, now float64) Seen {
	s.node.Phase, s.node.FinishedAt = phase, stored(now)
	return s.see(now)
}

func (s *scene) event(kind, reason, message string, first float64) corev1.Event {
	return corev1.Event{
		Type: kind, Reason: reason, Message: message, FirstTimestamp: stored(first),
		InvolvedObject: corev1.ObjectReference{Kind: "Pod", Name: s.pod.Name, UID: s.pod.UID},
	}
}

func listed(began float64, events ...corev1.Event) EventList {
	return EventList{Began: at(began), Of: func(types.UID) []corev1.Event { return events }}
}

func describe(stages []Stage) string {
	var parts []string
	for _, s := range stages {
		end := ""
		if !s.open() {
			end = fmt.Sprint(s.End.Sub(origin).Seconds())
		}
		parts = append(parts, strings.TrimSpace(fmt.Sprintf("%s %v-%s %s", s.Kind, s.Start.Sub(origin).Seconds(), end, s.Cause)))
	}
	return strings.Join(parts, "; ")
}

// expect compares what a reader finds after a commit, with no pod and no Event.
func (s *scene) expect(t *testing.T, want string) {
	t.Helper()
	s.commit()
	if got := describe(Read(s.wf, nil, nil)["w-1"]); got != want {
		t.Errorf("got  %s\nwant %s\nfrom %q", got, want, s.wf.Annotations[api.AnnotationTimeline])
	}
}

func TestAHealthyStepCostsAFewBytesAndOnlyOnceItHasEnded(t *testing.T) {
	s := newScene()
	s.create(0.2)
	s.meet(corev1.PodScheduled, 0.4)
	s.see(0.4)
	s.run(1.1)
	if seen := s.see(1.1); seen.Slow != nil || !seen.RecheckAt.IsZero() || s.Encode(s.wf, MaxSize) != "" {
		t.Errorf("got %+v and %q", seen, s.Encode(s.wf, MaxSize))
	}
	if seen := s.finish(api.Succeeded, 5.7); len(seen.Ended) != 1 {
		t.Errorf("got %+v", seen)
	}
	s.expect(t, "queued 0.2-0.3; scheduling 0.3-0.4; starting 0.4-1.1; running 1.1-5.7")
	if got, want := s.wf.Annotations[api.AnnotationTimeline], fmt.Sprintf("1 %d;1=20,q10,s10,i70,r460", origin.Unix()); got != want {
		t.Errorf("the stored form is %q, want %q", got, want)
	}
}

func TestALockAndASecretOutliveHandOvers(t *testing.T) {
	s := newScene()
	s.awaitLock(0.3)
	s.commit()
	s.handOver(6)
	s.see(6)
	s.create(10.2)
	s.meet(corev1.PodScheduled, 10.4)
	s.hold("ContainerCreating", "")
	if seen := s.see(10.4); seen.Slow != nil || !seen.RecheckAt.Equal(at(13.4)) {
		t.Errorf("got %+v", seen)
	}

	// The Secret comes, and the step ends, while nobody looks.
	s.meet(corev1.PodReadyToStartContainers, 25.2)
	s.run(27.3)
	s.handOver(31)
	s.node.Phase, s.node.FinishedAt = api.Succeeded, stored(28)
	if seen := s.see(31); len(seen.Slow) != 1 {
		t.Fatalf("got %+v", seen)
	}
	events := []corev1.Event{s.event("Warning", "FailedMount", `secret "key" not found`, 10.5)}
	s.Explain("w-1", s.pod, listed(31, events...))
	s.Explain("w-1", s.pod, listed(32, events...))
	s.expect(t, "lock 0.3-10.2 Waiting for n/Mutex/m lock, held by n/other; "+
		`starting 10.2-25 FailedMount: secret "key" not found; starting 25-27.5; running 27.5-28.5`)
}

func TestAPullKeepsItsErrorThroughItsBackOffs(t *testing.T) {
	s := newScene()
	s.create(0)
	s.meet(corev1.PodScheduled, 0.2)
	s.see(0.2)
	for i := range 50 {
		s.hold([]string{"ErrImagePull", "ImagePullBackOff"}[i%2], []string{"no such tag", "Back-off pulling image"}[i%2])
		if seen := s.see(float64(2 + i)); seen.Slow != nil {
			t.Fatal("Events are asked for, though the status gives the cause")
		}
	}
	s.finish(api.Failed, 60)
	s.expect(t, "queued 0-0.1; scheduling 0.1-0.2; starting 0.2-2; pulling 2-60 ErrImagePull: no such tag")
}

func TestAQuotaAGateAndAFullClusterAreToldApart(t *testing.T) {
	s := newScene()
	s.node.Message = statustext.WaitingForPod.With(`pods "w-a-1" is forbidden: exceeded quota: q, used: pods=1`)
	s.see(0.5)
	s.create(4)
	s.pod.Spec.SchedulingGates = []corev1.PodSchedulingGate{{Name: "example.com/review"}}
	s.see(4.2)
	s.pod.Spec.SchedulingGates = nil
	s.pod.Status.Conditions = []corev1.PodCondition{{Type: corev1.PodScheduled, Status: "False", Reason: "Unschedulable", Message: "0/3 nodes\nfit"}}
	s.see(9)
	s.expect(t, "quota 0.5-4 exceeded quota: q, used: pods=1; queued 4-4.1; "+
		"scheduling 4.1-9 SchedulingGated: waiting for example.com/review; scheduling 9- Unschedulable: 0/3 nodes fit")
}

func TestAnInitContainerAtWorkIsNoWait(t *testing.T) {
	s := newScene()
	s.create(0)
	s.meet(corev1.PodScheduled, 0.2)
	s.see(0.2)
	s.pod.Status.InitContainerStatuses = []corev1.ContainerStatus{
		{Name: "init", State: corev1.ContainerState{Running: &corev1.ContainerStateRunning{StartedAt: stored(1)}}},
	}
	s.see(4)
	for _, stage := range s.Open() {
		if stage.Kind != Running {
			t.Errorf("got %+v", stage)
		}
	}
	s.expect(t, "queued 0-0.1; scheduling 0.1-0.2; starting 0.2- PodInitializing: init container init is running")
}

func TestAStepWhoseEndWasNotCommittedGoesOn(t *testing.T) {
	s := newScene()
	s.create(0)
	s.run(1)
	s.see(1)
	s.finish(api.Failed, 3)
	s.node.Phase, s.node.FinishedAt = api.Running, metav1.Time{}
	s.Load(s.wf, s.openPods(), at(3))
	if seen := s.finish(api.Failed, 4); len(seen.Ended) != 1 {
		t.Errorf("got %+v", seen)
	}
	s.expect(t, "queued 0-0.1; scheduling 0.1-0.99; starting 0.99-1; running 1-4")
}

func TestARetryOrACopyStartsAfresh(t *testing.T) {
	s := newScene()
	s.SeeWaits(s.wf, []engine.Wait{{Kind: engine.WaitLock, Cause: statustext.Postponed.With(""), Since: origin}}, at(0))
	s.awaitLock(0)
	s.finish(api.Failed, 3)
	s.commit()
	if all := Read(s.wf, nil, nil); len(all) != 2 || all[""][0].Kind != Queued {
		t.Fatalf("got %v", all)
	}
	s.node.StartedAt, s.wf.CreationTimestamp = stored(9), stored(9)
	if all := Read(s.wf, nil, nil); len(all) != 0 {
		t.Errorf("got %v", all)
	}
}

func TestOnlyTheLongestWaitsOfAnEndlessRetryAreKept(t *testing.T) {
	s := newScene()
	s.node.Type = api.TypeRetry
	now := 0.0
	for i := range 100 {
		s.SeeWaits(s.wf, []engine.Wait{{NodeID: "w-1", Kind: engine.WaitTimer, Cause: "Backoff", Since: stored(now).Time}}, at(now))
		now += float64(2 + i%50/49*100)
		s.SeeWaits(s.wf, nil, at(now))
		now++
	}
	s.commit()
	waits := Read(s.wf, nil, nil)["w-1"]
	long := slices.DeleteFunc(slices.Clone(waits), func(s Stage) bool { return s.Kind != Backoff || s.End.Sub(s.Start) != 102*time.Second })
	if len(waits) != maxStages || len(long) != 2 {
		t.Error(describe(waits))
	}
}

func TestAFullRecordKeepsWhatTellsMost(t *testing.T) {
	s := newScene()
	clear(s.wf.Status.Nodes)
	for i := range 10_000 {
		n := &api.Node{ID: fmt.Sprint("w-", i), Type: api.TypePod, Phase: api.Pending, StartedAt: stored(0), Message: statustext.PodQueued.Message()}
		if s.wf.Status.Nodes[n.ID] = n; i == 7000 {
			n.Message = statustext.WaitingForPod.With("exceeded quota")
		}
	}
	s.see(0)
	for _, n := range s.wf.Status.Nodes {
		n.Phase, n.FinishedAt = api.Succeeded, stored(5)
	}
	s.wf.Status.Nodes["w-8000"].Phase, s.wf.Status.Nodes["w-9000"].FinishedAt = api.Failed, stored(6)
	s.see(7)
	s.wf.Annotations[api.AnnotationTimeline] = s.Encode(s.wf, 1000)
	all := Read(s.wf, nil, nil)
	if size := len(s.wf.Annotations[api.AnnotationTimeline]); size > 1000 || size < 950 || len(s.steps) != len(all) {
		t.Errorf("%d bytes hold %d steps, and %d are remembered", size, len(all), len(s.steps))
	}
	for _, id := range []string{"w-7000", "w-8000", "w-9000"} {
		if all[id] == nil {
			t.Errorf("%s was given up", id)
		}
	}
}

func TestARunWithNoRecordIsReadFromItsPodAndEvents(t *testing.T) {
	s := newScene()
	s.create(1)
	s.meet(corev1.PodScheduled, 9)
	s.run(40)
	s.node.Phase, s.node.FinishedAt, s.wf.Annotations = api.Succeeded, stored(50), nil
	events := []corev1.Event{
		s.event("Normal", "Pulling", `Pulling image "big"`, 12), s.event("Warning", "FailedScheduling", "0/3 nodes", 1),
		s.event("Warning", "DNSConfigForming", "Nameserver limits were exceeded", 10), s.event("Normal", "Started", "Started container", 40),
	}
	const want = `queued 0-1; scheduling 1-9 FailedScheduling: 0/3 nodes; starting 9-12.5; pulling 12.5-40 Pulling: Pulling image "big"; running 40-50`
	if got := describe(Read(s.wf, []*corev1.Pod{s.pod}, events)["w-1"]); got != want {
		t.Errorf("got  %s\nwant %s", got, want)
	}
}

func TestEventsThatOutliveAPodStillTell(t *testing.T) {
	s := newScene()
	s.create(1)
	s.node.Phase, s.node.FinishedAt, s.node.Message, s.wf.Annotations = api.Failed, stored(50), "main: Error (exit code 1)", nil
	events := []corev1.Event{s.event("Normal", "Scheduled", "", 2), s.event("Warning", "FailedMount", "no key", 2), s.event("Normal", "Started", "", 40)}
	if got := Read(s.wf, nil, events)["w-1"]; got != nil {
		t.Errorf("with no word of main's start, got %s", describe(got))
	}
	events[2].InvolvedObject.FieldPath = "spec.containers{main}"
	if got, want := describe(Read(s.wf, nil, events)["w-1"]), "scheduling 0-2; starting 2-40 FailedMount: no key; running 40-50"; got != want {
		t.Errorf("got  %s\nwant %s", got, want)
	}
}

func TestAWorkflowThatArgoHoldsSuspendedIsNotQueued(t *testing.T) {
	s := newScene()
	s.wf.Spec, s.wf.Status.Nodes = []byte(`{"suspend": true}`), nil
	if got := describe(Read(s.wf, nil, nil)[""]); got != "suspended 0-" {
		t.Error(got)
	}
}

// Whatever a pod and its clocks do, and whenever the owner changes, the stages stay few, in order and without a gap.
func TestStagesStayInOrder(t *testing.T) {
	for seed := range uint64(500) {
		random, s, now := rand.New(rand.NewPCG(seed, 0)), newScene(), 0.0
		s.create(0)
		for range 60 {
			now += random.Float64() * 3
			skewed := now + random.NormFloat64()*5
			[]func(){
				func() { s.meet(corev1.PodScheduled, skewed) }, func() { s.meet(corev1.PodReadyToStartContainers, skewed) },
				func() { s.hold([]string{"ErrImagePull", "CreateContainerConfigError"}[random.IntN(2)], "x") }, func() { s.run(skewed) },
				func() { s.awaitLock(now) }, func() { s.create(now) }, s.commit, func() { s.handOver(now) },
				func() { s.Explain("w-1", s.pod, listed(now, s.event("Warning", "FailedMount", "x", skewed))) },
			}[random.IntN(9)]()
			s.see(now)
		}
		s.finish(api.Failed, now)
		s.commit()
		stages := Read(s.wf, nil, nil)["w-1"]
		sound := len(stages) > 0 && len(stages) <= maxStages
		for i, stage := range stages {
			sound = sound && !stage.End.Before(stage.Start) && (i == 0 || stage.Start.Equal(stages[i-1].End))
		}
		if !sound {
			t.Fatalf("seed %d: %s", seed, describe(stages))
		}
	}
}

// Anyone who may edit a workflow may write its record. That must neither grow from one owner to the next, nor break one.
func FuzzRecord(f *testing.F) {
	f.Add("1 1893553440;1=20,q10,l500:0,_30,r;=0,u100:1\ncause\nother")
	f.Add("1 1893553440;1=99999999999999999999,q-1,,r:7;.=-5,b")
	f.Fuzz(func(t *testing.T, record string) {
		s := newScene()
		s.node.Type, s.wf.Annotations[api.AnnotationTimeline] = api.TypeRetry, record
		s.handOver(1)
		s.commit()
		first := s.wf.Annotations[api.AnnotationTimeline]
		s.handOver(1)
		if s.commit(); len(first) > MaxSize || len(s.wf.Annotations[api.AnnotationTimeline]) > len(first) {
			t.Errorf("%q became %q, and then %q", record, first, s.wf.Annotations[api.AnnotationTimeline])
		}
		s.node.Type = api.TypePod
		s.handOver(1)
		s.create(2)
		s.SeeWaits(s.wf, nil, at(3))
		s.finish(api.Failed, 4)
		s.commit()
		for _, stage := range Read(s.wf, nil, nil)["w-1"] {
			if stage.End.Before(stage.Start) || len(stage.Cause) > maxCause {
				t.Errorf("%q gave %+v", record, stage)
			}
		}
	})
}

// An earlier release, or Argo, has seen the wait begin. Or a fan-out has had no room to store it.
func TestAWaitThatWasNotStoredBeginsWithItsNode(t *testing.T) {
	s := newScene()
	s.awaitLock(600)
	s.expect(t, "lock 0.5- Waiting for n/Mutex/m lock, held by n/other")
	s = newScene()
	s.node.Message = statustext.WaitingForPod.With("exceeded quota: q")
	s.see(600)
	s.expect(t, "quota 0.5- exceeded quota: q")
}

// A busy namespace's list is slow, or serves for longer than a step lives.
func TestACauseIsAskedForUntilAListMustHaveIt(t *testing.T) {
	for _, cause := range []string{"FailedMount: no key", ""} {
		s := newScene()
		s.create(0)
		s.meet(corev1.PodScheduled, 0.2)
		s.see(0.2)
		s.see(3.2)
		s.Explain("w-1", s.pod, EventList{})
		s.run(15)
		s.finish(api.Succeeded, 16)
		s.Explain("w-1", s.pod, listed(0.1))
		s.commit()
		s.Load(s.wf, nil, at(18))
		if seen := s.see(18); len(seen.Slow) != 1 || !seen.RecheckAt.Equal(at(20)) {
			t.Fatalf("got %+v", seen)
		}
		var events []corev1.Event
		if cause != "" {
			events = append(events, s.event("Warning", "FailedMount", "no key", 0.3))
		}
		s.Explain("w-1", nil, listed(18, events...))
		if seen := s.see(20); seen.Slow != nil || !seen.RecheckAt.IsZero() {
			t.Errorf("got %+v", seen)
		}
		s.expect(t, "queued 0-0.1; scheduling 0.1-0.2; "+strings.TrimSpace("starting 0.2-15.99 "+cause)+"; running 15.99-16")
	}
}
