//go:build linux

package local_test

import (
	"fmt"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/yaml"
)

// parse reads YAML that may be indented with tabs, as it is in a Go file.
func parse[T any](t testing.TB, text string) *T {
	t.Helper()
	var value T
	must(t, yaml.UnmarshalStrict([]byte(strings.ReplaceAll(text, "\t", "  ")), &value))
	return &value
}

// newPod fills in what every test's pod has.
func newPod(t testing.TB, name, spec string) *corev1.Pod {
	t.Helper()
	pod := &corev1.Pod{
		ObjectMeta: metav1.ObjectMeta{Name: name, Labels: map[string]string{"pod": name}},
		Spec:       *parse[corev1.PodSpec](t, spec),
	}
	if pod.Spec.RestartPolicy == "" {
		pod.Spec.RestartPolicy = corev1.RestartPolicyNever
	}
	for _, containers := range [][]corev1.Container{pod.Spec.InitContainers, pod.Spec.Containers} {
		for i := range containers {
			containers[i].Image = "anything"
		}
	}
	return pod
}

func (f fixture) submit(pod *corev1.Pod) {
	f.Helper()
	f.ok(f.CoreV1().Pods(f.namespace).Create(f.Context(), pod, metav1.CreateOptions{}))
}

func (f fixture) create(name, spec string) {
	f.Helper()
	f.submit(newPod(f, name, spec))
}

// shell is the spec of a pod whose one container runs a script.
func shell(script string) string {
	return fmt.Sprintf("containers: [{name: main, command: [sh, -ec, %q]}]\n", script)
}

func (f fixture) await(name, what string, holds func(*corev1.Pod) bool) (pod *corev1.Pod) {
	f.Helper()
	defer func() {
		if f.Failed() && pod != nil {
			f.Logf("status of %s: %s", name, &pod.Status)
		}
	}()
	f.eventually(name+" "+what, func() bool {
		var err error
		pod, err = f.CoreV1().Pods(f.namespace).Get(f.Context(), name, metav1.GetOptions{})
		must(f, err)
		return holds(pod)
	})
	return pod
}

// warned waits for a Warning Event about a pod.
func (f fixture) warned(name, reason, message string) (found corev1.Event) {
	f.Helper()
	f.eventually(name+" to have the Event "+message, func() bool {
		events, err := f.CoreV1().Events(f.namespace).List(f.Context(), metav1.ListOptions{FieldSelector: "type=Warning,involvedObject.name=" + name})
		must(f, err)
		for _, found = range events.Items {
			if found.Reason == reason && found.Message == message {
				return true
			}
		}
		return false
	})
	return found
}

func (f fixture) finished(name string) *corev1.Pod {
	f.Helper()
	return f.await(name, "to finish", func(pod *corev1.Pod) bool {
		return pod.Status.Phase == corev1.PodSucceeded || pod.Status.Phase == corev1.PodFailed
	})
}

func conditionOf(pod *corev1.Pod, kind corev1.PodConditionType) corev1.PodCondition {
	for _, condition := range pod.Status.Conditions {
		if condition.Type == kind {
			return condition
		}
	}
	return corev1.PodCondition{}
}

func isReady(pod *corev1.Pod) bool {
	return conditionOf(pod, corev1.PodReady).Status == corev1.ConditionTrue
}

func (f fixture) gone(name string) {
	f.Helper()
	f.eventually(name+" to go", func() bool {
		_, err := f.CoreV1().Pods(f.namespace).Get(f.Context(), name, metav1.GetOptions{})
		return apierrors.IsNotFound(err)
	})
}

func (f fixture) logs(name string, options corev1.PodLogOptions) string {
	f.Helper()
	text, err := f.CoreV1().Pods(f.namespace).GetLogs(name, &options).DoRaw(f.Context())
	must(f, err)
	return string(text)
}

// printed waits until a pod's main container has written a text.
func (f fixture) printed(name, text string) {
	f.Helper()
	f.eventually(name+" to print "+text, func() bool {
		log, _ := f.CoreV1().Pods(f.namespace).GetLogs(name, &corev1.PodLogOptions{Container: "main"}).DoRaw(f.Context())
		return strings.Contains(string(log), text)
	})
}

// succeeded waits for a pod that must succeed, and returns the output of its main container.
func (f fixture) succeeded(name string) string {
	f.Helper()
	pod := f.finished(name)
	log := f.logs(name, corev1.PodLogOptions{Container: "main"})
	if pod.Status.Phase != corev1.PodSucceeded {
		f.Fatalf("%s failed: %s\n%s", name, &pod.Status, log)
	}
	return log
}

func (f fixture) run(name, spec string) string {
	f.Helper()
	f.create(name, spec)
	return f.succeeded(name)
}

func mainEnd(pod *corev1.Pod) *corev1.ContainerStateTerminated {
	return pod.Status.ContainerStatuses[0].State.Terminated
}

func (f fixture) patch(name, patch string) {
	f.Helper()
	f.ok(f.CoreV1().Pods(f.namespace).Patch(f.Context(), name, types.MergePatchType, []byte(patch), metav1.PatchOptions{}))
}
