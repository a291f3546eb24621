package contract

import (
	"context"
	"encoding/json"
	"encoding/pem"
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"time"

	admissionv1 "k8s.io/api/admission/v1"
	registration "k8s.io/api/admissionregistration/v1"
	"k8s.io/apimachinery/pkg/api/validation"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/wait"
	typedregistration "k8s.io/client-go/kubernetes/typed/admissionregistration/v1"
	"k8s.io/client-go/rest"

	"oarlock.dev/oarlock/internal/apimodel"
)

// Both servers have one webhook, which goes by an object's policyLabel.
const (
	policyLabel, refuse, mutate, mutated = "policy", "refuse", "mutate", "mutated"

	webhookName, refusal = "policy.example.com", "no"
	denial               = `admission webhook "` + webhookName + `" denied the request: ` + refusal
)

// filler takes the annotations to their limit, under a key of one letter.
var filler = strings.Repeat("x", validation.TotalAnnotationSizeLimitB-1)

// judge refuses every write to an object that asks for that, but the one that takes the label off.
func judge(old, next map[string]string, isDeletion bool) (refused, mutates bool) {
	return old[policyLabel] == refuse && (isDeletion || next[policyLabel] == refuse), next[policyLabel] == mutate
}

func admitToModel(_ string, _ apimodel.Key, old, next apimodel.Object) error {
	labels := func(o apimodel.Object) map[string]string {
		if o == nil {
			return nil
		}
		return o.GetLabels()
	}
	refused, mutates := judge(labels(old), labels(next), next == nil)
	if refused {
		return apimodel.Denied(webhookName, refusal)
	}
	if mutates {
		next.GetLabels()[policyLabel] = mutated
	}
	return nil
}

func admitToReal(w http.ResponseWriter, r *http.Request) {
	var review admissionv1.AdmissionReview
	if err := json.NewDecoder(r.Body).Decode(&review); err != nil {
		http.Error(w, err.Error(), http.StatusBadRequest)
		return
	}
	var old, next metav1.PartialObjectMetadata
	// Either may be absent.
	_, _ = json.Unmarshal(review.Request.OldObject.Raw, &old), json.Unmarshal(review.Request.Object.Raw, &next)
	refused, mutates := judge(old.Labels, next.Labels, review.Request.Operation == admissionv1.Delete)
	answer := &admissionv1.AdmissionResponse{UID: review.Request.UID, Allowed: !refused, Result: &metav1.Status{Message: refusal}}
	if mutates {
		answer.PatchType = new(admissionv1.PatchTypeJSONPatch)
		answer.Patch = fmt.Appendf(nil, `[{"op":"replace","path":"/metadata/labels/%s","value":%q}]`, policyLabel, mutated)
	}
	_ = json.NewEncoder(w).Encode(admissionv1.AdmissionReview{TypeMeta: review.TypeMeta, Response: answer})
}

// startWebhook returns once the webhook is in force on both servers.
func startWebhook(model *apimodel.Server) (stop func()) {
	model.Admit = admitToModel
	ctx, server := context.Background(), httptest.NewTLSServer(http.HandlerFunc(admitToReal))
	must(typedregistration.NewForConfigOrDie(realAPI).MutatingWebhookConfigurations().Create(ctx, &registration.MutatingWebhookConfiguration{
		ObjectMeta: metav1.ObjectMeta{Name: "policy"},
		Webhooks: []registration.MutatingWebhook{{
			Name: webhookName, SideEffects: new(registration.SideEffectClassNone), AdmissionReviewVersions: []string{"v1"}, TimeoutSeconds: new(int32(30)),
			ClientConfig: registration.WebhookClientConfig{
				URL: &server.URL, CABundle: pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: server.Certificate().Raw}),
			},
			Rules: []registration.RuleWithOperations{{
				Operations: []registration.OperationType{registration.OperationAll},
				Rule:       registration.Rule{APIGroups: []string{"*"}, APIVersions: []string{"*"}, Resources: []string{"*"}},
			}},
			ObjectSelector: must(metav1.ParseToLabelSelector(policyLabel)),
		}},
	}, metav1.CreateOptions{}))

	r := workflows(realAPI)
	probe := r.fresh(metav1.ObjectMeta{Name: "probe", Labels: map[string]string{policyLabel: mutate}})
	must(0, wait.PollUntilContextTimeout(ctx, 20*time.Millisecond, timeout, true, func(ctx context.Context) (bool, error) {
		admitted, err := r.create(ctx, probe, metav1.CreateOptions{DryRun: []string{metav1.DryRunAll}})
		return err == nil && admitted.GetLabels()[policyLabel] == mutated, err
	}))
	return server.Close
}

// A controller has only the text of this refusal to know it by.
func TestTooManyAnnotationsAreRefusedInTheSameWords(t *testing.T) {
	create := func(config *rest.Config) string {
		r := workflows(config)
		wf := r.fresh(metav1.ObjectMeta{Name: "overfull"})
		wf.SetAnnotations(map[string]string{"f": filler + "x"})
		return fmt.Sprint(errorOf(r.create(t.Context(), wf, metav1.CreateOptions{})))
	}
	if model, actual := create(modelAPI), create(realAPI); model != actual || !strings.Contains(actual, "metadata.annotations") {
		t.Errorf("the model says %q, and the real server %q", model, actual)
	}
}
