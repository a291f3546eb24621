package argowatch

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"oarlock.dev/oarlock/controller/internal/config"
	"oarlock.dev/oarlock/internal/argocontroller"
	"oarlock.dev/oarlock/internal/kubeclient"
	"oarlock.dev/oarlock/internal/split"
)

// A Finder finds the rivals of one installation. It is not safe for concurrent use.
type Finder struct {
	Client *kubeclient.Client
	// ArgoNamespace and ConfigMap name the installation's settings. ManagedNamespace is empty for all.
	ArgoNamespace, ConfigMap, ManagedNamespace, InstanceID string

	// others has the last that was read of other controllers' ConfigMaps, by NAMESPACE/NAME.
	others map[string]*config.Config
}

// Near lists the rivals in Argo's namespace.
func (f *Finder) Near(ctx context.Context) (Rivals, error) {
	workloads, err := argocontroller.Find(ctx, f.Client, f.ArgoNamespace)
	if err != nil {
		return nil, err
	}
	pods, err := argocontroller.FindPods(ctx, f.Client, f.ArgoNamespace)
	return f.rivals(ctx, append(workloads, pods...)), err
}

// Elsewhere refuses the namespaces that an Argo outside Argo's namespace is running.
// An installation that may not look there finds none.
func (f *Finder) Elsewhere(ctx context.Context) (refusals []split.Wait, _ error) {
	found, err := argocontroller.Find(ctx, f.Client, "")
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
	if cfg, err := Settings(ctx, f.Client, c.Namespace, c.ConfigMap()); err == nil {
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
