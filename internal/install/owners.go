package install

import (
	"context"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	coordinationv1 "k8s.io/api/coordination/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"

	"oarlock.dev/oarlock/internal/kubeclient"
)

// LeaseName names the coordination Lease that records a shard's owner and epoch.
func LeaseName(shard int) string { return "oarlock-shard-" + strconv.Itoa(shard) }

// ArgoConfigMap is the usual name of Argo's ConfigMap.
const ArgoConfigMap = "workflow-controller-configmap"

// ArgoLeaseName names the leader Lease of Argo's controller, whose instanceID may be empty.
func ArgoLeaseName(instanceID string) string {
	return strings.TrimSuffix("workflow-controller-"+instanceID, "-")
}

// An Owner is what a shard's Lease says.
type Owner struct {
	Shard int `json:"shard"`
	// Replica is empty if the shard was given up, or never claimed. A replica
	// that died is still named until another takes over.
	Replica string `json:"replica"`
	// Epoch counts the shard's terms of ownership.
	Epoch int64 `json:"epoch"`
	// Since is when Replica's term began.
	Since time.Time `json:"since,omitzero"`
	// Scope is the one that the latest term recorded.
	Scope Scope `json:"-"`
}

// FollowTimeout is how long the owners are given to follow a change to a split. One that has not by then is dead, or is
// cut off and has stopped writing.
const FollowTimeout = 15 * time.Second

// AnyBefore reports whether a shard has an owner whose term began before a generation of the split.
func AnyBefore(owners []Owner, generation int64) bool {
	return slices.ContainsFunc(owners, func(o Owner) bool { return o.Replica != "" && o.Scope.Generation < generation })
}

// OwnerOf reads a shard's Lease.
func OwnerOf(shard int, lease *coordinationv1.Lease) Owner {
	owner := Owner{
		Shard:   shard,
		Replica: ptr.Deref(lease.Spec.HolderIdentity, ""),
		Epoch:   int64(ptr.Deref(lease.Spec.LeaseTransitions, 0)),
		Scope:   scopeOf(lease),
	}
	if owner.Replica != "" && lease.Spec.AcquireTime != nil {
		owner.Since = lease.Spec.AcquireTime.UTC()
	}
	return owner
}

// Owners returns the owner of every shard, indexed by shard.
func Owners(ctx context.Context, client *kubeclient.Client, namespace string) ([]Owner, error) {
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
