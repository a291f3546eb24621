package pod

import (
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"oarlock.dev/oarlock/controller/api"
	"oarlock.dev/oarlock/controller/api/storage"
	"oarlock.dev/oarlock/controller/internal/inpod/wire"
)

var stillRunning = corev1.ContainerState{Running: &corev1.ContainerStateRunning{StartedAt: metav1.NewTime(epoch)}}

func exitedWith(code int32) corev1.ContainerState {
	at := metav1.NewTime(epoch)
	return corev1.ContainerState{Terminated: &corev1.ContainerStateTerminated{ExitCode: code, StartedAt: at, FinishedAt: at}}
}

// loggingPod is a scheduled pod whose wait container archives the step's log.
func loggingPod(wait, main corev1.ContainerState) *corev1.Pod {
	p := &corev1.Pod{ObjectMeta: metav1.ObjectMeta{UID: "uid", Annotations: map[string]string{}}}
	_ = (&layout{Followers: []string{waitName}, Reporter: waitName, Saves: true,
		declarations: declarations{Artifacts: []storage.Artifact{{Name: "main-logs"}}}}).storeLayout(p)
	p.Spec.NodeName, p.Spec.Containers = "host", []corev1.Container{{Name: waitName}, {Name: mainName}}
	p.Status.Phase = corev1.PodRunning
	p.Status.ContainerStatuses = []corev1.ContainerStatus{{Name: waitName, State: wait}, {Name: mainName, State: main}}
	return p
}

func TestAStoppedPodIsWaitedForOnlySoLong(t *testing.T) {
	p := loggingPod(stillRunning, stillRunning)
	limit := epoch.Add(30*time.Second + undeletedTimeout)
	same(t, AssessStopped(p, nil, epoch, epoch).RecheckAt, limit)
	same(t, AssessStopped(p, nil, epoch, limit).RecheckAt, time.Time{})

	p.DeletionTimestamp = new(metav1.NewTime(epoch.Add(time.Minute)))
	limit = epoch.Add(time.Minute + kubeletLag)
	same(t, AssessStopped(p, nil, epoch, epoch).RecheckAt, limit)
	if o := AssessStopped(p, nil, epoch, limit); !o.RecheckAt.IsZero() || o.NeedsReport || o.Outputs != nil {
		t.Errorf("a silent pod gives %+v", o)
	}
}

func TestAStepThatIsCutShortListsWhatItStored(t *testing.T) {
	p := loggingPod(exitedWith(0), exitedWith(exitTerminated))
	p.Status.Phase, p.Status.Message = corev1.PodFailed, "evicted"
	for name, assess := range map[string]func(*wire.Report) Outcome{
		"by the cluster": func(r *wire.Report) Outcome { return Assess(p, r, epoch) },
		"by a stop":      func(r *wire.Report) Outcome { return AssessStopped(p, r, epoch, epoch) },
	} {
		t.Run(name, func(t *testing.T) {
			same(t, assess(nil).NeedsReport, true)
			same(t, assess(&wire.Report{PodUID: "earlier", Final: true}).NeedsReport, true)
			same(t, assess(LostReport(p)).Outputs, &api.Outputs{ExitCode: new("143")})
			same(t, len(assess(&wire.Report{PodUID: "uid", Final: true, Artifacts: []string{"main-logs"}}).Outputs.Artifacts), 1)
		})
	}
}

func TestTheWaitContainerIsToldOfExitsOnce(t *testing.T) {
	type answer struct {
		Exited    string
		RecheckAt time.Time
	}
	ask := func(p *corev1.Pod, after time.Duration) (a answer) {
		a.Exited, a.RecheckAt = UntoldExits(p, epoch.Add(after))
		return a
	}
	same(t, ask(loggingPod(stillRunning, stillRunning), time.Hour), answer{})
	same(t, ask(loggingPod(exitedWith(0), exitedWith(1)), time.Hour), answer{})
	same(t, ask(loggingPod(stillRunning, exitedWith(0)), tellAfterFailure), answer{RecheckAt: epoch.Add(tellAfterSuccess)})

	p := loggingPod(stillRunning, exitedWith(1))
	same(t, ask(p, 0), answer{RecheckAt: epoch.Add(tellAfterFailure)})
	same(t, ask(p, tellAfterFailure), answer{Exited: mainName})
	p.Annotations[api.AnnotationExited] = mainName
	same(t, ask(p, tellAfterFailure), answer{})
}
