package e2e

import (
	"context"
	"fmt"
	"net/http"
	"sync/atomic"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"oarlock.dev/oarlock/controller/api"
	"oarlock.dev/oarlock/test/internal/rig"
)

type removal func(ctx context.Context, ns *rig.Namespace, pod string) error

// disrupt makes the writes of the scheduler when it preempts, and of the controllers that clear a lost node.
func disrupt(reason, message string, options metav1.DeleteOptions) removal {
	return func(ctx context.Context, ns *rig.Namespace, pod string) error {
		patch := fmt.Appendf(nil, `{"status": {"conditions": [{"type": "DisruptionTarget", "status": "True",
			"reason": %q, "message": %q, "lastTransitionTime": %q}]}}`, reason, message, time.Now().Format(time.RFC3339))
		if _, err := ns.PodAPI.Patch(ctx, pod, types.StrategicMergePatchType, patch, metav1.PatchOptions{}, "status"); err != nil {
			return err
		}
		return ns.PodAPI.Delete(ctx, pod, options)
	}
}

func deletion(options metav1.DeleteOptions) removal {
	return func(ctx context.Context, ns *rig.Namespace, pod string) error {
		return ns.PodAPI.Delete(ctx, pod, options)
	}
}

func eviction(ctx context.Context, ns *rig.Namespace, pod string) error {
	return ns.PodAPI.EvictV1(ctx, &policyv1.Eviction{ObjectMeta: metav1.ObjectMeta{Name: pod, Namespace: ns.Name}})
}

func TestPodsThatTheClusterTakesAway(t *testing.T) {
	t.Parallel()
	atOnce := *metav1.NewDeleteOptions(0)
	for name, loss := range map[string]struct {
		remove removal
		cause  string
	}{
		"deleted":       {deletion(metav1.DeleteOptions{}), "pod deleted"},
		"force deleted": {deletion(atOnce), "pod deleted"},
		"evicted":       {eviction, "Eviction API"},
		"preempted":     {disrupt("PreemptionByScheduler", "preempting to accommodate a higher priority pod", metav1.DeleteOptions{}), "higher priority"},
		"node lost":     {disrupt("DeletionByPodGC", "PodGC: node no longer exists", atOnce), "node no longer exists"},
	} {
		t.Run(name, func(t *testing.T) {
			ns := sideBySide(t)
			// A step that exits 0 when it is told to go has still not done its work.
			script := rig.FailOnce + " && exit; trap 'exit 0' TERM; " + rig.Block
			ns.Submit("once", "", steps("work"), rig.Shell("work", script))
			ns.Submit("retried", "", steps("work"), rig.Shell("work", script, "retryStrategy: {limit: 1, retryPolicy: Always}"))
			for _, name := range []string{"once", "retried"} {
				awaitAlive(ns, name, "work")
				rig.Check(t, loss.remove(t.Context(), ns, ns.AwaitPod(name, "an ungated pod", ungated).Name))
			}
			expectText(t, "the step's message", ns.Expect("once", api.Failed).Node("work").Message, loss.cause)
			expectText(t, "the attempt's message", ns.Expect("retried", api.Succeeded).Node("work(0)").Message, loss.cause)
			ns.ExpectRuns("once", rig.Runs{"work": 1})
			ns.ExpectRuns("retried", rig.Runs{"work": 2})
		})
	}
}

func TestAPodDeletedBeforeItWasScheduledIsReplaced(t *testing.T) {
	ns := sideBySide(t)
	var first atomic.Bool
	ns.Webhook(func(a rig.Admission) rig.Verdict {
		if a.Old == nil && first.CompareAndSwap(false, true) {
			return rig.Verdict{Patch: `[{"op": "add", "path": "/spec/nodeSelector", "value": {"hardware": "absent"}}]`}
		}
		return rig.Verdict{}
	})
	name := ns.Submit("unscheduled", "", rig.Shell("main", ""))
	rig.Check(t, ns.PodAPI.Delete(t.Context(), ns.AwaitPod(name, "an ungated pod", ungated).Name, metav1.DeleteOptions{}))
	ns.Expect(name, api.Succeeded)
	ns.ExpectRuns(name, rig.Runs{"main": 1})
}

// expectWaitThenSuccess checks that a refusal of pods shows, and that the step runs once it is lifted.
func expectWaitThenSuccess(t *testing.T, ns *rig.Namespace, refusal string, lift func()) {
	t.Helper()
	name := ns.Submit("refused", "", steps("work"), rig.Shell("work", ""))
	expectText(t, "the workflow's message", awaitMessage(ns, name, "work", refusal).Status.Message, refusal)
	lift()
	if wf := ns.Expect(name, api.Succeeded); wf.Status.Message != "" || wf.Node("work").Message != "" {
		t.Errorf("the refusal still shows in %s", ns.Describe(name))
	}
	ns.ExpectRuns(name, rig.Runs{"work": 1})
}

// fillQuota leaves the namespace room for no pod, until lift is called.
func fillQuota(t *testing.T, ns *rig.Namespace) (lift func()) {
	quotas, none := cluster.Kube.CoreV1().ResourceQuotas(ns.Name), corev1.ResourceList{corev1.ResourcePods: resource.MustParse("0")}
	quota, err := quotas.Create(t.Context(), &corev1.ResourceQuota{ObjectMeta: metav1.ObjectMeta{Name: "full"}, Spec: corev1.ResourceQuotaSpec{Hard: none}}, metav1.CreateOptions{})
	rig.Check(t, err)
	// The embedded cluster has no quota controller to write this.
	_, err = quotas.Patch(t.Context(), quota.Name, types.MergePatchType, []byte(`{"status": {"hard": {"pods": "0"}, "used": {"pods": "0"}}}`), metav1.PatchOptions{}, "status")
	rig.Check(t, err)
	rig.Await(t, "the quota to hold", func() bool { return ns.Probe() != nil })
	return func() { rig.Check(t, quotas.Delete(t.Context(), quota.Name, metav1.DeleteOptions{})) }
}

func TestAQuotaIsWaitedFor(t *testing.T) {
	ns := sideBySide(t)
	expectWaitThenSuccess(t, ns, "exceeded quota", fillQuota(t, ns))
}

func TestAWebhooksRefusalIsWaitedFor(t *testing.T) {
	t.Parallel()
	for _, code := range []int32{http.StatusBadRequest, http.StatusForbidden, http.StatusInternalServerError} {
		t.Run(http.StatusText(int(code)), func(t *testing.T) {
			ns := sideBySide(t)
			var open atomic.Bool
			ns.Webhook(func(rig.Admission) rig.Verdict {
				if open.Load() {
					return rig.Verdict{}
				}
				return rig.Verdict{Refusal: "closed for maintenance", Code: code}
			})
			expectWaitThenSuccess(t, ns, "closed for maintenance", func() { open.Store(true) })
		})
	}
}
