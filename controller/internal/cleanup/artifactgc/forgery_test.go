package artifactgc

import (
	"net/http"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"oarlock.dev/oarlock/controller/api"
	"oarlock.dev/oarlock/controller/internal/config"
)

func TestOnlyThisWorkflowsArtifactsGo(t *testing.T) {
	t.Parallel()
	// One has the same name in another namespace, and one another name in the same.
	elsewhere := finished(t, onCompletion, podNode("w", artifact("elsewhere")))
	w := inNamespace(t)
	w.create("neighbour", "artifactGC: {"+onCompletion+"}", podNode("w", artifact("neighbour's")))
	neighbour := *w
	w.create("w", "artifactGC: {"+onCompletion+"}", podNode("w", artifact("own")))
	w.expectDeletes("own")
	for _, other := range []*world{elsewhere, &neighbour} {
		if other.expectMarked("w"); !other.held() || len(other.pods()) > 0 {
			t.Errorf("%s: held: %t, with %d pods", other.key, other.held(), len(other.pods()))
		}
	}
}

// Whatever a status lists, a pod can reach no more than its namespace's Secrets and service accounts can.
func TestAForgedStatusGetsOnlyItsNamespacesCredentials(t *testing.T) {
	t.Parallel()
	victim := inNamespace(t)
	w := finished(t, onCompletion+", podMetadata: {labels: {"+api.LabelWorkflow+": other, "+api.LabelShard+": '0'}}",
		podNode("w", artifact("theirs")))
	w.patch("status: {artifactRepositoryRef: {namespace: " + victim.key.Namespace + "}}")
	p := w.start()
	if len(victim.pods()) > 0 || !strings.Contains(encode(p.Spec.Volumes), `"secret":{"name":"login"`) {
		t.Errorf("the other namespace has %d pods, and this one's has volumes %s", len(victim.pods()), encode(p.Spec.Volumes))
	}
	if p.Labels[api.LabelWorkflow]+p.Labels[api.LabelShard] != "" {
		t.Errorf("the pod passes for a step, with labels %v", p.Labels)
	}
}

func TestAnothersPodOfTheSameNameIsNotBelieved(t *testing.T) {
	t.Parallel()
	w := finished(t, onCompletion, podNode("w", artifact("key")))
	own := w.start()
	w.check(w.podAPI.Delete(w.Context(), own.Name, metav1.DeleteOptions{}))
	w.succeed(must(w.podAPI.Create(w.Context(), &corev1.Pod{ObjectMeta: metav1.ObjectMeta{Name: own.Name}, Spec: own.Spec},
		metav1.CreateOptions{})))
	w.expectStuck("is taken by another pod")
	if w.expectMarked("w"); len(w.pods()) != 1 {
		t.Error("the other pod was deleted")
	}
}

func TestUnderRestrictionsASubmittedStatusDeletesNothing(t *testing.T) {
	for _, deleted := range []bool{false, true} {
		w := finished(t, onCompletion, podNode("w", artifact("theirs")))
		w.cfg.TemplateReferencing = config.ReferencingStrict
		if deleted {
			w.delete()
		}
		if w.expectDeletes(); w.held() || !deleted && !strings.Contains(w.failure(), "templateReferencing") {
			t.Errorf("deleted: %t, held: %t, with %q", deleted, w.held(), w.failure())
		}
	}
}

func TestUnderRestrictionsTheSharedTemplateDecidesThePod(t *testing.T) {
	t.Parallel()
	w := inNamespace(t)
	w.cfg.TemplateReferencing = config.ReferencingStrict
	w.addAccount("team")
	w.addAccount("admin")
	w.request(http.MethodPost, "workflowtemplates", "{apiVersion: "+api.APIVersion+`, kind: WorkflowTemplate, metadata: {name: shared},
		spec: {entrypoint: main, artifactGC: {serviceAccountName: team}, templates: [{name: main, container: {image: approved}}]}}`)
	w.create("w", "workflowTemplateRef: {name: shared}", podNode("w", artifact("key", "artifactGC: {serviceAccountName: admin}")))
	w.patch("status: {storedWorkflowTemplateSpec: {artifactGC: {" + onCompletion +
		`, podSpecPatch: '{"containers": [{"name": "extra", "image": "forged"}]}'}}}`)
	if p := w.start(); p.Spec.ServiceAccountName != "team" || len(p.Spec.Containers) != 1 {
		t.Errorf("the pod runs %d containers as %s", len(p.Spec.Containers), p.Spec.ServiceAccountName)
	}
}
