package replica

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	coordinationv1 "k8s.io/api/coordination/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/utils/ptr"

	"oarlock.dev/oarlock/internal/install"
	"oarlock.dev/oarlock/internal/kubeclient"
)

// vacateTimeout is short, since the next owner is waiting and a vacated Lease only informs people.
const vacateTimeout = 300 * time.Millisecond

// Epochs numbers the terms of each shard, in its coordination Lease. They are
// kept in Kubernetes so that a rebuilt etcd cannot send them backwards.
type Epochs struct {
	Leases  kubeclient.Leases
	Replica string
	// Scope is recorded in the Lease with each term.
	Scope install.Scope
	// ModeUnchanged reads the installation's desired state, and reports whether it still asks the same of this replica.
	// A term must not outlast that: after a reshard its workflows may be another shard's, and after a hand-back Argo's.
	ModeUnchanged func(context.Context) (bool, error)

	timeout leaseTimeout
}

var errNewMode = errors.New("the installation has a new desired state")

// Take begins a term, by compare-and-swap. After an error, an epoch may have been used up.
func (e *Epochs) Take(ctx context.Context, shard int) (TermID, error) {
	ctx, done := e.timeout.bound(ctx)
	defer done()
	lease, err := getOrNew(ctx, e.Leases, install.LeaseName(shard))
	if err != nil {
		return TermID{}, err
	}
	abandoned := install.OwnerOf(shard, lease).Replica != ""
	e.Scope.Record(lease)
	lease, err = acquire(ctx, e.Leases, lease, e.Replica)
	if err != nil {
		return TermID{}, err
	}
	term := termOf(shard, lease)
	term.Abandoned = abandoned
	// The desired state is read after the epoch is taken. If a reshard has changed it meanwhile, the term never begins.
	if unchanged, err := e.ModeUnchanged(ctx); !unchanged {
		return TermID{}, errors.Join(cmp.Or(err, errNewMode), e.Vacate(context.WithoutCancel(ctx), term))
	}
	return term, nil
}

// Current reports whether no later term has begun, and the replica's mode is unchanged.
func (e *Epochs) Current(ctx context.Context, term TermID) (bool, error) {
	ctx, done := e.timeout.bound(ctx)
	defer done()
	lease, err := getOrNew(ctx, e.Leases, install.LeaseName(term.Shard))
	if err != nil || lease.UID != term.LeaseUID || termOf(term.Shard, lease).Epoch != term.Epoch {
		return false, err
	}
	return e.ModeUnchanged(ctx)
}

// Vacate marks the shard as unowned. It fails, changing nothing, if a later term has begun.
func (e *Epochs) Vacate(ctx context.Context, term TermID) error {
	ctx, cancel := context.WithTimeout(ctx, vacateTimeout)
	defer cancel()
	patch := fmt.Appendf(nil, `[
		{"op": "test", "path": "/metadata/uid", "value": %q},
		{"op": "test", "path": "/spec/leaseTransitions", "value": %d},
		{"op": "remove", "path": "/spec/holderIdentity"}]`, term.LeaseUID, term.Epoch)
	_, err := e.Leases.Patch(ctx, install.LeaseName(term.Shard), types.JSONPatchType, patch, metav1.PatchOptions{})
	return err
}

func termOf(shard int, lease *coordinationv1.Lease) TermID {
	return TermID{Shard: shard, Epoch: install.OwnerOf(shard, lease).Epoch, LeaseUID: lease.UID}
}

// getOrNew returns the Lease, or one that is yet to be created.
func getOrNew(ctx context.Context, leases kubeclient.Leases, name string) (*coordinationv1.Lease, error) {
	lease, err := leases.Get(ctx, name, metav1.GetOptions{})
	if apierrors.IsNotFound(err) {
		return &coordinationv1.Lease{ObjectMeta: metav1.ObjectMeta{Name: name}}, nil
	}
	return lease, err
}

// acquire counts one more transition, to holder, unless the Lease has changed since it was read.
func acquire(ctx context.Context, leases kubeclient.Leases, lease *coordinationv1.Lease, holder string) (*coordinationv1.Lease, error) {
	transitions := ptr.Deref(lease.Spec.LeaseTransitions, 0) + 1
	lease.Spec.HolderIdentity, lease.Spec.LeaseTransitions, lease.Spec.AcquireTime = &holder, &transitions, new(metav1.NowMicro())
	if lease.ResourceVersion == "" {
		return leases.Create(ctx, lease, metav1.CreateOptions{})
	}
	return leases.Update(ctx, lease, metav1.UpdateOptions{})
}
