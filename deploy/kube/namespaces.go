package main

import (
	"context"
	"errors"

	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/tools/cache"
	"k8s.io/client-go/util/workqueue"
	"k8s.io/klog/v2"
)

// executorRole lets a workflow's pods report their outputs.
const executorRole = "oarlock-local-executor"

// furnishNamespaces gives each namespace what a workflow needs to run in it.
func furnishNamespaces(ctx context.Context, client kubernetes.Interface, namespaces cache.SharedInformer, rootCA string) error {
	queue := workqueue.NewTypedRateLimitingQueue(workqueue.DefaultTypedControllerRateLimiter[string]())
	if err := onChange(namespaces, func(obj any) { queue.Add(obj.(*corev1.Namespace).Name) }); err != nil {
		return err
	}
	for {
		name, _ := queue.Get()
		if err := furnish(ctx, client, name, rootCA); err != nil {
			klog.ErrorS(err, "Cannot set up namespace", "namespace", name)
			queue.AddRateLimited(name)
		} else {
			queue.Forget(name)
		}
		queue.Done(name)
	}
}

func furnish(ctx context.Context, client kubernetes.Interface, namespace, rootCA string) error {
	var create metav1.CreateOptions
	err := errors.Join(
		ensured(client.CoreV1().ConfigMaps(namespace).Create(ctx, &corev1.ConfigMap{
			ObjectMeta: metav1.ObjectMeta{Name: "kube-root-ca.crt"},
			Data:       map[string]string{"ca.crt": rootCA},
		}, create)),
		ensured(client.RbacV1().Roles(namespace).Create(ctx, &rbacv1.Role{
			ObjectMeta: metav1.ObjectMeta{Name: executorRole},
			Rules: []rbacv1.PolicyRule{{
				APIGroups: []string{"argoproj.io"},
				Resources: []string{"workflowtaskresults"},
				Verbs:     []string{"create", "patch"},
			}},
		}, create)),
		ensured(client.RbacV1().RoleBindings(namespace).Create(ctx, &rbacv1.RoleBinding{
			ObjectMeta: metav1.ObjectMeta{Name: executorRole},
			RoleRef:    rbacv1.RoleRef{APIGroup: rbacv1.GroupName, Kind: "Role", Name: executorRole},
			Subjects:   []rbacv1.Subject{{Kind: rbacv1.ServiceAccountKind, Name: "default", Namespace: namespace}},
		}, create)),
	)
	if err != nil {
		return err
	}
	// Last, because admission holds a pod back until its service account exists.
	return ensured(client.CoreV1().ServiceAccounts(namespace).Create(ctx, &corev1.ServiceAccount{
		ObjectMeta: metav1.ObjectMeta{Name: "default"},
	}, create))
}

// ensured passes on the error of a create, unless the object is there or its namespace is going.
func ensured[T any](_ T, err error) error {
	if apierrors.IsAlreadyExists(err) || apierrors.IsNotFound(err) || apierrors.HasStatusCause(err, corev1.NamespaceTerminatingCause) {
		return nil
	}
	return err
}
