package contract

import (
	"context"
	"testing"

	coordinationv1 "k8s.io/api/coordination/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	typedcoordination "k8s.io/client-go/kubernetes/typed/coordination/v1"
	"k8s.io/client-go/rest"
	"k8s.io/utils/ptr"
)

type lease = *coordinationv1.Lease

func leases(config *rest.Config) resource[lease] {
	c := typedcoordination.NewForConfigOrDie(config).Leases(namespace)
	return resource[lease]{
		create: c.Create, delete: c.Delete, watch: c.Watch,
		get:    func(ctx context.Context, name string) (lease, error) { return c.Get(ctx, name, metav1.GetOptions{}) },
		update: func(ctx context.Context, l lease) error { return errorOf(c.Update(ctx, l, metav1.UpdateOptions{})) },
		patch: func(ctx context.Context, name string, kind types.PatchType, patch string) error {
			return errorOf(c.Patch(ctx, name, kind, []byte(patch), metav1.PatchOptions{}))
		},
		list: func(ctx context.Context, options metav1.ListOptions) (listing, error) { return c.List(ctx, options) },
		fresh: func(meta metav1.ObjectMeta) lease {
			return &coordinationv1.Lease{ObjectMeta: meta, Spec: coordinationv1.LeaseSpec{HolderIdentity: new("a")}}
		},
		describe: func(o metav1.Object) []string { return []string{ptr.Deref(o.(lease).Spec.HolderIdentity, "vacant")} },
	}
}

var leaseOperations = map[string]operation[lease]{
	"take for b": func(s *subject[lease]) error {
		l := s.known.DeepCopy()
		l.Spec.HolderIdentity = new("b")
		return s.update(s.ctx, l)
	},
	"vacate if a's": func(s *subject[lease]) error {
		return s.patch(s.ctx, s.name, types.JSONPatchType,
			`[{"op": "test", "path": "/spec/holderIdentity", "value": "a"}, {"op": "remove", "path": "/spec/holderIdentity"}]`)
	},
}

func TestLeases(t *testing.T) {
	checkResource(t, leases, leaseOperations, map[string]string{
		"one of two takes it": `
			create: ok, g0 a
			take for b: ok, g0 b
			take for b: Conflict, same
			vacate if a's: Invalid, same
			watch: ADDED g0 a, MODIFIED g0 b`,
		"a late write does not bring it back": `
			create: ok, g0 a
			vacate if a's: ok, g0 vacant
			delete: ok, gone
			take for b: Conflict, gone
			watch: ADDED g0 a, MODIFIED g0 vacant, DELETED g0 vacant`,
	})
}
