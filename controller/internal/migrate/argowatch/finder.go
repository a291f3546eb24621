package argowatch

import (
	"cmp"
	"context"
	"slices"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"oarlock.dev/oarlock/controller/internal/config"
	"oarlock.dev/oarlock/internal/argocontroller"
	"oarlock.dev/oarlock/internal/kubeclient"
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

// Elsewhere says which Argo outside Argo's namespace is running the installation's workflows, or "" if none is.
// An installation that may not look there finds none.
func (f *Finder) Elsewhere(ctx context.Context) (string, error) {
	found, err := argocontroller.Find(ctx, f.Client, "")
	if err != nil && !apierrors.IsForbidden(err) {
		return "", err
	}
	c, runs := f.rivals(ctx, found).first(func(c argocontroller.Controller) bool { return c.Namespace != f.ArgoNamespace })
	if !runs {
		return "", nil
	}
	return "Argo's controller is running in another namespace than " + f.ArgoNamespace + " (" + c.String() + "): " +
		"install Oarlock with the values of `oarlock doctor --values`", nil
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
	if configMap, err := f.Client.ConfigMaps(c.Namespace).Get(ctx, c.ConfigMap(), metav1.GetOptions{}); err == nil {
		if cfg, _, err := config.Parse(configMap.Data, config.Settings{}); err == nil {
			f.others[key] = cfg
		}
	}
	return f.others[key]
}
