package preview

import (
	"cmp"
	"context"
	"maps"
	"slices"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/rest"

	"oarlock.dev/oarlock/controller/api"
	"oarlock.dev/oarlock/controller/internal/migrate/lockuse"
	"oarlock.dev/oarlock/controller/internal/store"
	"oarlock.dev/oarlock/internal/checkup"
	"oarlock.dev/oarlock/internal/install"
)

// Move checks what [Cluster] does, but with the pods that Oarlock really builds, and then the locks and limits that
// a split would divide. It is for `oarlock doctor`, and its types are not for use outside this module.
func Move(ctx context.Context, cluster *rest.Config, m checkup.Move) (checkup.Outcome, error) {
	r, err := newReview(cluster, Options{
		ArgoNamespace: m.ArgoNamespace, ConfigMap: m.ConfigMap, ArgoVersion: m.ArgoVersion, StrictFields: m.StrictFields,
	})
	if err != nil {
		return checkup.Outcome{}, err
	}
	r.crdsOptional, r.cfg.HelperImage, r.cfg.ImageVolumes = true, m.HelperImage, m.ImageVolumes
	r.checkSettings(m.Settings)
	managed := cmp.Or(r.cfg.Namespace, m.ManagedNamespace)
	if r.scope = []string{managed}; len(m.Namespaces) > 0 {
		r.scope = r.movable(ctx, m.Namespaces, managed)
	}
	var findings checkup.Findings
	if err := r.checkMovingObjects(ctx, len(m.Namespaces) == 0, managed); apierrors.IsForbidden(err) {
		findings.Unchecked("Workflows", "the workflows and templates", err)
	} else if err != nil {
		return checkup.Outcome{}, err
	}
	r.inEachNamespace(func(namespace string) checkup.Findings {
		return r.checkStepPods(ctx, namespace, cmp.Or(m.ExecutorImage, m.HelperImage))
	})
	// A controller that has only one namespace cannot be split.
	if managed == "" {
		uses, err := lockuse.Survey(ctx, r.kube, "", r.cfg.InstanceID, r.cfg.WorkflowDefaults)
		if err != nil {
			findings.Unchecked("Locks", "the locks that namespaces share", err)
		}
		// With no split to be read, every namespace is Argo's.
		state, _, _ := install.SplitOf(m.ArgoNamespace, r.cfg.InstanceID).Read(ctx, r.kube.Core())
		findings = append(findings, judgeLocks(uses, m.Namespaces, state.ForArgo())...)
		if m.FromArgo {
			findings = append(findings, judgeSplit(r.settingsSubject(), r.cfg)...)
		}
	}
	return checkup.Outcome{
		Findings: append(r.asFindings(), findings...), Objects: r.objects,
		Namespaces: slices.Sorted(maps.Keys(r.namespaces)), Executors: r.executors(),
	}, nil
}

// movable returns those of the named namespaces that can move, and says why the others cannot.
func (r *review) movable(ctx context.Context, named []string, managed string) (namespaces []string) {
	for _, namespace := range named {
		// Any other error leaves the question to the requests that follow.
		switch _, err := r.kube.Core().Namespaces().Get(ctx, namespace, metav1.GetOptions{}); {
		case apierrors.IsNotFound(err):
			r.add(checkup.Error, namespaceSubject(namespace), "there is no such namespace", "check the name")
		case managed != "" && namespace != managed:
			r.add(checkup.Error, namespaceSubject(namespace), "this controller runs only the namespace "+managed,
				"choose another controller with --argo-namespace or --argo-name")
		default:
			namespaces, r.namespaces[namespace] = append(namespaces, namespace), true
		}
	}
	return namespaces
}

// checkMovingObjects is checkObjects, and for a move of everything it also finds the namespaces that are idle just now.
func (r *review) checkMovingObjects(ctx context.Context, everything bool, managed string) error {
	err := r.checkObjects(ctx)
	if err == nil && everything {
		err = r.each(ctx, store.Workflows, store.OfInstance(r.cfg.InstanceID)+","+api.LabelCompleted+"=true", store.MetadataOnly, func(*store.Object) {})
	}
	if everything && len(r.namespaces) == 0 {
		// Policies of the whole cluster show in any namespace.
		r.namespaces[cmp.Or(managed, metav1.NamespaceDefault)] = true
	}
	return err
}

func (r *review) executors() map[string][]string {
	executors := map[string][]string{}
	for namespace := range r.namespaces {
		executors[namespace] = []string{r.defaultExecutor()}
		if h := r.habits[namespace]; h != nil && len(h.executors) > 0 {
			executors[namespace] = slices.Sorted(maps.Keys(h.executors))
		}
	}
	return executors
}
