//go:build linux

package local_test

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"oarlock.dev/oarlock/deploy/local"
)

func TestNodeSchedules(t *testing.T) {
	f := shared(t)
	f.create("gated", shell("true")+"schedulingGates: [{name: example.com/wait}]")
	f.create("picky", shell("true")+"nodeSelector: {"+f.namespace+": here}")
	f.run("fitting", shell("true")+"nodeSelector: {kubernetes.io/os: linux}")

	pod := f.await("picky", "to be unschedulable", func(pod *corev1.Pod) bool { return len(pod.Status.Conditions) > 0 })
	equal(t, "phase", pod.Status.Phase, corev1.PodPending)
	equal(t, "reason", conditionOf(pod, corev1.PodScheduled).Reason, corev1.PodReasonUnschedulable)
	equal(t, "message", conditionOf(pod, corev1.PodScheduled).Message, "0/1 nodes are available: 1 node(s) didn't match Pod's node affinity/selector.")
	label := fmt.Appendf(nil, `{"metadata": {"labels": {%q: "here"}}}`, f.namespace)
	f.ok(f.CoreV1().Nodes().Patch(t.Context(), local.NodeName, types.MergePatchType, label, metav1.PatchOptions{}))
	f.succeeded("picky")

	pod = f.await("gated", "to exist", func(*corev1.Pod) bool { return true })
	equal(t, "the gated pod's node", pod.Spec.NodeName, "")
	f.patch("gated", `{"spec": {"schedulingGates": null}}`)
	f.succeeded("gated")
}

func TestNodeStopsPods(t *testing.T) {
	const sleeper = "echo up; exec sleep 1000"
	stops := map[string]func(fixture){
		"deadline": func(f fixture) { f.patch("p", `{"spec": {"activeDeadlineSeconds": 1}}`) },
		"deletion": func(f fixture) {
			must(f, f.CoreV1().Pods(f.namespace).Delete(f.Context(), "p", metav1.DeleteOptions{}))
		},
	}
	for name, test := range map[string]struct {
		spec string
		code int32
	}{
		"process 1 ignores SIGTERM": {shell(sleeper) + "terminationGracePeriodSeconds: 1", 137},
		"shared PIDs":               {shell(sleeper) + "terminationGracePeriodSeconds: 1000\nshareProcessNamespace: true", 143},
		"trap":                      {shell("trap 'exit 7' TERM; echo up; sleep 1000 & wait") + "terminationGracePeriodSeconds: 1000", 7},
		"preStop": {`{terminationGracePeriodSeconds: 1000, containers: [{name: main, lifecycle: {preStop: {exec: {command: [touch, /tmp/stop]}}},
			command: [sh, -c, "echo up; until test -e /tmp/stop; do sleep 0.1; done; exit 9"]}]}`, 9},
	} {
		for way, stop := range stops {
			t.Run(way+"/"+name, func(t *testing.T) {
				f := shared(t)
				pod := newPod(t, "p", test.spec)
				pod.Finalizers = []string{"example.com/keep"}
				f.submit(pod)
				f.printed("p", "up")
				stop(f)
				pod = f.finished("p")
				equal(t, "phase", pod.Status.Phase, corev1.PodFailed)
				equal(t, "exit code", mainEnd(pod).ExitCode, test.code)
				equal(t, "the generation acted on is the stop's", pod.Status.ObservedGeneration > 1, true)
				equal(t, "log", f.logs("p", corev1.PodLogOptions{}), "up\n")
				if way == "deadline" {
					equal(t, "reason", pod.Status.Reason, "DeadlineExceeded")
					return
				}
				f.patch("p", `{"metadata": {"finalizers": null}}`)
				f.gone("p")
			})
		}
	}
}

func TestNodeEndsAPodThatIsDeletedByForce(t *testing.T) {
	f := shared(t)
	marker := "sleep 1000." + fmt.Sprint(os.Getpid())
	f.create("p", shell("exec "+marker)+"terminationGracePeriodSeconds: 1000")
	f.eventually("its process", func() bool { return isRunning(marker) })
	must(t, f.CoreV1().Pods(f.namespace).Delete(t.Context(), "p", *metav1.NewDeleteOptions(0)))
	equal(t, "the output of its namesake", f.run("p", shell("echo second")), "second\n")
	f.eventually("its process to end", func() bool { return !isRunning(marker) })
}

func TestNodeLeavesNoStrayProcess(t *testing.T) {
	f := shared(t)
	marker := "sleep 1001." + fmt.Sprint(os.Getpid())
	// It escapes its process group, and keeps the container's output open.
	got := f.run("p", shell("setsid "+marker+" & sleep 0.2; echo done")+"shareProcessNamespace: true")
	equal(t, "output", got, "done\n")
	equal(t, "a stray process", isRunning(marker), false)
}

func TestNodeStopsAtAFailedInitContainer(t *testing.T) {
	f := shared(t)
	f.create("p", shell("true")+`initContainers: [{name: a, command: ["true"]}, {name: b, command: ["false"]}, {name: c, command: ["true"]}]`)
	pod := f.finished("p")
	equal(t, "phase", pod.Status.Phase, corev1.PodFailed)
	equal(t, "b's exit code", pod.Status.InitContainerStatuses[1].State.Terminated.ExitCode, 1)
	equal(t, "main's reason", pod.Status.ContainerStatuses[0].State.Waiting.Reason, "PodInitializing")
	equal(t, "message", conditionOf(pod, corev1.PodInitialized).Message, "containers with incomplete status: [b c]")
	err := f.CoreV1().Pods(f.namespace).GetLogs("p", &corev1.PodLogOptions{Container: "main"}).Do(t.Context()).Error()
	contains(t, err, `container "main" in pod "p" is waiting to start: PodInitializing`)
}

