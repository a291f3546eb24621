package rig

import (
	"context"
	"encoding/json"
	"encoding/pem"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync/atomic"

	admissionv1 "k8s.io/api/admission/v1"
	registration "k8s.io/api/admissionregistration/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"

	"oarlock.dev/oarlock/controller/api"
)

// Admission is a pod's creation, or its update if Old is set.
type Admission struct {
	Workflow string
	Pod, Old *corev1.Pod
	user     string
	dryRun   bool
}

// Verdict is a webhook's answer. The zero value admits the pod unchanged.
type Verdict struct {
	// Refusal refuses the write, with this message and the HTTP status Code.
	Refusal string
	Code    int32
	// Patch is a JSON patch.
	Patch string
}

// Webhook puts a mutating webhook on the namespace's pods until the test ends, and returns once it is in force.
func (n *Namespace) Webhook(judge func(Admission) Verdict) {
	n.t.Helper()
	var probed atomic.Bool
	server := httptest.NewTLSServer(admit(func(a Admission) Verdict {
		if a.Workflow == "" {
			probed.Store(true)
			return Verdict{}
		}
		return judge(a)
	}))
	n.register(server, "", "pods")
	Await(n.t, "the webhook's first call", func() bool { return n.Probe() == nil && probed.Load() })
}

// RefuseCommits has a webhook refuse, in the given words, each update that a replica makes to the
// namespace's workflows. It is in force on return, and until lift is called or the test ends.
func (n *Namespace) RefuseCommits(words string) (lift func()) {
	n.t.Helper()
	var probed, lifted atomic.Bool
	n.register(httptest.NewTLSServer(admit(func(a Admission) Verdict {
		probed.Store(true)
		if a.dryRun || a.Old == nil || lifted.Load() || !strings.HasPrefix(a.user, "system:serviceaccount:") {
			return Verdict{}
		}
		return Verdict{Refusal: words}
	})), api.Group, "workflows")
	Await(n.t, "the webhook's first call", func() bool {
		_, err := n.WorkflowAPI.Create(n.t.Context(), n.Object("probe", ""), metav1.CreateOptions{DryRun: []string{metav1.DryRunAll}})
		return err == nil && probed.Load()
	})
	return func() { lifted.Store(true) }
}

func (n *Namespace) register(server *httptest.Server, group, resource string) {
	n.t.Helper()
	n.t.Cleanup(server.Close)
	ctx, configurations := context.Background(), n.cluster.Kube.AdmissionregistrationV1().MutatingWebhookConfigurations()
	made, err := configurations.Create(ctx, n.registration(server, group, resource), metav1.CreateOptions{})
	Check(n.t, err)
	n.t.Cleanup(func() { Check(n.t, configurations.Delete(ctx, made.Name, metav1.DeleteOptions{})) })
}

// Probe asks whether a pod would be admitted, and creates none.
func (n *Namespace) Probe() error {
	_, err := n.PodAPI.Create(n.t.Context(), &corev1.Pod{
		ObjectMeta: metav1.ObjectMeta{Name: "probe"},
		Spec:       corev1.PodSpec{Containers: []corev1.Container{{Name: "main", Image: "busybox"}}},
	}, metav1.CreateOptions{DryRun: []string{metav1.DryRunAll}})
	return err
}

func (n *Namespace) registration(server *httptest.Server, group, resource string) *registration.MutatingWebhookConfiguration {
	return &registration.MutatingWebhookConfiguration{
		ObjectMeta: metav1.ObjectMeta{GenerateName: n.Name + "-"},
		Webhooks: []registration.MutatingWebhook{{
			Name: "test.oarlock.dev",
			ClientConfig: registration.WebhookClientConfig{
				URL:      &server.URL,
				CABundle: pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: server.Certificate().Raw}),
			},
			Rules: []registration.RuleWithOperations{{
				Operations: []registration.OperationType{registration.Create, registration.Update},
				Rule:       registration.Rule{APIGroups: []string{group}, APIVersions: []string{"*"}, Resources: []string{resource}},
			}},
			NamespaceSelector:       &metav1.LabelSelector{MatchLabels: map[string]string{corev1.LabelMetadataName: n.Name}},
			SideEffects:             new(registration.SideEffectClassNone),
			TimeoutSeconds:          new(int32(30)),
			AdmissionReviewVersions: []string{"v1"},
		}},
	}
}

func admit(judge func(Admission) Verdict) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		var asked struct {
			metav1.TypeMeta
			Request struct {
				admissionv1.AdmissionRequest
				Object    *corev1.Pod `json:"object"`
				OldObject *corev1.Pod `json:"oldObject"`
			} `json:"request"`
		}
		// A workflow is read as a pod too, for its metadata. Fields of another type are passed over.
		if err := json.NewDecoder(r.Body).Decode(&asked); err != nil && asked.Request.Object == nil {
			http.Error(w, err.Error(), http.StatusBadRequest)
			return
		}
		request := asked.Request
		verdict := judge(Admission{
			Workflow: request.Object.Labels[api.LabelWorkflow], Pod: request.Object, Old: request.OldObject,
			user: request.UserInfo.Username, dryRun: ptr.Deref(request.DryRun, false),
		})
		answer := &admissionv1.AdmissionResponse{UID: request.UID, Allowed: verdict.Refusal == ""}
		if !answer.Allowed {
			answer.Result = &metav1.Status{Message: verdict.Refusal, Code: verdict.Code}
		}
		if verdict.Patch != "" {
			answer.Patch, answer.PatchType = []byte(verdict.Patch), new(admissionv1.PatchTypeJSONPatch)
		}
		_ = json.NewEncoder(w).Encode(admissionv1.AdmissionReview{TypeMeta: asked.TypeMeta, Response: answer})
	}
}
