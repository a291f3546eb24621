//go:build linux

package local_test

import (
	"context"
	"strings"
	"testing"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/wait"

	"oarlock.dev/oarlock/deploy/local"
)

func TestTheFilterStaysOnArgosController(t *testing.T) {
	f := shared(t)
	filter := []corev1.Container{{Name: "oarlock-filter", Image: "oarlock"}}
	controller := func(env ...corev1.EnvVar) []corev1.Container {
		return []corev1.Container{{Name: "other", Image: "other"}, {Name: "controller", Image: "argo", Env: env}}
	}
	kubeconfig := corev1.EnvVar{Name: "KUBECONFIG", Value: "/var/run/oarlock-filter/kubeconfig"}
	indirect := corev1.EnvVar{Name: "KUBECONFIG", ValueFrom: &corev1.EnvVarSource{FieldRef: &corev1.ObjectFieldSelector{FieldPath: "metadata.name"}}}
	filtered, plain := corev1.PodSpec{InitContainers: filter, Containers: controller(kubeconfig)}, corev1.PodSpec{Containers: controller()}
	period := func(value string) corev1.PodSpec {
		return corev1.PodSpec{InitContainers: filter, Containers: controller(kubeconfig, corev1.EnvVar{Name: "WORKFLOW_GC_PERIOD", Value: value})}
	}

	for _, c := range []struct {
		name, namespace string
		from, to        corev1.PodSpec
		replicas        int32
		refused         bool
	}{
		{"removed", local.Namespace, filtered, plain, 1, true},
		{"no-container", local.Namespace, filtered, corev1.PodSpec{Containers: controller(kubeconfig)}, 1, true},
		{"no-variable", local.Namespace, filtered, corev1.PodSpec{InitContainers: filter, Containers: controller()}, 1, true},
		{"other-variable", local.Namespace, filtered, corev1.PodSpec{InitContainers: filter, Containers: controller(indirect)}, 1, true},
		{"offloads", local.Namespace, period("876000h"), period("5m"), 1, true},
		{"offloads-spared", local.Namespace, period("5m"), period("876000h"), 1, false},
		{"kept", local.Namespace, filtered, filtered, 2, false},
		{"stopped", local.Namespace, filtered, plain, 0, false},
		{"added", local.Namespace, plain, filtered, 1, false},
		{"unrelated", local.Namespace, plain, plain, 2, false},
		{"other-init", local.Namespace, corev1.PodSpec{InitContainers: []corev1.Container{{Name: "init", Image: "init"}}, Containers: controller()}, plain, 1, false},
		{"elsewhere", f.namespace, filtered, plain, 1, false},
	} {
		meta := metav1.ObjectMeta{Name: c.name, Labels: map[string]string{"app": c.name}}
		selector := &metav1.LabelSelector{MatchLabels: meta.Labels}
		from, to := corev1.PodTemplateSpec{ObjectMeta: meta, Spec: c.from}, corev1.PodTemplateSpec{ObjectMeta: meta, Spec: c.to}
		expectUpdate(t, f.AppsV1().Deployments(c.namespace), c.refused,
			&appsv1.Deployment{ObjectMeta: meta, Spec: appsv1.DeploymentSpec{Selector: selector, Template: from}},
			&appsv1.Deployment{ObjectMeta: meta, Spec: appsv1.DeploymentSpec{Selector: selector, Template: to, Replicas: &c.replicas}})
		expectUpdate(t, f.AppsV1().StatefulSets(c.namespace), c.refused,
			&appsv1.StatefulSet{ObjectMeta: meta, Spec: appsv1.StatefulSetSpec{Selector: selector, Template: from}},
			&appsv1.StatefulSet{ObjectMeta: meta, Spec: appsv1.StatefulSetSpec{Selector: selector, Template: to, Replicas: &c.replicas}})
	}
}

type workloads[T any] interface {
	Create(context.Context, T, metav1.CreateOptions) (T, error)
	Update(context.Context, T, metav1.UpdateOptions) (T, error)
}

// expectUpdate creates a workload and tries to change it. It waits for a refusal, because a new policy takes a moment to apply.
func expectUpdate[T metav1.Object](t *testing.T, client workloads[T], refused bool, from, to T) {
	t.Helper()
	_, err := client.Create(t.Context(), from, metav1.CreateOptions{})
	if err != nil {
		t.Fatal(err)
	}
	_ = wait.PollUntilContextTimeout(t.Context(), 50*time.Millisecond, waitTimeout, true, func(context.Context) (bool, error) {
		_, err = client.Update(t.Context(), to, metav1.UpdateOptions{DryRun: []string{metav1.DryRunAll}})
		return err != nil || !refused, nil
	})
	if refused != (err != nil) || refused && !strings.Contains(err.Error(), "Keep the values of `oarlock doctor --filter-values`") {
		t.Errorf("the update of %T %s got %v", to, to.GetName(), err)
	}
}
