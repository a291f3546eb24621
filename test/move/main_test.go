package move

import (
	"context"
	"strings"
	"testing"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"oarlock.dev/oarlock/deploy/local"
	"oarlock.dev/oarlock/internal/argocontroller"
	"oarlock.dev/oarlock/internal/install"
	"oarlock.dev/oarlock/test/internal/rig"
)

var cluster *rig.Cluster

func TestMain(m *testing.M) { rig.Main(m, &cluster) }

// argoSpec is that of a controller with no leader election, as Argo's Helm chart makes it.
func argoSpec() corev1.PodSpec {
	return corev1.PodSpec{
		SchedulingGates: []corev1.PodSchedulingGate{{Name: "example.com/never"}},
		Containers: []corev1.Container{{
			Name: "controller", Image: "workflow-controller:v3.7.18", Env: []corev1.EnvVar{{Name: "LEADER_ELECTION_DISABLE", Value: "true"}},
		}},
	}
}

// deployArgo creates Argo's Deployment in a namespace, until the test ends.
func deployArgo(t *testing.T, namespace string, replicas int32, args ...string) {
	labels, spec := map[string]string{"app": "argo"}, argoSpec()
	spec.Containers[0].Args = args
	deployments := cluster.Kube.AppsV1().Deployments(namespace)
	_, err := deployments.Create(t.Context(), &appsv1.Deployment{
		ObjectMeta: metav1.ObjectMeta{Name: "argo"},
		Spec: appsv1.DeploymentSpec{
			Replicas: &replicas, Selector: &metav1.LabelSelector{MatchLabels: labels},
			Template: corev1.PodTemplateSpec{ObjectMeta: metav1.ObjectMeta{Labels: labels}, Spec: spec},
		},
	}, metav1.CreateOptions{})
	rig.Check(t, err)
	t.Cleanup(func() { rig.Check(t, deployments.Delete(context.Background(), "argo", metav1.DeleteOptions{})) })
}

func patchArgo(t *testing.T, patch []byte) *appsv1.Deployment {
	patched, err := cluster.Kube.AppsV1().Deployments(local.Namespace).
		Patch(t.Context(), "argo", types.StrategicMergePatchType, patch, metav1.PatchOptions{})
	rig.Check(t, err)
	return patched
}

func addFilter(t *testing.T) *appsv1.Deployment {
	return patchArgo(t, argocontroller.Filter{Image: "oarlock"}.Patch(argocontroller.Controller{Pod: argoSpec()}))
}

// annotate sets annotations of the installation's ConfigMap, given as the members of a JSON object.
func annotate(t *testing.T, members string) {
	_, err := cluster.Kube.CoreV1().ConfigMaps(local.Namespace).Patch(context.Background(), install.ConfigMap, types.MergePatchType,
		[]byte(`{"metadata": {"annotations": {`+members+`}}}`), metav1.PatchOptions{})
	rig.Check(t, err)
}

// awaitSaid waits until a command prints something.
func awaitSaid(t *testing.T, words string, args ...string) {
	t.Helper()
	said := ""
	defer func() {
		if !strings.Contains(said, words) {
			t.Log(said)
		}
	}()
	rig.Await(t, "`oarlock "+args[0]+"` to say "+words, func() bool {
		said = cluster.Oarlock(t, args...)
		return strings.Contains(said, words)
	})
}

// awaitMetric waits until some replica reports a line of metrics.
func awaitMetric(t *testing.T, fleet *rig.Fleet, line string) {
	t.Helper()
	rig.Await(t, line, func() bool {
		for _, r := range fleet.Running() {
			if text, _ := r.Get(t.Context(), "/metrics"); strings.Contains(string(text), "\n"+line+"\n") {
				return true
			}
		}
		return false
	})
}
