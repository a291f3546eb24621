package e2e

import (
	"bytes"
	"fmt"
	"slices"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"oarlock.dev/oarlock/controller/api"
	"oarlock.dev/oarlock/deploy/local"
	"oarlock.dev/oarlock/internal/install"
	"oarlock.dev/oarlock/test/internal/rig"
)

// A new image may run under the roles of an older chart.
func TestAReplicaThatMayReadNoEventOrLogRecordsTheRest(t *testing.T) {
	a, ctx := newApart(t), t.Context()
	role, err := a.kube.RbacV1().ClusterRoles().Get(ctx, install.ServiceAccount+"-"+local.Namespace, metav1.GetOptions{})
	rig.Check(t, err)
	role.Rules = slices.DeleteFunc(role.Rules, func(r rbacv1.PolicyRule) bool {
		return slices.Contains(r.Resources, "pods/log") || slices.Contains(r.Resources, "events") && slices.Contains(r.Verbs, "list")
	})
	_, err = a.kube.RbacV1().ClusterRoles().Update(ctx, role, metav1.UpdateOptions{})
	rig.Check(t, err)
	a.start(local.ReplicaOptions{})

	// The test plays the scheduler, and the kubelet of a pod that is slow to start and then fails.
	pods := a.kube.CoreV1().Pods(metav1.NamespaceDefault)
	a.create(metav1.NamespaceDefault, "Workflow", "w", "", `"spec": {"entrypoint": "main", "templates": [
		{"name": "main", "container": {"image": "busybox", "command": ["false"]}}]}`)
	rig.Await(t, "its pod", func() bool {
		return pods.Bind(ctx, &corev1.Binding{ObjectMeta: metav1.ObjectMeta{Name: "w"}, Target: corev1.ObjectReference{Name: "node"}}, metav1.CreateOptions{}) == nil
	})
	rig.Await(t, "the warning about Events", func() bool { return bytes.Contains(a.log(), []byte("may not list Events")) })
	_, err = pods.Patch(ctx, "w", types.MergePatchType, fmt.Appendf(nil,
		`{"status": {"phase": "Failed", "containerStatuses": [{"name": "main", "state": {"terminated": {"exitCode": 3, "startedAt": %q}}}]}}`,
		metav1.Now().UTC().Format(time.RFC3339)), metav1.PatchOptions{}, "status")
	rig.Check(t, err)

	var labels, kept map[string]string
	rig.Await(t, "its end", func() bool {
		wf, err := a.workflows(metav1.NamespaceDefault).Get(ctx, "w", metav1.GetOptions{})
		rig.Check(t, err)
		labels, kept = wf.GetLabels(), wf.GetAnnotations()
		return labels[api.LabelCompleted] == "true"
	})
	if labels[api.LabelPhase] != string(api.Failed) || kept[api.AnnotationTimeline] == "" || kept[api.AnnotationLastLines] != "" {
		t.Errorf("it ended with %v and %v", labels, kept)
	}
	rig.Await(t, "one warning about each", func() bool { return bytes.Count(a.log(), []byte("The controller may not ")) == 2 })
}
