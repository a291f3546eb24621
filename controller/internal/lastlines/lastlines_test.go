package lastlines

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"unicode/utf8"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"oarlock.dev/oarlock/controller/api"
)

func TestClip(t *testing.T) {
	for log, want := range map[string]string{
		"":                         "",
		"a\r\n\r\n b\r\n\n":        "a\n\n b",
		"10%\r50%\r100%\ndone":     "100%\ndone",
		"bad \xff byte":            "bad  byte",
		strings.Repeat("x\n", 30):  strings.TrimSpace(strings.Repeat("x\n", Lines)),
		strings.Repeat("é", 1<<20): strings.Repeat("é", maxLine/2) + "…",
	} {
		if got := Clip(log); got != want {
			t.Errorf("%.40q gives %.400q, want %.400q", log, got, want)
		}
	}
	long := Clip(strings.Repeat(strings.Repeat("x", 250)+"\n", 30) + "the end")
	if len(long) > maxText || !strings.HasSuffix(long, "\nthe end") {
		t.Errorf("got %d bytes: %q", len(long), long)
	}
}

// fail adds a failed node, and stores its log as a commit would.
func fail(wf *api.Workflow, name, template, log string) string {
	n := &api.Node{ID: api.NodeID(wf.Name, name), Name: name, TemplateName: template, Phase: api.Failed, FinishedAt: metav1.Unix(1893553440, 0)}
	n.Flag.Retried, wf.Status.Nodes[n.ID] = template == "retried", n
	kept := Of(wf)
	for _, n := range kept.Wanted(wf, []*api.Node{n}) {
		kept = kept.With(wf, n, log)
	}
	wf.Annotations = map[string]string{api.AnnotationLastLines: kept.Encode(wf)}
	return n.ID
}

func TestManyFailuresLeaveRoomForOneThatDiffers(t *testing.T) {
	for _, log := range []string{"short", strings.Repeat("a long line\n", 500), strings.Repeat(strings.Repeat("\x01", 90)+"\n", 20)} {
		wf := &api.Workflow{Status: api.Status{Nodes: map[string]*api.Node{}}}
		wf.Name = "w"
		for i := range 200 {
			fail(wf, fmt.Sprintf("w.loop(%d:x)", i), "item", log)
		}
		var attempt string
		for i := range 200 {
			attempt = fail(wf, fmt.Sprintf("w.flaky(%d)", i), "retried", fmt.Sprint(log, "\nattempt ", i))
		}
		other := fail(wf, "w.other", "other", log+"\nthe cause")
		kept, size := Of(wf), len(wf.Annotations[api.AnnotationLastLines])
		if size > MaxSize || !slices.Contains(kept.Lines(attempt), "attempt 199") || !slices.Contains(kept.Lines(other), "the cause") {
			t.Errorf("%d bytes hold %.2000q", size, kept)
		}
	}
}

func TestLinesGoWithTheirFailure(t *testing.T) {
	wf := &api.Workflow{Status: api.Status{Nodes: map[string]*api.Node{}}}
	id := fail(wf, "w.a", "a", "oops")
	if wf.Status.Nodes[id].Phase = api.Running; Of(wf).Lines(id) != nil {
		t.Error("a node that runs again has the lines of its last run")
	}
	wf.Status.Nodes[id].Phase, wf.Status.Nodes[id].FinishedAt = api.Failed, metav1.Unix(1893553500, 0)
	if Of(wf).Lines(id) != nil {
		t.Error("a node that has failed again has the lines of its last run")
	}
	stopped := &api.Node{Phase: api.Failed, Message: "workflow shutdown with strategy:  Terminate"}
	if wanted := Of(wf).Wanted(wf, []*api.Node{stopped, {Phase: api.Succeeded}}); wanted != nil {
		t.Errorf("got %v", wanted)
	}
}

func TestContainer(t *testing.T) {
	exited := func(name string, code int32) corev1.ContainerStatus {
		return corev1.ContainerStatus{Name: name, State: corev1.ContainerState{Terminated: &corev1.ContainerStateTerminated{ExitCode: code}}}
	}
	running := func(name string) corev1.ContainerStatus {
		return corev1.ContainerStatus{Name: name, State: corev1.ContainerState{Running: &corev1.ContainerStateRunning{}}}
	}
	neverRan := exited("main", 137)
	neverRan.State.Terminated.Reason = "ContainerStatusUnknown"
	for _, c := range []struct {
		message, want string
		statuses      []corev1.ContainerStatus
	}{
		{"", "", []corev1.ContainerStatus{{Name: "main"}}},
		{"", "init", []corev1.ContainerStatus{exited("init", 1), {Name: "main"}}},
		{"Step exceeded its deadline", "main", []corev1.ContainerStatus{exited("wait", 0), exited("main", 0)}},
		{"Error (exit code 1)", "main", []corev1.ContainerStatus{exited("wait", 2), exited("main", 1)}},
		{"db: Error (exit code 2)", "db", []corev1.ContainerStatus{exited("main", 143), exited("db", 2)}},
		{"timeout", "fetch", []corev1.ContainerStatus{exited("init", 0), running("fetch"), {Name: "main"}}},
		{"Pod was active on the node longer than the specified deadline", "fetch", []corev1.ContainerStatus{exited("fetch", 137), neverRan}},
		{"Step exceeded its deadline", "work", []corev1.ContainerStatus{exited("first", 0), running("wait"), running("work")}},
		{"Step exceeded its deadline", "main", []corev1.ContainerStatus{exited("wait", 143), running("db"), running("main")}},
		{"Step exceeded its deadline", "main", []corev1.ContainerStatus{{Name: "main", LastTerminationState: exited("main", 1).State}}},
	} {
		if got := Container(&api.Node{Message: c.message}, &corev1.Pod{Status: corev1.PodStatus{ContainerStatuses: c.statuses}}); got != c.want {
			t.Errorf("%q: got %q, want %q", c.message, got, c.want)
		}
	}
}

func FuzzClip(f *testing.F) {
	f.Add("a\r\nb\xff\n")
	f.Fuzz(func(t *testing.T, log string) {
		if got := Clip(log); len(got) > maxText || strings.Count(got, "\n") >= Lines || !utf8.ValidString(got) {
			t.Errorf("got %q", got)
		}
	})
}

func TestAFailureThatDiffersIsAmongTheFirstWanted(t *testing.T) {
	var ended []*api.Node
	for i := range 100 {
		ended = append(ended, &api.Node{ID: fmt.Sprint("w-", i), TemplateName: "item", Phase: api.Failed})
	}
	ended[70].TemplateName = "other"
	if wanted := (Kept{}).Wanted(&api.Workflow{}, ended); len(wanted) < 2 || wanted[0] != ended[0] || wanted[1] != ended[70] {
		t.Errorf("%d are wanted, and the second is %+v", len(wanted), wanted[1])
	}
}
