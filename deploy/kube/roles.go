package main

import (
	"golang.org/x/sync/errgroup"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apiserver/pkg/server"
	"k8s.io/client-go/kubernetes"
	"k8s.io/kubernetes/plugin/pkg/auth/authorizer/rbac/bootstrappolicy"
)

// createDefaultRoles stands in for the API server's own hook, which sleeps for a second and then makes its roles one
// by one, most of them for controllers that do not run here.
func createDefaultRoles(ctx server.PostStartHookContext) error {
	client, err := kubernetes.NewForConfig(ctx.LoopbackClientConfig)
	if err != nil {
		return err
	}
	var group errgroup.Group
	group.SetLimit(workers)
	for _, role := range bootstrappolicy.ClusterRoles() {
		group.Go(func() error {
			return ensured(client.RbacV1().ClusterRoles().Create(ctx, &role, metav1.CreateOptions{}))
		})
	}
	for _, binding := range bootstrappolicy.ClusterRoleBindings() {
		group.Go(func() error {
			return ensured(client.RbacV1().ClusterRoleBindings().Create(ctx, &binding, metav1.CreateOptions{}))
		})
	}
	return group.Wait()
}
