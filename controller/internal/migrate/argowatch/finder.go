package argowatch

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"oarlock.dev/oarlock/controller/api"
	"oarlock.dev/oarlock/controller/internal/config"
	"oarlock.dev/oarlock/controller/internal/store"
	"oarlock.dev/oarlock/internal/argocontroller"
	"oarlock.dev/oarlock/internal/kubeclient"
	"oarlock.dev/oarlock/internal/split"
)

// A Finder finds the rivals of one installation. It is not safe for concurrent use.
type Finder struct {
	Kube *store.Kube
	// ArgoNamespace and ConfigMap name the installation's settings. ManagedNamespace is empty for all.
	ArgoNamespace, ConfigMap, ManagedNamespace, InstanceID string

	// others has the last that was read of other controllers' ConfigMaps, by NAMESPACE/NAME.
	others map[string]*config.Config
}

// Near lists the rivals in Argo's namespace.
func (f *Finder) Near(ctx context.Context) (Rivals, error) {
	workloads, err := argocontroller.Find(ctx, f.Kube.Core(), f.ArgoNamespace)
	if err != nil {
		return nil, err
	}
	pods, err := argocontroller.FindPods(ctx, f.Kube.Core(), f.ArgoNamespace)
	return f.rivals(ctx, append(workloads, pods...)), err
}

// Elsewhere refuses the namespaces that an Argo outside Argo's namespace is running.
// An installation that may not look there finds none.
func (f *Finder) Elsewhere(ctx context.Context) (refusals []split.Wait, _ error) {
	found, err := argocontroller.Find(ctx, f.Kube.Core(), "")
	if err != nil && !apierrors.IsForbidden(err) {
		return nil, err
	}
	for _, c := range f.rivals(ctx, found) {
		if c.Replicas > 0 && c.Namespace != f.ArgoNamespace {
			refusals = append(refusals, split.Wait{Namespace: c.ManagedNamespace(), Refused: true, Cause: fmt.Sprintf(
				"Argo's controller is running in another namespace than %s (%s): install Oarlock with the values of "+
					"`oarlock doctor --values`, or pass --skip-argo-check if that is no Argo", f.ArgoNamespace, c)})
		}
	}
	return refusals, nil
}

// Unseen says why an Argo may be running although there are no rivals, or "". Even one that is scaled to 0 shows where
// Argo is, and that it is stopped.
func (f *Finder) Unseen(ctx context.Context, rivals Rivals) (string, error) {
	if len(rivals) > 0 {
		return "", nil
	}
	argos := api.LabelPhase + ",!" + api.LabelShard + "," + store.OfInstance(f.InstanceID)
	list, err := f.Kube.ListMetadata(ctx, store.Workflows, f.ManagedNamespace, metav1.ListOptions{LabelSelector: argos, Limit: 1})
	if err != nil || len(list.Items) == 0 {
		return "", err
	}
	return "Argo has run workflows here, and its controller is not to be found in namespace " + f.ArgoNamespace +
		", so nothing shows that it is stopped: if it is, pass --skip-argo-check", nil
}

// rivals leaves out the controllers of another instanceID, or of another namespace alone.
func (f *Finder) rivals(ctx context.Context, found []argocontroller.Controller) Rivals {
	return slices.DeleteFunc(found, func(c argocontroller.Controller) bool {
		managed, instanceID := c.ManagedNamespace(), f.InstanceID
		if c.Namespace != f.ArgoNamespace || c.ConfigMap() != f.ConfigMap {
			if theirs := f.settingsOf(ctx, c); theirs != nil {
				managed, instanceID = cmp.Or(managed, theirs.Namespace), theirs.InstanceID
			}
		}
		return instanceID != f.InstanceID || managed != "" && f.ManagedNamespace != "" && managed != f.ManagedNamespace
	})
}

// settingsOf returns nil if a controller's ConfigMap has never been read. Such a controller may serve any instanceID.
func (f *Finder) settingsOf(ctx context.Context, c argocontroller.Controller) *config.Config {
	if f.others == nil {
		f.others = map[string]*config.Config{}
	}
	key := c.Namespace + "/" + c.ConfigMap()
	if cfg, err := Settings(ctx, f.Kube.Core(), c.Namespace, c.ConfigMap()); err == nil {
		f.others[key] = cfg
	}
	return f.others[key]
}

// ErrBadSettings says that a ConfigMap has settings that no replica would start with.
var ErrBadSettings = errors.New("bad settings")

// Settings reads one of Argo's ConfigMaps. One that is missing has the defaults.
func Settings(ctx context.Context, client *kubeclient.Client, namespace, name string) (*config.Config, error) {
	var data map[string]string
	if configMap, err := client.ConfigMaps(namespace).Get(ctx, name, metav1.GetOptions{}); err == nil {
		data = configMap.Data
	} else if !apierrors.IsNotFound(err) {
		return nil, err
	}
	cfg, _, err := config.Parse(data, config.Settings{})
	if err != nil {
		return nil, fmt.Errorf("ConfigMap %s/%s has %w: %w", namespace, name, ErrBadSettings, err)
	}
	return cfg, nil
}
