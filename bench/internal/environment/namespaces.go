package environment

import (
	"context"
	"errors"
	"fmt"
	"strconv"
	"time"

	"golang.org/x/sync/errgroup"
	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/wait"

	"oarlock.dev/oarlock/controller/api"
	"oarlock.dev/oarlock/internal/install"
)

const (
	namespacePrefix = "oarlock-bench-"
	// setUpTimeout keeps the harness from waiting for ever on a cluster that does not answer.
	setUpTimeout = time.Minute
	// removeTimeout allows for the deletion of tens of thousands of objects.
	removeTimeout = 10 * time.Minute
	pollInterval  = 100 * time.Millisecond
	// maxRemovals is how many finalizers are removed at once.
	maxRemovals = 16
)

func (env *Environment) furnish(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, setUpTimeout)
	defer cancel()
	switch err := env.Client.Discovery().RESTClient().Get().AbsPath("/apis", api.APIVersion).Do(ctx).Error(); {
	case apierrors.IsNotFound(err):
		return errors.New("the cluster lacks Argo's CRDs, and the harness installs nothing outside its namespace: apply those of `oarlock manifests`")
	case err != nil:
		return fmt.Errorf("reach the cluster: %w", err)
	}
	for range env.NamespaceCount {
		if err := env.addNamespace(ctx); err != nil {
			return fmt.Errorf("make a namespace: %w", err)
		}
	}
	enabled := fmt.Sprintf("{enabled: %t}", env.Events)
	argo := map[string]string{
		"instanceID": strconv.Quote(env.InstanceID()), "nodeEvents": enabled, "workflowEvents": enabled,
		// Argo would serve its metrics on a fixed port of every interface.
		"metricsConfig": "{enabled: false}",
	}
	if env.Archive {
		var err error
		if argo["persistence"], err = env.startArchive(ctx); err != nil {
			return fmt.Errorf("start the archive: %w", err)
		}
	}
	for _, settings := range []*corev1.ConfigMap{
		{ObjectMeta: metav1.ObjectMeta{Name: install.ConfigMap}, Data: map[string]string{install.ShardsKey: strconv.Itoa(env.Shards)}},
		{ObjectMeta: metav1.ObjectMeta{Name: install.ArgoConfigMap}, Data: argo},
	} {
		if _, err := env.Client.CoreV1().ConfigMaps(env.Home()).Create(ctx, settings, metav1.CreateOptions{}); err != nil {
			return fmt.Errorf("store the controllers' settings: %w", err)
		}
	}
	return nil
}

// addNamespace returns once pods can be created in a new namespace.
func (env *Environment) addNamespace(ctx context.Context) error {
	// The request is not cancelled by an interrupt, because the harness must learn the name of the namespace to remove it.
	creating, cancel := context.WithTimeout(context.WithoutCancel(ctx), setUpTimeout)
	defer cancel()
	made, err := env.Client.CoreV1().Namespaces().Create(creating,
		&corev1.Namespace{ObjectMeta: metav1.ObjectMeta{GenerateName: namespacePrefix}}, metav1.CreateOptions{})
	if err != nil {
		return err
	}
	env.Namespaces = append(env.Namespaces, made.Name)
	if env.Model {
		return nil // It has no service accounts.
	}
	if env.RealPods {
		if err := env.allowReports(ctx, made.Name); err != nil {
			return err
		}
	}
	return wait.PollUntilContextCancel(ctx, pollInterval, true, func(ctx context.Context) (bool, error) {
		_, err := env.Client.CoreV1().ServiceAccounts(made.Name).Get(ctx, "default", metav1.GetOptions{})
		if apierrors.IsNotFound(err) {
			return false, nil
		}
		return true, err
	})
}

// allowReports gives a namespace's pods the one permission that an executor needs.
func (env *Environment) allowReports(ctx context.Context, namespace string) error {
	meta := metav1.ObjectMeta{Name: "oarlock-bench"}
	_, err := env.Client.RbacV1().Roles(namespace).Create(ctx, &rbacv1.Role{ObjectMeta: meta, Rules: []rbacv1.PolicyRule{
		{APIGroups: []string{api.Group}, Resources: []string{"workflowtaskresults"}, Verbs: []string{"create", "patch"}},
	}}, metav1.CreateOptions{})
	if err != nil {
		return err
	}
	_, err = env.Client.RbacV1().RoleBindings(namespace).Create(ctx, &rbacv1.RoleBinding{
		ObjectMeta: meta,
		RoleRef:    rbacv1.RoleRef{Kind: "Role", Name: meta.Name},
		Subjects:   []rbacv1.Subject{{Kind: rbacv1.GroupKind, Name: "system:serviceaccounts:" + namespace}},
	}, metav1.CreateOptions{})
	return err
}

// removeNamespaces runs to its end even after an interrupt.
func (env *Environment) removeNamespaces() error {
	ctx, cancel := context.WithTimeout(context.Background(), removeTimeout)
	defer cancel()
	var errs []error
	for _, name := range env.Namespaces {
		if err := env.removeNamespace(ctx, name); err != nil {
			errs = append(errs, fmt.Errorf("namespace %s is left in the cluster: %w", name, err))
		}
	}
	return errors.Join(errs...)
}

func (env *Environment) removeNamespace(ctx context.Context, name string) error {
	namespaces := env.Client.CoreV1().Namespaces()
	// A terminating namespace admits no new pod, so one list finds them all.
	if err := namespaces.Delete(ctx, name, metav1.DeleteOptions{}); err != nil {
		return err
	}
	if err := env.removeFinalizers(ctx, name); err != nil {
		return err
	}
	return wait.PollUntilContextCancel(ctx, pollInterval, true, func(ctx context.Context) (bool, error) {
		_, err := namespaces.Get(ctx, name, metav1.GetOptions{})
		return apierrors.IsNotFound(err), nil
	})
}

// removeFinalizers removes the finalizers that a stopped controller has left on pods.
func (env *Environment) removeFinalizers(ctx context.Context, namespace string) error {
	pods := env.Client.CoreV1().Pods(namespace)
	list, err := pods.List(ctx, metav1.ListOptions{})
	if err != nil {
		return err
	}
	var releases errgroup.Group
	releases.SetLimit(maxRemovals)
	for _, p := range list.Items {
		if len(p.Finalizers) == 0 {
			continue
		}
		releases.Go(func() error {
			_, err := pods.Patch(ctx, p.Name, types.MergePatchType, []byte(`{"metadata":{"finalizers":null}}`), metav1.PatchOptions{})
			if apierrors.IsNotFound(err) {
				return nil
			}
			return err
		})
	}
	return releases.Wait()
}
