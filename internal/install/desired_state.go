package install

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"slices"
	"strconv"
	"strings"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"oarlock.dev/oarlock/internal/kubeclient"
)

// The desired state is kept in annotations of the installation's ConfigMap, so that applying the manifests
// again leaves them alone, and uninstalling takes them away.
const (
	annotationShards  = "oarlock.dev/shards"
	annotationRelease = "oarlock.dev/release"
	annotationDrained = "oarlock.dev/drained"
)

// Stage is how far a hand-back to Argo has come.
type Stage string

// The stages, in order. A replica works normally only in Working, and owns no shard in a stage that it does not know.
const (
	Working Stage = ""
	// Finishing starts no pod, and sees the others to their end.
	Finishing Stage = "finishing"
	// Stopped works no shard, and keeps Argo out while everything is handed back.
	Stopped Stage = "stopped"
	// Released lets Argo's leader Lease run out.
	Released Stage = "released"
)

// DesiredState is what the commands reshard, drain and release ask of an installation. Every replica reads it once a second.
type DesiredState struct {
	Shards  int   `json:"shards"`
	Release Stage `json:"release,omitempty"`
	// Drained names the replicas that are to own no shard.
	Drained []string `json:"drained,omitempty"`
}

// ReadDesiredState reads the desired state.
func ReadDesiredState(ctx context.Context, client *kubeclient.Client, namespace string) (DesiredState, error) {
	desired, _, err := readDesiredState(ctx, client, namespace)
	return desired, err
}

func readDesiredState(ctx context.Context, client *kubeclient.Client, namespace string) (DesiredState, *corev1.ConfigMap, error) {
	record, err := client.ConfigMaps(namespace).Get(ctx, ConfigMap, metav1.GetOptions{})
	if err != nil {
		return DesiredState{}, nil, fmt.Errorf("reading the shard count in namespace %s, where `oarlock manifests` records it: %w",
			namespace, err)
	}
	annotations := record.Annotations
	shards, err := strconv.Atoi(cmp.Or(annotations[annotationShards], record.Data[ShardsKey]))
	if err == nil {
		err = CheckShards(shards)
	}
	if err != nil {
		return DesiredState{}, nil, fmt.Errorf("the shard count in ConfigMap %s/%s: %w", namespace, ConfigMap, err)
	}
	drained := strings.Fields(annotations[annotationDrained])
	return DesiredState{Shards: shards, Release: Stage(annotations[annotationRelease]), Drained: drained}, record, nil
}

// Shards reads the shard count.
func Shards(ctx context.Context, client *kubeclient.Client, namespace string) (int, error) {
	desired, err := ReadDesiredState(ctx, client, namespace)
	return desired.Shards, err
}

// ChangeDesiredState edits the desired state by compare-and-swap, and returns the result. An error from edit changes nothing.
func ChangeDesiredState(
	ctx context.Context, client *kubeclient.Client, namespace string, edit func(*DesiredState) error,
) (DesiredState, error) {
	for {
		desired, record, err := readDesiredState(ctx, client, namespace)
		if err == nil {
			err = edit(&desired)
		}
		if err != nil {
			return desired, err
		}
		slices.Sort(desired.Drained)
		desired.Drained = slices.Compact(desired.Drained)
		patch, err := json.Marshal(metav1.PartialObjectMetadata{ObjectMeta: metav1.ObjectMeta{
			ResourceVersion: record.ResourceVersion,
			Annotations: map[string]string{
				annotationShards: strconv.Itoa(desired.Shards), annotationRelease: string(desired.Release),
				annotationDrained: strings.Join(desired.Drained, " "),
			},
		}})
		if err != nil {
			return desired, err
		}
		_, err = client.ConfigMaps(namespace).Patch(ctx, ConfigMap, types.MergePatchType, patch, metav1.PatchOptions{})
		if !apierrors.IsConflict(err) {
			return desired, err
		}
	}
}
