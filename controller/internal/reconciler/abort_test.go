package reconciler

import (
	"context"
	"encoding/json"
	"fmt"
	"strings"
	"testing"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"oarlock.dev/oarlock/controller/api"
	"oarlock.dev/oarlock/controller/internal/store"
)

func TestTheExitHandlerOfAnOversizeWorkflowIsToldOfTheError(t *testing.T) {
	t.Parallel()
	o := submitSpec(t, `{"entrypoint":"main","onExit":"last","templates":[
		{"name":"main","steps":[[{"name":"a","template":"say"}]]},
		{"name":"say","container":{"image":"busybox","command":["true"]}},
		{"name":"last","container":{"image":"busybox","command":["echo","status={{workflow.status}}"]}}]}`).claim()
	o.work()
	// The commit that would have started the handler after a success is the first not to fit.
	o.patch(fmt.Sprintf(`{"status":{"padding":%q}}`, strings.Repeat("x", 1<<20)))
	o.exit("a", 0)
	for range 3 {
		o.work()
		o.skew += 3 * time.Second
	}
	handlers := must(admin.CoreV1().Pods(o.key.Namespace).List(t.Context(), metav1.ListOptions{
		LabelSelector: api.LabelWorkflow + "=" + o.key.Name + "," + api.LabelOnExit + "=true",
	})).Items
	if len(handlers) != 1 || api.Gated(&handlers[0]) || len(o.admitted) != 2 || o.firstNode().Phase != api.Succeeded {
		t.Fatalf("%d handlers after %d runs and the writes %v", len(handlers), len(o.admitted), o.writes)
	}
	if spec := string(must(json.Marshal(handlers[0].Spec))); !strings.Contains(spec, "status=Error") {
		t.Errorf("the handler runs as %s", spec)
	}
}

// pruning removes an annotation from each commit on its way, as a webhook may.
type pruning struct {
	store.API
	annotation string
}

func (p pruning) PutWorkflow(ctx context.Context, key store.Key, body []byte) (*store.Object, error) {
	var u unstructured.Unstructured
	if err := u.UnmarshalJSON(body); err != nil {
		return nil, err
	}
	unstructured.RemoveNestedField(u.Object, "metadata", "annotations", p.annotation)
	return p.API.PutWorkflow(ctx, key, must(u.MarshalJSON()))
}

func TestAWebhookThatRemovesTheListOfPodsIsNamed(t *testing.T) {
	t.Parallel()
	o := submit(t).claim()
	o.reconciler.API = pruning{o, api.AnnotationStarting}
	if o.expectEnded("admission webhook", 0); !strings.Contains(o.firstNode().Message, api.AnnotationStarting) || len(o.pods()) > 0 {
		t.Errorf("the node says %q, and %d pods are left", o.firstNode().Message, len(o.pods()))
	}
}

func TestAWebhookThatRemovesOtherAnnotationsEndsNothing(t *testing.T) {
	for _, annotation := range []string{api.AnnotationFence, api.AnnotationCheckpoint, api.AnnotationReplica} {
		t.Run(annotation, func(t *testing.T) {
			t.Parallel()
			o := submit(t).claim()
			o.reconciler.API = pruning{o, annotation}
			o.work()
			o.patch(`{"spec":{"parallelism":1}}`)
			o.finish("a", "b")
		})
	}
}
