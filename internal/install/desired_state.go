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
	"oarlock.dev/oarlock/internal/split"
)

// The desired state is kept in annotations of the installation's ConfigMap, so that applying the manifests
// again leaves them alone, and uninstalling takes them away.
const (
	annotationShards  = "oarlock.dev/shards"
	annotationRelease = "oarlock.dev/release"
	annotationDrained = "oarlock.dev/drained"
	annotationAdopted = "oarlock.dev/adopted-namespaces"
	// annotationDeclared is the chart's to write.
	annotationDeclared = "oarlock.dev/declared-namespaces"
	annotationSplit    = "oarlock.dev/split"
	annotationWaiting  = "oarlock.dev/waiting"
)

// Stage is how far a hand-back to Argo has come.
type Stage string

// The stages, in order. A replica works normally only in the first two, and owns no shard in a stage that it does not know.
const (
	Working Stage = ""
	// Returning works as usual, and gives every namespace of a split back to Argo.
	Returning Stage = "returning"
	// Finishing starts no pod, and sees the others to their end.
	Finishing Stage = "finishing"
	// Stopped works no shard, and keeps Argo out while everything is handed back.
	Stopped Stage = "stopped"
	// Released lets Argo's leader Lease run out.
	Released Stage = "released"

	// sharing is stored in place of Working while Argo has some namespaces. A replica that is too old to know
	// of splits does not know this stage either, and so stays idle rather than run Argo's workflows.
	sharing Stage = "sharing"
)

// DesiredState is what the commands and the chart ask of an installation. Every replica reads it once a second.
type DesiredState struct {
	Shards  int   `json:"shards"`
	Release Stage `json:"release,omitempty"`
	// Drained names the replicas that are to own no shard.
	Drained []string `json:"drained,omitempty"`
	// Namespaces, unless nil, are those that Oarlock is to run beside Argo. Declared says that the chart has set them.
	Namespaces *split.Desire `json:"namespaces,omitempty"`
	Declared   bool          `json:"declared,omitempty"`

	// Split is empty until the replicas have made one, and Shared says that Argo has namespaces in it.
	Split  SplitRef `json:"-"`
	Shared bool     `json:"-"`
	// Waiting says why the replicas wait for Argo.
	Waiting string `json:"-"`
}

// WantsSplit reports whether the installation is split with Argo, or is to be.
func (d DesiredState) WantsSplit() bool { return d.Split != "" || d.Namespaces != nil }

// Desire returns the namespaces that Oarlock is to have in a split. If nobody has said, they stay as they were last asked for.
func (d DesiredState) Desire(state *split.State) split.Desire {
	switch {
	case d.Release != Working:
		return ""
	case d.Namespaces == nil:
		return state.Desire
	}
	return *d.Namespaces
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
	desired := DesiredState{
		Shards: shards, Release: Stage(annotations[annotationRelease]), Drained: strings.Fields(annotations[annotationDrained]),
		Split: SplitRef(annotations[annotationSplit]), Waiting: annotations[annotationWaiting],
	}
	if desired.Release == sharing {
		desired.Release, desired.Shared = Working, true
	}
	for _, key := range []string{annotationAdopted, annotationDeclared} {
		if text, set := annotations[key]; set {
			desired.Namespaces, desired.Declared = new(split.Desire(text)), key == annotationDeclared
		}
	}
	return desired, record, nil
}

// annotations returns what to store. Those that came after the first version are left out until they are first needed.
func (d DesiredState) annotations(stored map[string]string) map[string]string {
	annotations := map[string]string{
		annotationShards: strconv.Itoa(d.Shards), annotationRelease: string(d.Release), annotationDrained: strings.Join(d.Drained, " "),
	}
	if d.Release == Working && d.Shared {
		annotations[annotationRelease] = string(sharing)
	}
	// A declared list is copied too, so that taking the value out of the chart moves nothing.
	if d.Namespaces != nil {
		annotations[annotationAdopted] = string(*d.Namespaces)
	}
	for key, value := range map[string]string{annotationSplit: string(d.Split), annotationWaiting: d.Waiting} {
		if value != stored[key] {
			annotations[key] = value
		}
	}
	return annotations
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
			ResourceVersion: record.ResourceVersion, Annotations: desired.annotations(record.Annotations),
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
