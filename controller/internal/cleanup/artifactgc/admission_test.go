package artifactgc

import (
	"encoding/json"
	"encoding/pem"
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync/atomic"
	"testing"

	admissionv1 "k8s.io/api/admission/v1"
	registration "k8s.io/api/admissionregistration/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// What a webhook does.
const (
	denies = iota
	isDown
	admits
)

// webhook judges one kind of write in the world's namespace, as the returned mode says. No two of its denials read the same.
func (w *world) webhook(operation registration.OperationType, resource string) *atomic.Int32 {
	var mode, calls atomic.Int32
	server := httptest.NewTLSServer(http.HandlerFunc(func(reply http.ResponseWriter, r *http.Request) {
		var review admissionv1.AdmissionReview
		if json.NewDecoder(r.Body).Decode(&review) != nil || mode.Load() == isDown {
			http.Error(reply, "out of order", http.StatusInternalServerError)
			return
		}
		review.Request, review.Response = nil, &admissionv1.AdmissionResponse{
			UID: review.Request.UID, Allowed: mode.Load() == admits,
			Result: &metav1.Status{Message: fmt.Sprint("against policy, see ticket ", calls.Add(1))},
		}
		_ = json.NewEncoder(reply).Encode(review)
	}))
	w.Cleanup(server.Close)
	rule := func(operation registration.OperationType, resource string) registration.RuleWithOperations {
		return registration.RuleWithOperations{
			Operations: []registration.OperationType{operation},
			Rule:       registration.Rule{APIGroups: []string{"*"}, APIVersions: []string{"*"}, Resources: []string{resource}},
		}
	}
	must(admin.AdmissionregistrationV1().ValidatingWebhookConfigurations().Create(w.Context(), &registration.ValidatingWebhookConfiguration{
		ObjectMeta: metav1.ObjectMeta{Name: w.key.Namespace},
		Webhooks: []registration.ValidatingWebhook{{
			Name: "policy.example.com", SideEffects: new(registration.SideEffectClassNone), AdmissionReviewVersions: []string{"v1"},
			ClientConfig: registration.WebhookClientConfig{URL: &server.URL,
				CABundle: pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: server.Certificate().Raw})},
			NamespaceSelector: &metav1.LabelSelector{MatchLabels: map[string]string{corev1.LabelMetadataName: w.key.Namespace}},
			Rules:             []registration.RuleWithOperations{rule(operation, resource), rule(registration.Create, "secrets")},
		}},
	}, metav1.CreateOptions{}))
	w.await("the webhook's first call", func() bool {
		probe := &corev1.Secret{ObjectMeta: metav1.ObjectMeta{Name: "probe"}}
		_, _ = admin.CoreV1().Secrets(w.key.Namespace).Create(w.Context(), probe, metav1.CreateOptions{DryRun: []string{metav1.DryRunAll}})
		return calls.Load() > 0
	})
	return &mode
}

func TestADeniedPodIsShownUntilItIsAdmitted(t *testing.T) {
	for operation, doing := range map[registration.OperationType]string{
		registration.Create: "creating pod", registration.Update: "removing the gate of pod",
	} {
		t.Run(doing, func(t *testing.T) {
			t.Parallel()
			w := finished(t, onCompletion+forced, podNode("w", artifact("key")))
			mode := w.webhook(operation, "pods")
			w.expectStuck(doing)
			w.expectStuck("against policy")
			mode.Store(admits)
			w.expectDeletes("key")
			w.expectClean()
		})
	}
}

func TestForceHeedsADenialButWaitsOutAnOutage(t *testing.T) {
	t.Parallel()
	w := finished(t, onDeletion+forced, podNode("w", artifact("key")))
	w.delete()
	mode := w.webhook(registration.Create, "pods")
	mode.Store(isDown)
	w.expectStuck(`failed calling webhook "policy.example.com"`)
	mode.Store(denies)
	w.expectClean()
}

func TestADeniedBatchHoldsUpNoOther(t *testing.T) {
	t.Parallel()
	w := finished(t, onCompletion, podNode("w", artifact("a", "artifactGC: {serviceAccountName: late}"), artifact("b")))
	w.expectDeletes("b")
	w.expectStuck(`serviceaccount "late" not found`)
	w.addAccount("late")
	w.expectDeletes("a")
	w.expectClean()
}

func TestADeniedCommitStartsNoPodAndIsAnnounced(t *testing.T) {
	t.Parallel()
	w := finished(t, onCompletion, podNode("w", artifact("key")))
	mode := w.webhook(registration.Update, "workflows")
	if polls := w.work(); !polls || w.runnable() != nil {
		t.Fatalf("polled: %t, with a pod that may run: %t", polls, w.runnable() != nil)
	}
	if len(w.events) != 1 || !strings.HasPrefix(w.events[0], "w Warning ArtifactGCFailed ") ||
		!strings.Contains(w.events[0], "against policy") {
		t.Errorf("the Events are %q", w.events)
	}
	mode.Store(admits)
	w.expectDeletes("key")
	w.expectClean()
}
