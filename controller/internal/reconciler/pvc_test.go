package reconciler

import (
	"slices"
	"testing"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"oarlock.dev/oarlock/controller/internal/reconciler/fence"
)

func TestADeletedPVCMayKeepItsProtection(t *testing.T) {
	w := submit(t)
	pvc := &corev1.PersistentVolumeClaim{
		ObjectMeta: metav1.ObjectMeta{
			Namespace: w.key.Namespace, Name: "data", OwnerReferences: w.workflow().AsOwner(),
			Finalizers: []string{"kubernetes.io/pvc-protection"}, // The embedded API server does not add it.
		},
		Spec: corev1.PersistentVolumeClaimSpec{
			AccessModes: []corev1.PersistentVolumeAccessMode{corev1.ReadWriteOnce},
			Resources:   corev1.VolumeResourceRequirements{Requests: corev1.ResourceList{corev1.ResourceStorage: resource.MustParse("1Mi")}},
		},
	}
	if err := kube.EnsurePVC(t.Context(), pvc); err != nil {
		t.Fatal(err)
	}
	for _, keep := range []bool{true, false} {
		if err := kube.DeletePVC(t.Context(), w.key, pvc.Name, keep); err != nil {
			t.Fatal(err)
		}
		if _, err := kube.Core().PVCs(pvc.Namespace).Get(t.Context(), pvc.Name, metav1.GetOptions{}); apierrors.IsNotFound(err) == keep {
			t.Errorf("with its protection kept: %t, reading it gives %v", keep, err)
		}
	}
}

// withPVC gives the workflow's one step a PVC, and returns a function that reads it.
func withPVC(t *testing.T, w *world) func() (*corev1.PersistentVolumeClaim, error) {
	w.patch(`{"spec":{"volumeClaimGC":{"strategy":"OnWorkflowCompletion"},
		"volumeClaimTemplates":[{"metadata":{"name":"data","finalizers":["kubernetes.io/pvc-protection"]},"spec":{"accessModes":["ReadWriteOnce"],"resources":{"requests":{"storage":"1Mi"}}}}],
		"templates":[{"name":"main","steps":[[{"name":"a","template":"say"}]]},
			{"name":"say","container":{"image":"busybox","command":["true"],"volumeMounts":[{"name":"data","mountPath":"/data"}]}}]}}`)
	return func() (*corev1.PersistentVolumeClaim, error) {
		return kube.Core().PVCs(w.key.Namespace).Get(t.Context(), w.key.Name+"-data", metav1.GetOptions{})
	}
}

func TestAPodThatIsNotScheduledKeepsNoPVC(t *testing.T) {
	w := submit(t)
	read := withPVC(t, w)
	o := w.claim()
	o.work()
	if _, err := read(); err != nil {
		t.Fatal(err)
	}
	w.patch(`{"spec":{"shutdown":"Terminate"}}`)
	o.work()
	if _, err := read(); !apierrors.IsNotFound(err) {
		t.Errorf("reading the PVC of a %s workflow gives %v", w.workflow().Status.Phase, err)
	}
}

func TestAPVCKeepsItsProtectionWhileAPodRuns(t *testing.T) {
	w := submit(t)
	read := withPVC(t, w)
	o := w.claim()
	o.work()
	w.bind("a")
	w.patchPod("a", `{"status":{"phase":"Running"}}`, "status")
	w.patch(`{"spec":{"shutdown":"Terminate"}}`)
	o.work()
	if pvc, err := read(); err != nil || pvc.DeletionTimestamp == nil || !fence.Finished(w.workflow()) {
		t.Fatalf("while its pod runs, the PVC of a %s workflow is %v, %v", w.workflow().Status.Phase, pvc, err)
	}
	w.patchPod("a", `{"status":{"phase":"Failed"}}`, "status")
	o.work()
	if _, err := read(); !apierrors.IsNotFound(err) {
		t.Errorf("after its pod has ended, reading the PVC gives %v", err)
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
