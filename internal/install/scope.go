package install

import (
	"context"
	"fmt"
	"strconv"

	coordinationv1 "k8s.io/api/coordination/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"oarlock.dev/oarlock/internal/kubeclient"
)

const (
	annotationManaged     = "oarlock.dev/managed-namespace"
	annotationInstance    = "oarlock.dev/instance-id"
	annotationBareHolders = "oarlock.dev/bare-lock-holders"
)

// A Remit says which workflows an installation runs, and how it divides them. Each term
// records it on its shard's Lease, where it outlasts the replicas and their settings.
type Scope struct {
	// Namespace is empty for all.
	Namespace, InstanceID string
	Shards                int
	// BareLockHolders is that rule of the version of Argo that is followed, which a release needs.
	BareLockHolders bool
}

// Record writes the remit into a shard's Lease.
func (r Scope) Record(lease *coordinationv1.Lease) {
	metav1.SetMetaDataAnnotation(&lease.ObjectMeta, annotationManaged, r.Namespace)
	metav1.SetMetaDataAnnotation(&lease.ObjectMeta, annotationInstance, r.InstanceID)
	metav1.SetMetaDataAnnotation(&lease.ObjectMeta, annotationShards, strconv.Itoa(r.Shards))
	metav1.SetMetaDataAnnotation(&lease.ObjectMeta, annotationBareHolders, strconv.FormatBool(r.BareLockHolders))
}

// scopeOf returns the zero Remit for a Lease that records none.
func scopeOf(lease *coordinationv1.Lease) Scope {
	shards, _ := strconv.Atoi(lease.Annotations[annotationShards])
	return Scope{
		Namespace: lease.Annotations[annotationManaged], InstanceID: lease.Annotations[annotationInstance], Shards: shards,
		BareLockHolders: lease.Annotations[annotationBareHolders] == "true",
	}
}

// LastScope returns that of the latest term in a namespace, or the zero Remit if there has been none.
func LastScope(ctx context.Context, client *kubeclient.Client, namespace string) (Scope, error) {
	list, err := client.Leases(namespace).List(ctx, metav1.ListOptions{})
	if err != nil {
		return Scope{}, fmt.Errorf("reading the shards' Leases: %w", err)
	}
	var last Scope
	var since metav1.MicroTime
	for i, lease := range list.Items {
		if remit := scopeOf(&list.Items[i]); remit.Shards > 0 && since.Before(lease.Spec.AcquireTime) {
			last, since = remit, *lease.Spec.AcquireTime
		}
	}
	return last, nil
}
