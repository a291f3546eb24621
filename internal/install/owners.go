package install

import (
	"context"
	"fmt"
	"strconv"
	"time"

	coordinationv1 "k8s.io/api/coordination/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"

	"oarlock.dev/oarlock/internal/kube"
)

// Shards reads the shard count that was recorded at install.
func Shards(ctx context.Context, client *kube.Client, namespace string) (int, error) {
	record, err := client.ConfigMaps(namespace).Get(ctx, ConfigMap, metav1.GetOptions{})
	if err != nil {
		return 0, fmt.Errorf("reading the shard count in namespace %s, where `oarlock manifests` records it: %w", namespace, err)
	}
	count, err := strconv.Atoi(record.Data[ShardsKey])
	if err == nil {
		err = CheckShards(count)
	}
	if err != nil {
		return 0, fmt.Errorf("ConfigMap %s/%s, key %s: %w", namespace, ConfigMap, ShardsKey, err)
	}
	return count, nil
}

// LeaseName names the coordination Lease that records a shard's owner and epoch.
func LeaseName(shard int) string { return "oarlock-shard-" + strconv.Itoa(shard) }

// An Owner is what a shard's Lease says.
type Owner struct {
	Shard int `json:"shard"`
	// Replica is empty if the shard was released, or never claimed. A replica
	// that died is still named until another takes over.
	Replica string `json:"replica"`
	// Epoch counts the shard's terms of ownership.
	Epoch int64 `json:"epoch"`
	// Since is when Replica's term began.
	Since time.Time `json:"since,omitzero"`
}

// OwnerOf reads a shard's Lease.
func OwnerOf(shard int, lease *coordinationv1.Lease) Owner {
	owner := Owner{
		Shard:   shard,
		Replica: ptr.Deref(lease.Spec.HolderIdentity, ""),
		Epoch:   int64(ptr.Deref(lease.Spec.LeaseTransitions, 0)),
	}
	if owner.Replica != "" && lease.Spec.AcquireTime != nil {
		owner.Since = lease.Spec.AcquireTime.UTC()
	}
	return owner
}

// Owners returns the owner of every shard, indexed by shard.
func Owners(ctx context.Context, client *kube.Client, namespace string) ([]Owner, error) {
	count, err := Shards(ctx, client, namespace)
	if err != nil {
		return nil, err
	}
	list, err := client.Leases(namespace).List(ctx, metav1.ListOptions{})
	if err != nil {
		return nil, fmt.Errorf("reading the shards' Leases: %w", err)
	}
	leases := make(map[string]coordinationv1.Lease, len(list.Items))
	for _, lease := range list.Items {
		leases[lease.Name] = lease
	}
	owners := make([]Owner, count)
	for shard := range owners {
		lease := leases[LeaseName(shard)]
		owners[shard] = OwnerOf(shard, &lease)
	}
	return owners, nil
}
