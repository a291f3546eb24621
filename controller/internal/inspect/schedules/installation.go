package schedules

import (
	"context"
	"fmt"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"oarlock.dev/oarlock/controller/api"
	"oarlock.dev/oarlock/controller/internal/store"
	"oarlock.dev/oarlock/internal/install"
	"oarlock.dev/oarlock/internal/split"
	"oarlock.dev/oarlock/shard"
)

// installation is what says who runs a CronWorkflow. Whatever the caller may not read is zero.
type installation struct {
	namespace string
	desired   install.DesiredState
	owners    []install.Owner
	scope     install.Scope
	// sides is nil unless namespaces are split with Argo.
	sides split.Sides
}

// readInstallation ignores errors, because a CronWorkflow's user often has no permissions in Oarlock's namespace.
func readInstallation(ctx context.Context, kube *store.Kube, namespace string) installation {
	i, client := installation{namespace: namespace}, kube.Core()
	i.desired, _ = install.ReadDesiredState(ctx, client, namespace)
	i.owners, _ = install.Owners(ctx, client, namespace)
	i.scope, _ = install.LastScope(ctx, client, namespace)
	if i.desired.Split != "" {
		if state, _, err := i.desired.Split.Read(ctx, client); err == nil {
			i.sides = state.Sides
		}
	}
	return i
}

// notOurs returns why the installation leaves a CronWorkflow to another controller, or nil. There may be no other.
func (i installation) notOurs(meta *metav1.ObjectMeta) *Cause {
	switch out := i.scope.Excludes(i.namespace, meta.Namespace, meta.Labels[api.LabelInstanceID]); {
	case out != nil && out.ByNamespace:
		return &Cause{Reason: unmanaged, Message: out.Cause, Until: out.Until}
	case out != nil:
		return &Cause{Reason: otherInstance, Message: out.Cause, Until: out.Until}
	case i.desired.Release == install.Released || i.sides.Of(meta.Namespace).Phase == split.Argo:
		return &Cause{Reason: underArgo, Message: "its namespace is Argo's, so only Argo's controller starts its workflows"}
	}
	return nil
}

// owner returns the owner of a CronWorkflow's shard, or nil if that is not known.
func (i installation) owner(meta *metav1.ObjectMeta) *install.Owner {
	if len(i.owners) == 0 {
		return nil
	}
	return &i.owners[shard.Of(string(meta.UID), len(i.owners))]
}

// idle returns why no replica works on a CronWorkflow that is the installation's, or nil.
func (i installation) idle(meta *metav1.ObjectMeta) *Cause {
	const moveEnds = "the move is done; see `oarlock shards`"
	switch phase, owner := i.sides.Of(meta.Namespace).Phase, i.owner(meta); {
	case i.desired.Release == install.Finishing || i.desired.Release == install.Stopped:
		return &Cause{Reason: moving, Message: "`oarlock release` is handing everything back to Argo", Until: moveEnds}
	case phase == split.Adopting || phase == split.Returning:
		return &Cause{Reason: moving, Message: "its namespace is being moved between Argo and Oarlock", Until: moveEnds}
	case i.desired.Waiting != "":
		return &Cause{Reason: moving, Message: "Oarlock does not run it, since " + i.desired.Waiting, Until: moveEnds}
	case owner != nil && owner.Replica == "":
		return &Cause{
			Reason: noOwner, Message: fmt.Sprintf("its shard, %d, has no owner", owner.Shard), Broken: true,
			Until: "a replica takes the shard; see `oarlock shards`",
		}
	}
	return nil
}
