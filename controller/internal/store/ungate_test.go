package store

import (
	"bytes"
	"testing"

	"github.com/google/go-cmp/cmp"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/kubernetes/scheme"

	"oarlock.dev/oarlock/controller/api"
)

// fromTheFuture is a field of a pod's spec that our types do not know.
var fromTheFuture = appendField(nil, 999, []byte("a later version's field"))

func gatedPod(t testing.TB) (*corev1.Pod, []byte) {
	p := &corev1.Pod{
		ObjectMeta: metav1.ObjectMeta{
			Name: "p", Namespace: "n", UID: "u", ResourceVersion: "7", Generation: 1, Finalizers: []string{api.Finalizer},
			Annotations: map[string]string{"theirs": "kept"}, ManagedFields: []metav1.ManagedFieldsEntry{{Manager: "a"}, {Manager: "b"}},
		},
		Spec:   corev1.PodSpec{SchedulingGates: []corev1.PodSchedulingGate{{Name: api.SchedulingGate}}, Containers: []corev1.Container{{Name: "main"}}},
		Status: corev1.PodStatus{Phase: corev1.PodPending},
	}
	content, err := p.Marshal()
	if err != nil {
		t.Fatal(err)
	}
	spec, content := split(content, podSpec)
	content = appendField(content, podSpec, append(spec[:len(spec):len(spec)], fromTheFuture...))
	envelope, err := (&runtime.Unknown{TypeMeta: runtime.TypeMeta{APIVersion: "v1", Kind: "Pod"}, Raw: content}).Marshal()
	if err != nil {
		t.Fatal(err)
	}
	return p, append([]byte(envelopePrefix), envelope...)
}

func TestUngatingChangesNothingElse(t *testing.T) {
	want, encoded := gatedPod(t)
	body, ok := ungated(encoded)
	got, err := runtime.Decode(scheme.Codecs.UniversalDeserializer(), body)
	if !ok || err != nil {
		t.Fatalf("ok = %t, error = %v", ok, err)
	}
	want.TypeMeta = metav1.TypeMeta{APIVersion: "v1", Kind: "Pod"}
	want.Annotations[api.AnnotationAdmitted], want.ManagedFields = "true", []metav1.ManagedFieldsEntry{{}}
	want.Spec.SchedulingGates, want.Status = nil, corev1.PodStatus{}
	if diff := cmp.Diff(runtime.Object(want), got); diff != "" {
		t.Error(diff)
	}
	if !bytes.Contains(body, fromTheFuture) {
		t.Error("a field that our types do not know was lost")
	}
}

func FuzzUngated(f *testing.F) {
	_, encoded := gatedPod(f)
	f.Add(encoded)
	f.Add(encoded[:len(encoded)/2])
	f.Add([]byte(`{"kind":"Pod"}`))
	f.Fuzz(func(t *testing.T, encoded []byte) {
		if body, ok := ungated(encoded); ok {
			if _, again := ungated(body); again {
				t.Error("the gate is still there")
			}
		}
	})
}
