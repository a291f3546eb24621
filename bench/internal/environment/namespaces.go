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
	// furnishTimeout keeps a cluster that does not answer from holding the harness up.
	furnishTimeout = time.Minute
	// removeTimeout allows for the deletion of tens of thousands of objects.
	removeTimeout = 10 * time.Minute
	pollInterval  = 100 * time.Millisecond
	// maxReleases bounds the finalizers that are being removed at once.
	maxReleases = 16
)

func (s *Site) furnish(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, furnishTimeout)
	defer cancel()
	switch err := s.Client.Discovery().RESTClient().Get().AbsPath("/apis", api.APIVersion).Do(ctx).Error(); {
	case apierrors.IsNotFound(err):
		return errors.New("the cluster lacks Argo's CRDs, and the harness installs nothing outside its namespace: apply those of `oarlock manifests`")
	case err != nil:
		return fmt.Errorf("reach the cluster: %w", err)
	}
	for range s.NamespaceCount {
		if err := s.addNamespace(ctx); err != nil {
			return fmt.Errorf("make a namespace: %w", err)
		}
	}
	enabled := fmt.Sprintf("{enabled: %t}", s.Events)
	for _, settings := range []*corev1.ConfigMap{
		{ObjectMeta: metav1.ObjectMeta{Name: install.ConfigMap}, Data: map[string]string{install.ShardsKey: strconv.Itoa(s.Shards)}},
		{ObjectMeta: metav1.ObjectMeta{Name: install.ArgoConfigMap}, Data: map[string]string{
			"instanceID": strconv.Quote(s.InstanceID()), "nodeEvents": enabled, "workflowEvents": enabled,
			// Argo would serve its metrics on a fixed port of every interface.
			"metricsConfig": "{enabled: false}",
		}},
	} {
		if _, err := s.Client.CoreV1().ConfigMaps(s.Home()).Create(ctx, settings, metav1.CreateOptions{}); err != nil {
			return fmt.Errorf("store the controllers' settings: %w", err)
		}
	}
	return nil
}

// addNamespace returns once pods can be created in a new namespace.
func (s *Site) addNamespace(ctx context.Context) error {
	// An interrupt must not lose the name of a namespace that has been made.
	creating, cancel := context.WithTimeout(context.WithoutCancel(ctx), furnishTimeout)
	defer cancel()
	made, err := s.Client.CoreV1().Namespaces().Create(creating,
		&corev1.Namespace{ObjectMeta: metav1.ObjectMeta{GenerateName: namespacePrefix}}, metav1.CreateOptions{})
	if err != nil {
		return err
	}
	s.Namespaces = append(s.Namespaces, made.Name)
	if s.RealPods {
		if err := s.allowReports(ctx, made.Name); err != nil {
			return err
		}
	}
	return wait.PollUntilContextCancel(ctx, pollInterval, true, func(ctx context.Context) (bool, error) {
		_, err := s.Client.CoreV1().ServiceAccounts(made.Name).Get(ctx, "default", metav1.GetOptions{})
		if apierrors.IsNotFound(err) {
			return false, nil
		}
		return true, err
	})
}

// allowReports gives a namespace's pods the one right that an executor needs.
func (s *Site) allowReports(ctx context.Context, namespace string) error {
	meta := metav1.ObjectMeta{Name: "oarlock-bench"}
	_, err := s.Client.RbacV1().Roles(namespace).Create(ctx, &rbacv1.Role{ObjectMeta: meta, Rules: []rbacv1.PolicyRule{
		{APIGroups: []string{api.Group}, Resources: []string{"workflowtaskresults"}, Verbs: []string{"create", "patch"}},
	}}, metav1.CreateOptions{})
	if err != nil {
		return err
	}
	_, err = s.Client.RbacV1().RoleBindings(namespace).Create(ctx, &rbacv1.RoleBinding{
		ObjectMeta: meta,
		RoleRef:    rbacv1.RoleRef{Kind: "Role", Name: meta.Name},
		Subjects:   []rbacv1.Subject{{Kind: rbacv1.GroupKind, Name: "system:serviceaccounts:" + namespace}},
	}, metav1.CreateOptions{})
	return err
}

// removeNamespaces runs to its end even after an interrupt.
func (s *Site) removeNamespaces() error {
	ctx, cancel := context.WithTimeout(context.Background(), removeTimeout)
	defer cancel()
	var errs []error
	for _, name := range s.Namespaces {
		if err := s.removeNamespace(ctx, name); err != nil {
			errs = append(errs, fmt.Errorf("namespace %s is left in the cluster: %w", name, err))
		}
	}
	return errors.Join(errs...)
}

func (s *Site) removeNamespace(ctx context.Context, name string) error {
	namespaces := s.Client.CoreV1().Namespaces()
	// Once it is terminating it takes no new pod, so one sweep finds them all.
	if err := namespaces.Delete(ctx, name, metav1.DeleteOptions{}); err != nil {
		return err
	}
	if err := s.releasePods(ctx, name); err != nil {
		return err
	}
	return wait.PollUntilContextCancel(ctx, pollInterval, true, func(ctx context.Context) (bool, error) {
		_, err := namespaces.Get(ctx, name, metav1.GetOptions{})
		return apierrors.IsNotFound(err), nil
	})
}

// releasePods removes the finalizers that a stopped controller has left.
func (s *Site) releasePods(ctx context.Context, namespace string) error {
	pods := s.Client.CoreV1().Pods(namespace)
	list, err := pods.List(ctx, metav1.ListOptions{})
	if err != nil {
		return err
	}
	var releases errgroup.Group
	releases.SetLimit(maxReleases)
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
