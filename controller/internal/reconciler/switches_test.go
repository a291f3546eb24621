package reconciler

import (
	"slices"
	"testing"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

func TestADeletedClaimMayKeepItsProtection(t *testing.T) {
	w := submit(t)
	claim := &corev1.PersistentVolumeClaim{
		ObjectMeta: metav1.ObjectMeta{
			Namespace: w.key.Namespace, Name: "data", OwnerReferences: w.workflow().AsOwner(),
			Finalizers: []string{"kubernetes.io/pvc-protection"}, // The embedded API server does not add it.
		},
		Spec: corev1.PersistentVolumeClaimSpec{
			AccessModes: []corev1.PersistentVolumeAccessMode{corev1.ReadWriteOnce},
			Resources:   corev1.VolumeResourceRequirements{Requests: corev1.ResourceList{corev1.ResourceStorage: resource.MustParse("1Mi")}},
		},
	}
	if err := kube.EnsurePVC(t.Context(), claim); err != nil {
		t.Fatal(err)
	}
	for _, keep := range []bool{true, false} {
		if err := kube.DeletePVC(t.Context(), w.key, claim.Name, keep); err != nil {
			t.Fatal(err)
		}
		if _, err := kube.Core().PVCs(claim.Namespace).Get(t.Context(), claim.Name, metav1.GetOptions{}); apierrors.IsNotFound(err) == keep {
			t.Errorf("with its protection kept: %t, reading it gives %v", keep, err)
		}
	}
}

// withClaim gives the workflow's one step a claim, and returns a function that reads it.
func withClaim(t *testing.T, w *world) func() (*corev1.PersistentVolumeClaim, error) {
	w.patch(`{"spec":{"volumeClaimGC":{"strategy":"OnWorkflowCompletion"},
		"volumeClaimTemplates":[{"metadata":{"name":"data","finalizers":["kubernetes.io/pvc-protection"]},"spec":{"accessModes":["ReadWriteOnce"],"resources":{"requests":{"storage":"1Mi"}}}}],
		"templates":[{"name":"main","steps":[[{"name":"a","template":"say"}]]},
			{"name":"say","container":{"image":"busybox","command":["true"],"volumeMounts":[{"name":"data","mountPath":"/data"}]}}]}}`)
	return func() (*corev1.PersistentVolumeClaim, error) {
		return kube.Core().PVCs(w.key.Namespace).Get(t.Context(), w.key.Name+"-data", metav1.GetOptions{})
	}
}

func TestAPodWithNoHostKeepsNoClaim(t *testing.T) {
	w := submit(t)
	read := withClaim(t, w)
	o := w.claim()
	o.work()
	if _, err := read(); err != nil {
		t.Fatal(err)
	}
	w.patch(`{"spec":{"shutdown":"Terminate"}}`)
	o.work()
	if _, err := read(); !apierrors.IsNotFound(err) {
		t.Errorf("reading the claim of a %s workflow gives %v", w.workflow().Status.Phase, err)
	}
}

func TestAClaimKeepsItsProtectionWhileAPodRuns(t *testing.T) {
	w := submit(t)
	read := withClaim(t, w)
	o := w.claim()
	o.work()
	w.bind("a")
	w.patchPod("a", `{"status":{"phase":"Running"}}`, "status")
	w.patch(`{"spec":{"shutdown":"Terminate"}}`)
	o.work()
	if claim, err := read(); err != nil || claim.DeletionTimestamp == nil || !finished(w.workflow()) {
		t.Fatalf("while its pod runs, the claim of a %s workflow is %v, %v", w.workflow().Status.Phase, claim, err)
	}
	w.patchPod("a", `{"status":{"phase":"Failed"}}`, "status")
	o.work()
	if _, err := read(); !apierrors.IsNotFound(err) {
		t.Errorf("after its pod has ended, reading the claim gives %v", err)
	}
}

func TestAWorkflowMayBeDeletedInTheForeground(t *testing.T) {
	w := submit(t)
	w.claim().work() // Its pod has a finalizer, and so holds the deletion up.
	if err := kube.DeleteWorkflow(t.Context(), w.key, w.workflow().ResourceVersion, metav1.DeletePropagationForeground); err != nil {
		t.Fatal(err)
	}
	if got := w.workflow().Finalizers; !slices.Contains(got, metav1.FinalizerDeleteDependents) {
		t.Errorf("its finalizers are %v", got)
	}
}
