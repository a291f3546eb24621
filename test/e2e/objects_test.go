package e2e

import (
	"fmt"
	"testing"

	"golang.org/x/sync/errgroup"
	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/client-go/dynamic"
	"sigs.k8s.io/yaml"

	"oarlock.dev/oarlock/controller/api"
	"oarlock.dev/oarlock/test/internal/rig"
)

func putSecret(t *testing.T, ns *rig.Namespace, name string, data map[string]string) {
	t.Helper()
	_, err := cluster.Kube.CoreV1().Secrets(ns.Name).Create(t.Context(), &corev1.Secret{ObjectMeta: metav1.ObjectMeta{Name: name}, StringData: data}, metav1.CreateOptions{})
	rig.Check(t, err)
}

func putConfigMap(t *testing.T, ns *rig.Namespace, meta metav1.ObjectMeta, data map[string]string) {
	t.Helper()
	_, err := cluster.Kube.CoreV1().ConfigMaps(ns.Name).Create(t.Context(), &corev1.ConfigMap{ObjectMeta: meta, Data: data}, metav1.CreateOptions{})
	rig.Check(t, err)
}

// empower makes a service account that may do anything to some resources of its namespace.
func empower(t *testing.T, ns *rig.Namespace, account string, resources ...string) {
	t.Helper()
	_, err := cluster.Kube.CoreV1().ServiceAccounts(ns.Name).Create(t.Context(), &corev1.ServiceAccount{ObjectMeta: metav1.ObjectMeta{Name: account}}, metav1.CreateOptions{})
	rig.Check(t, err)
	rig.Grant(t, cluster.Kube, ns.Name, rbacv1.Subject{Kind: "ServiceAccount", Name: account, Namespace: ns.Name},
		rbacv1.PolicyRule{APIGroups: []string{"*"}, Resources: append(resources, "workflowtaskresults"), Verbs: []string{"*"}})
}

func object(text string, args ...any) *unstructured.Unstructured {
	o := &unstructured.Unstructured{}
	if err := yaml.Unmarshal(fmt.Appendf(nil, text, args...), o); err != nil {
		panic(err)
	}
	return o
}

// createMany makes objects as fast as the API server takes them.
func createMany(t *testing.T, resource dynamic.ResourceInterface, count int, kind, spec string) {
	var group errgroup.Group
	group.SetLimit(64)
	for i := range count {
		group.Go(func() error {
			_, err := resource.Create(t.Context(), object("{apiVersion: %s, kind: %s, metadata: {name: n%d}, spec: {%s}}", api.APIVersion, kind, i, spec), metav1.CreateOptions{})
			return err
		})
	}
	rig.Check(t, group.Wait())
}
