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
	annotationGeneration  = "oarlock.dev/split-generation"
)

// A Scope says which workflows an installation runs, and how it divides them. Each term
// records it on its shard's Lease, where it outlasts the replicas and their settings.
type Scope struct {
	// Namespace is empty for all.
	Namespace, InstanceID string
	Shards                int
	// BareLockHolders is the rule of that name in package argoversion. A hand-back needs it to write locks as that Argo reads them.
	BareLockHolders bool
	// Split is empty if the installation shares nothing with Argo. Generation is that of the split's state when the term began.
	Split      SplitRef
	Generation int64
}

// An Exclusion says, for people, why an installation does not run an object, and what would end that.
type Exclusion struct {
	// ByNamespace is false if it is the instance ID that differs.
	ByNamespace  bool
	Cause, Until string
}

// Excludes returns why the installation in namespace own leaves out an object, or nil. The zero Scope is unknown, and leaves out none.
func (s Scope) Excludes(own, namespace, instanceID string) *Exclusion {
	ours := "the installation in namespace " + own
	switch {
	case s.Namespace != "" && s.Namespace != namespace:
		return &Exclusion{true, ours + " runs only namespace " + s.Namespace, "it is moved there, or a controller manages namespace " + namespace}
	case s.Shards > 0 && s.InstanceID != instanceID:
		cause := fmt.Sprintf("it has %s, and %s has %s", instance(instanceID), ours, instance(s.InstanceID))
		return &Exclusion{false, cause, "its label workflows.argoproj.io/controller-instanceid matches that of a running controller"}
	}
	return nil
}

func instance(id string) string {
	if id == "" {
		return "no instance ID"
	}
	return fmt.Sprintf("the instance ID %q", id)
}

// Record writes the scope into a shard's Lease.
func (s Scope) Record(lease *coordinationv1.Lease) {
	metav1.SetMetaDataAnnotation(&lease.ObjectMeta, annotationManaged, s.Namespace)
	metav1.SetMetaDataAnnotation(&lease.ObjectMeta, annotationInstance, s.InstanceID)
	metav1.SetMetaDataAnnotation(&lease.ObjectMeta, annotationShards, strconv.Itoa(s.Shards))
	metav1.SetMetaDataAnnotation(&lease.ObjectMeta, annotationBareHolders, strconv.FormatBool(s.BareLockHolders))
	if s.Split != "" {
		lease.Annotations[annotationSplit], lease.Annotations[annotationGeneration] = string(s.Split), strconv.FormatInt(s.Generation, 10)
	} else {
		delete(lease.Annotations, annotationSplit)
		delete(lease.Annotations, annotationGeneration)
	}
}

// scopeOf returns the zero Scope for a Lease that records none.
func scopeOf(lease *coordinationv1.Lease) Scope {
	shards, _ := strconv.Atoi(lease.Annotations[annotationShards])
	generation, _ := strconv.ParseInt(lease.Annotations[annotationGeneration], 10, 64)
	return Scope{
		Split: SplitRef(lease.Annotations[annotationSplit]), Generation: generation,
		Namespace: lease.Annotations[annotationManaged], InstanceID: lease.Annotations[annotationInstance], Shards: shards,
		BareLockHolders: lease.Annotations[annotationBareHolders] == "true",
	}
}

// LastScope returns the Scope of the latest term in a namespace, or the zero Scope if there has been none.
func LastScope(ctx context.Context, client *kubeclient.Client, namespace string) (Scope, error) {
	list, err := client.Leases(namespace).List(ctx, metav1.ListOptions{})
	if err != nil {
		return Scope{}, fmt.Errorf("reading the shards' Leases: %w", err)
	}
	var last Scope
	var since metav1.MicroTime
	for i, lease := range list.Items {
		if scope := scopeOf(&list.Items[i]); scope.Shards > 0 && since.Before(lease.Spec.AcquireTime) {
			last, since = scope, *lease.Spec.AcquireTime
		}
	}
	return last, nil
}
