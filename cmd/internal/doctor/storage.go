package doctor

import (
	"context"
	"fmt"
	"slices"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"

	"oarlock.dev/oarlock/internal/checkup"
)

// noProvisioner marks a class whose volumes are made by hand.
const noProvisioner = "kubernetes.io/no-provisioner"

func claimName(set *appsv1.StatefulSet, claim corev1.PersistentVolumeClaim, ordinal int32) string {
	return fmt.Sprintf("%s-%s-%d", claim.Name, set.Name, ordinal)
}

// checkStorage asks whether each member of the bundled etcd would get a volume.
func (p *Plan) checkStorage(ctx context.Context, etcd *appsv1.StatefulSet) (findings checkup.Findings) {
	if etcd == nil || len(etcd.Spec.VolumeClaimTemplates) == 0 {
		return nil
	}
	subject, claim, needed := checkup.Subject("StatefulSet", p.options.Namespace, etcd.Name), etcd.Spec.VolumeClaimTemplates[0], 0
	for i := range ptr.Deref(etcd.Spec.Replicas, 1) {
		made, err := p.client.CoreV1().PersistentVolumeClaims(p.options.Namespace).Get(ctx, claimName(etcd, claim, i), metav1.GetOptions{})
		if err != nil || made.Status.Phase != corev1.ClaimBound {
			needed++
		}
	}
	if needed == 0 {
		return nil
	}
	classes, err := p.client.StorageV1().StorageClasses().List(ctx, metav1.ListOptions{})
	if err != nil {
		findings.Unchecked(subject, "its storage", err)
		return findings
	}
	class, lack := classOf(claim.Spec, classes.Items)
	if lack == "" {
		return nil
	}
	volumes, err := p.client.CoreV1().PersistentVolumes().List(ctx, metav1.ListOptions{})
	if err != nil {
		findings.Unchecked(subject, lack+", and the PersistentVolumes", err)
	} else if free := countFree(claim.Spec, class, volumes.Items); free < needed {
		var names []string
		for _, c := range classes.Items {
			names = append(names, c.Name)
		}
		remedy := fmt.Sprintf("create %d more PersistentVolumes of %s, or name an etcd of your own with --etcd-endpoints",
			needed-free, claim.Spec.Resources.Requests.Storage())
		if len(names) > 0 {
			remedy = "name a class with --storage-class (the cluster has " + checkup.Some(names) + "), " + remedy
		} else {
			remedy = "create a storage class that makes volumes (as the default, or named with --storage-class), " + remedy
		}
		findings.Add(checkup.Error, subject,
			fmt.Sprintf("etcd's pods would stay Pending: %s, and %d of the %d PersistentVolumes that they need are free", lack, free, needed), remedy)
	}
	return findings
}

// classOf returns the class that a claim would get. lack says why no volume would be made for it, or is empty.
func classOf(claim corev1.PersistentVolumeClaimSpec, classes []storagev1.StorageClass) (name, lack string) {
	var class *storagev1.StorageClass
	name = ptr.Deref(claim.StorageClassName, "")
	for _, c := range classes {
		isDefault := c.Annotations["storageclass.kubernetes.io/is-default-class"] == "true" ||
			c.Annotations["storageclass.beta.kubernetes.io/is-default-class"] == "true"
		// Of several defaults, the newest counts.
		if c.Name == name || name == "" && isDefault && (class == nil || class.CreationTimestamp.Before(&c.CreationTimestamp)) {
			class = &c
		}
	}
	switch {
	case class == nil && name == "":
		return "", "there is no default storage class"
	case class == nil:
		return name, "there is no storage class " + name
	case class.Provisioner == noProvisioner:
		return class.Name, "the storage class " + class.Name + " makes no volumes"
	}
	return class.Name, ""
}

func countFree(claim corev1.PersistentVolumeClaimSpec, class string, volumes []corev1.PersistentVolume) (free int) {
	for _, v := range volumes {
		lacksMode := func(mode corev1.PersistentVolumeAccessMode) bool { return !slices.Contains(v.Spec.AccessModes, mode) }
		if v.Spec.ClaimRef == nil && v.DeletionTimestamp == nil && v.Spec.StorageClassName == class &&
			ptr.Deref(v.Spec.VolumeMode, "") != corev1.PersistentVolumeBlock && !slices.ContainsFunc(claim.AccessModes, lacksMode) &&
			v.Spec.Capacity.Storage().Cmp(*claim.Resources.Requests.Storage()) >= 0 {
			free++
		}
	}
	return free
}
