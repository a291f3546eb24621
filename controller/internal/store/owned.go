package store

import (
	"context"
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
)

// ownedClient is a typed client for objects, other than pods, that a workflow owns.
type ownedClient[T metav1.Object] interface {
	Create(context.Context, T, metav1.CreateOptions) (T, error)
	Get(context.Context, string, metav1.GetOptions) (T, error)
	Delete(context.Context, string, metav1.DeleteOptions) error
}

func ownedBy(o metav1.Object, owner types.UID) bool {
	return slices.ContainsFunc(o.GetOwnerReferences(), func(r metav1.OwnerReference) bool { return r.UID == owner })
}

func ensure[T metav1.Object](ctx context.Context, client ownedClient[T], want T) error {
	_, err := client.Create(ctx, want, metav1.CreateOptions{})
	if !apierrors.IsAlreadyExists(err) {
		return err
	}
	got, err := client.Get(ctx, want.GetName(), metav1.GetOptions{})
	if err != nil {
		return err
	}
	if got.GetDeletionTimestamp() != nil {
		return fmt.Errorf("an earlier %q is still being deleted", want.GetName())
	}
	for _, owner := range want.GetOwnerReferences() {
		if ownedBy(got, owner.UID) {
			continue
		}
		sameName := func(r metav1.OwnerReference) bool { return r.Kind == owner.Kind && r.Name == owner.Name }
		if slices.ContainsFunc(got.GetOwnerReferences(), sameName) {
			return fmt.Errorf("%q of an earlier workflow of this name has not been collected yet", want.GetName())
		}
		return apierrors.NewBadRequest(fmt.Sprintf("%q already exists and does not belong to this workflow", want.GetName()))
	}
	return nil
}

// deleteOwned deletes the named object if it is the workflow's, and returns it if so.
func deleteOwned[T metav1.Object](ctx context.Context, client ownedClient[T], workflow Key, name string) (metav1.Object, error) {
	got, err := client.Get(ctx, name, metav1.GetOptions{})
	if err != nil || !ownedBy(got, workflow.UID) {
		return nil, ignoreNotFound(err)
	}
	err = client.Delete(ctx, name, *metav1.NewPreconditionDeleteOptions(string(got.GetUID())))
	return got, ignoreNotFound(err)
}

func ignoreNotFound(err error) error {
	if apierrors.IsNotFound(err) {
		return nil
	}
	return err
}

// EnsureConfigMap implements API.
func (k *Kube) EnsureConfigMap(ctx context.Context, configMap *corev1.ConfigMap) error {
	return ensure(ctx, k.core.ConfigMaps(configMap.Namespace), configMap)
}

// EnsurePVC implements API.
func (k *Kube) EnsurePVC(ctx context.Context, pvc *corev1.PersistentVolumeClaim) error {
	return ensure(ctx, k.core.PVCs(pvc.Namespace), pvc)
}

// EnsurePDB implements API.
func (k *Kube) EnsurePDB(ctx context.Context, pdb *policyv1.PodDisruptionBudget) error {
	return ensure(ctx, k.core.PDBs(pdb.Namespace), pdb)
}

// pvcProtection is the finalizer that keeps a PVC for as long as any pod names it, finished pods included.
const pvcProtection = "kubernetes.io/pvc-protection"

// DeletePVC implements API.
func (k *Kube) DeletePVC(ctx context.Context, workflow Key, name string, keepProtection bool) error {
	pvc, err := deleteOwned(ctx, k.core.PVCs(workflow.Namespace), workflow, name)
	if err != nil || pvc == nil || keepProtection {
		return err
	}
	return k.unprotect(ctx, pvc)
}

// UnprotectPVC implements API.
func (k *Kube) UnprotectPVC(ctx context.Context, workflow Key, name string) error {
	pvc, err := k.core.PVCs(workflow.Namespace).Get(ctx, name, metav1.GetOptions{})
	if err != nil || pvc.DeletionTimestamp == nil || !ownedBy(pvc, workflow.UID) {
		return ignoreNotFound(err)
	}
	return k.unprotect(ctx, pvc)
}

func (k *Kube) unprotect(ctx context.Context, pvc metav1.Object) error {
	if !slices.Contains(pvc.GetFinalizers(), pvcProtection) {
		return nil
	}
	patch := fmt.Appendf(nil, `{"metadata":{"uid":%q,"$deleteFromPrimitiveList/finalizers":[%q]}}`, pvc.GetUID(), pvcProtection)
	_, err := k.core.PVCs(pvc.GetNamespace()).Patch(ctx, pvc.GetName(), types.StrategicMergePatchType, patch, metav1.PatchOptions{})
	return ignoreNotFound(err)
}

// DeletePDB implements API.
func (k *Kube) DeletePDB(ctx context.Context, workflow Key, name string) error {
	_, err := deleteOwned(ctx, k.core.PDBs(workflow.Namespace), workflow, name)
	return err
}
