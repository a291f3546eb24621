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

// DesiredState are annotations of the installation's ConfigMap, so that applying the manifests
// again leaves them alone, and uninstalling takes them away.
const (
	annotationShards  = "oarlock.dev/shards"
	annotationRelease = "oarlock.dev/release"
	annotationDrained = "oarlock.dev/drained"
)

// Stage is how far a release has come.
type Stage string

// The stages, in order. A replica works as ever only in Working, and stays out in any that it does not know.
const (
	Working Stage = ""
	// Finishing starts no pod, and sees the others to their end.
	Finishing Stage = "finishing"
	// Stopped works no shard, and keeps Argo out while everything is handed back.
	Stopped Stage = "stopped"
	// Released lets Argo's leader Lease run out.
	Released Stage = "released"
)

// DesiredState are what every replica of an installation follows.
type DesiredState struct {
	Shards  int   `json:"shards"`
	Release Stage `json:"release,omitempty"`
	// Drained names the replicas that are to own no shard.
	Drained []string `json:"drained,omitempty"`
}

// ReadDesiredState reads the orders in force.
func ReadDesiredState(ctx context.Context, client *kubeclient.Client, namespace string) (DesiredState, error) {
	orders, _, err := readDesiredState(ctx, client, namespace)
	return orders, err
}

func readDesiredState(ctx context.Context, client *kubeclient.Client, namespace string) (DesiredState, *corev1.ConfigMap, error) {
	record, err := client.ConfigMaps(namespace).Get(ctx, ConfigMap, metav1.GetOptions{})
	if err != nil {
		return DesiredState{}, nil, fmt.Errorf("reading the shard count in namespace %s, where `oarlock manifests` records it: %w", namespace, err)
	}
	orders := DesiredState{Release: Stage(record.Annotations[annotationRelease]), Drained: strings.Fields(record.Annotations[annotationDrained])}
	if orders.Shards, err = strconv.Atoi(cmp.Or(record.Annotations[annotationShards], record.Data[ShardsKey])); err == nil {
		err = CheckShards(orders.Shards)
	}
	if err != nil {
		return DesiredState{}, nil, fmt.Errorf("the shard count in ConfigMap %s/%s: %w", namespace, ConfigMap, err)
	}
	return orders, record, nil
}

// Shards reads the shard count.
func Shards(ctx context.Context, client *kubeclient.Client, namespace string) (int, error) {
	orders, err := ReadDesiredState(ctx, client, namespace)
	return orders.Shards, err
}

// ChangeDesiredState edits the orders by compare-and-swap, and returns them. An error from edit changes nothing.
func ChangeDesiredState(ctx context.Context, client *kubeclient.Client, namespace string, edit func(*DesiredState) error) (DesiredState, error) {
	for {
		orders, record, err := readDesiredState(ctx, client, namespace)
		if err == nil {
			err = edit(&orders)
		}
		if err != nil {
			return orders, err
		}
		slices.Sort(orders.Drained)
		orders.Drained = slices.Compact(orders.Drained)
		patch, err := json.Marshal(metav1.PartialObjectMetadata{ObjectMeta: metav1.ObjectMeta{
			ResourceVersion: record.ResourceVersion,
			Annotations: map[string]string{
				annotationShards: strconv.Itoa(orders.Shards), annotationRelease: string(orders.Release), annotationDrained: strings.Join(orders.Drained, " "),
			},
		}})
		if err != nil {
			return orders, err
		}
		if _, err = client.ConfigMaps(namespace).Patch(ctx, ConfigMap, types.MergePatchType, patch, metav1.PatchOptions{}); !apierrors.IsConflict(err) {
			return orders, err
		}
	}
}