func TestNodeRunsNativeSidecars(t *testing.T) {
	f := shared(t)
	got := f.run("p", `{volumes: [{name: v}], terminationGracePeriodSeconds: 1000,
		initContainers: [{name: side, restartPolicy: Always, volumeMounts: [{name: v, mountPath: /v}],
			command: [sh, -c, "trap 'exit 5' TERM; sleep 0.5; echo up >/v/f; sleep 1000 & wait"],
			startupProbe: {exec: {command: [test, -s, /v/f]}, periodSeconds: 1, timeoutSeconds: 60, failureThreshold: 100}}],
		containers: [{name: main, volumeMounts: [{name: v, mountPath: /v}], command: [cat, /v/f]}]}`)
	equal(t, "output", got, "up\n")
	equal(t, "the sidecar's exit code", f.finished("p").Status.InitContainerStatuses[0].State.Terminated.ExitCode, 5)
}

func TestNodeReportsAnExitWhileOthersRun(t *testing.T) {
	f := shared(t)
	f.create("p", `containers: [{name: main, command: ["true"]}, {name: other, command: [sleep, "1000"]}]`)
	pod := f.await("p", "to lose main", func(pod *corev1.Pod) bool { return pod.Status.Phase == corev1.PodRunning && mainEnd(pod) != nil })
	equal(t, "readiness", isReady(pod), false)
}

func TestNodeRestartsAnUnhealthyContainer(t *testing.T) {
	f := shared(t)
	got := f.run("p", `{restartPolicy: OnFailure, shareProcessNamespace: true, volumes: [{name: v}], containers: [{name: main, volumeMounts: [{name: v, mountPath: /v}],
		command: [sh, -c, "if test -e /v/again; then echo second; else echo first; touch /v/again /tmp/sick; sleep 1000; fi"],
		livenessProbe: {exec: {command: [test, "!", -e, /tmp/sick]}, periodSeconds: 1, timeoutSeconds: 60, failureThreshold: 2}}]}`)
	equal(t, "output", got, "second\n")
	equal(t, "previous output", f.logs("p", corev1.PodLogOptions{Previous: true}), "first\n")
	status := f.finished("p").Status.ContainerStatuses[0]
	equal(t, "restarts", status.RestartCount, 1)
	equal(t, "first exit code", status.LastTerminationState.Terminated.ExitCode, 143)
}

// fanOut runs pods that each add their number to a file, and checks that each ran once.
func (f fixture) fanOut(count int) {
	path := filepath.Join(f.TempDir(), "runs")
	watch, err := f.CoreV1().Pods(f.namespace).Watch(f.Context(), metav1.ListOptions{FieldSelector: "status.phase!=Pending,status.phase!=Running"})
	must(f, err)
	defer watch.Stop()
	var want []string
	for i := range count {
		want = append(want, fmt.Sprint(i))
		f.create(fmt.Sprint("p", i), fmt.Sprintf(`{shareProcessNamespace: true, volumes: [{name: v, hostPath: {path: %q, type: FileOrCreate}}],
			containers: [{name: main, command: [sh, -c, "echo %d >>/runs"], volumeMounts: [{name: v, mountPath: /runs}]}]}`, path, i))
	}
	for range count {
		event, open := <-watch.ResultChan()
		if pod, _ := event.Object.(*corev1.Pod); !open || pod == nil || pod.Status.Phase != corev1.PodSucceeded {
			f.Fatalf("want a pod that succeeded, got %v", event)
		}
	}
	text, err := os.ReadFile(path)
	must(f, err)
	equal(f, "the runs", fmt.Sprint(slices.Sorted(strings.FieldsSeq(string(text)))), fmt.Sprint(slices.Sorted(slices.Values(want))))
}

func TestFullNodeMakesPodsWait(t *testing.T) {
	f := exclusive(t)
	node, err := f.CoreV1().Nodes().Get(t.Context(), local.NodeName, metav1.GetOptions{})
	must(t, err)
	// These hold room and cost nothing, since they never get their volume.
	for i := range node.Status.Capacity.Pods().Value() {
		f.create(fmt.Sprint("p", i), `{nodeName: oarlock-local, volumes: [{name: v, nfs: {server: nowhere, path: /}}], automountServiceAccountToken: false,
			containers: [{name: main, command: ["true"], volumeMounts: [{name: v, mountPath: /v}]}]}`)
	}
	f.await("p0", "to be admitted", func(pod *corev1.Pod) bool { return pod.Status.StartTime != nil })
	f.create("late", shell("true"))
	f.await("late", "to wait", func(pod *corev1.Pod) bool { return strings.Contains(pod.Status.String(), "Too many pods") })
	must(t, f.CoreV1().Pods(f.namespace).Delete(t.Context(), "p0", metav1.DeleteOptions{}))
	f.succeeded("late")
	must(t, f.CoreV1().Pods(f.namespace).DeleteCollection(t.Context(), *metav1.NewDeleteOptions(0), metav1.ListOptions{}))
}

func TestNodeRunsEachPodOnce(t *testing.T) { shared(t).fanOut(50) }
