package install

import (
	"context"
	"encoding/json"
	"fmt"
	"strings"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"oarlock.dev/oarlock/internal/kubeclient"
	"oarlock.dev/oarlock/internal/split"
)

const (
	splitKey = "state"
	// SplitLease takes the place of Argo's leader Lease while the two controllers share a cluster. It is in Oarlock's namespace.
	SplitLease = "oarlock-split"
	// LeaseHolderPrefix and the installation's namespace make the name under which the replicas hold either Lease.
	LeaseHolderPrefix = "oarlock/"
	// AnnotationFilter is on a pod of Argo's controller, and has the digest of the Sides that its filter follows.
	AnnotationFilter = "oarlock.dev/filter"
)

// A SplitRef names the ConfigMap that holds a split's state, as NAMESPACE/NAME.
type SplitRef string

// SplitRequested asks the replicas to begin a split, with every namespace where it is. They replace it with the real name.
const SplitRequested SplitRef = "requested"

// SplitOf returns where the split with one Argo is recorded. Its instanceID may be empty.
func SplitOf(argoNamespace, instanceID string) SplitRef {
	return SplitRef(argoNamespace + "/" + strings.TrimSuffix("oarlock-split-"+instanceID, "-"))
}

// Namespace returns Argo's namespace.
func (r SplitRef) Namespace() string {
	namespace, _, _ := strings.Cut(string(r), "/")
	return namespace
}

// Name returns the name of the ConfigMap.
func (r SplitRef) Name() string { return strings.TrimPrefix(string(r), r.Namespace()+"/") }

// Read returns the state, and the version that Write takes. The error is a NotFound if the split has yet to be begun.
func (r SplitRef) Read(ctx context.Context, client *kubeclient.Client) (_ *split.State, version string, _ error) {
	if r == SplitRequested {
		return nil, "", apierrors.NewNotFound(corev1.Resource("configmaps"), string(r))
	}
	record, err := client.ConfigMaps(r.Namespace()).Get(ctx, r.Name(), metav1.GetOptions{})
	if err != nil {
		return nil, "", fmt.Errorf("reading ConfigMap %s: %w", r, err)
	}
	state := &split.State{}
	if err := json.Unmarshal([]byte(record.Data[splitKey]), state); err != nil {
		return nil, "", fmt.Errorf("ConfigMap %s: key %s: %w", r, splitKey, err)
	}
	if state.Sides[split.Others].Phase == "" {
		return nil, "", fmt.Errorf("ConfigMap %s: key %s: namespaces has no entry for %q", r, splitKey, split.Others)
	}
	return state, record.ResourceVersion, nil
}

// Write stores the state by compare-and-swap. With no version, it creates the ConfigMap.
func (r SplitRef) Write(ctx context.Context, client *kubeclient.Client, state split.State, version string) error {
	text, _ := json.Marshal(state) // It holds nothing that could fail.
	record := &corev1.ConfigMap{
		ObjectMeta: metav1.ObjectMeta{Name: r.Name(), ResourceVersion: version},
		Data:       map[string]string{splitKey: string(text)},
	}
	var err error
	if version == "" {
		_, err = client.ConfigMaps(r.Namespace()).Create(ctx, record, metav1.CreateOptions{})
	} else {
		patch, _ := json.Marshal(record)
		_, err = client.ConfigMaps(r.Namespace()).Patch(ctx, r.Name(), types.MergePatchType, patch, metav1.PatchOptions{})
	}
	if err != nil {
		return fmt.Errorf("writing ConfigMap %s: %w", r, err)
	}
	return nil
}
