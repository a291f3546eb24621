package preview

import (
	"cmp"
	"context"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/client-go/rest"

	"oarlock.dev/oarlock/controller/manifest"
	"oarlock.dev/oarlock/internal/argocontroller"
	"oarlock.dev/oarlock/internal/checkup"
)

// Options say whose objects to look at.
type Options struct {
	// Namespace is empty for all.
	Namespace string
	// ArgoNamespace and ConfigMap name Argo's ConfigMap. Only the workflows of its instanceID count.
	// If ConfigMap is empty, it is the one that Argo's controller in that namespace names.
	ArgoNamespace, ConfigMap string
	// ArgoVersion and StrictFields are the controller's --argo-version and --strict-fields.
	ArgoVersion  string
	StrictFields bool
}

// Cluster checks Argo's settings, the stored templates and CronWorkflows, the unfinished workflows, and whether their
// namespaces admit Oarlock's pods. It returns the problems, and how many objects it looked at. A problem's File is
// KIND/NAMESPACE/NAME.
func Cluster(ctx context.Context, cluster *rest.Config, o Options) (manifest.Problems, int, error) {
	r, err := newReview(cluster, o)
	if err != nil {
		return nil, 0, err
	}
	if err = r.readSettings(ctx); err == nil {
		if only := cmp.Or(o.Namespace, r.cfg.Namespace); only != "" {
			r.scope, r.namespaces[only] = []string{only}, true
		}
		err = r.checkObjects(ctx)
	}
	if err == nil {
		r.inEachNamespace(func(namespace string) checkup.Findings {
			return judgeDryRun(namespace, try(ctx, r.kube.DryRunPod, samplePod(namespace)))
		})
	}
	return r.asProblems(), r.objects, err
}

func (r *review) readSettings(ctx context.Context) error {
	if r.ConfigMap == "" {
		r.ConfigMap = argocontroller.FindConfigMap(ctx, r.kube.Core(), r.ArgoNamespace)
	}
	configMap, err := r.kube.GetConfigMap(ctx, r.ArgoNamespace, r.ConfigMap)
	if apierrors.IsNotFound(err) || apierrors.IsForbidden(err) {
		r.add(checkup.Warning, r.settingsSubject(), "Argo's settings were not checked: "+err.Error(), "see --argo-namespace and --configmap")
		return nil
	} else if err != nil {
		return err
	}
	r.objects++
	r.checkSettings(configMap.Data)
	return nil
}
