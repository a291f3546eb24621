package replica

import (
	"context"
	"errors"
	"fmt"
	"sync/atomic"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/utils/ptr"

	"oarlock.dev/oarlock/controller/internal/migrate/argowatch"
	"oarlock.dev/oarlock/internal/kubeclient"
)

const (
	// argoLeaseSeconds is how long Argo must see the Lease unchanged before it may take it.
	argoLeaseSeconds = 15
	// argoHoldFor is how long a renewal lets this replica work. It is well short of argoLeaseSeconds.
	argoHoldFor    = 10 * time.Second
	argoRenewEvery = 3 * time.Second
)

// ArgoLease holds Argo's leader Lease, so that no Argo controller works beside Oarlock.
//
// All replicas renew it under one identity, and none gives it up. Each counts
// only its own renewals, so one that is cut off from the API server also gives
// its shards up.
type ArgoLease struct {
	Leases         kubeclient.Leases
	Name, Identity string
	// BeforeTaking, if set, must succeed before the Lease is taken from another holder.
	BeforeTaking func(context.Context) error
	// Check, if set, must succeed at each try. It knows of the controllers that heed no Lease. Changed says when to try at once.
	Check   func(context.Context, argowatch.Hold) error
	Changed <-chan struct{}
	// OnCongestion, if set, is called after each renewal.
	OnCongestion func(Congestion)
	congestion   Congestion
	// outwaited says that Argo may have worked since the last renewal.
	outwaited bool

	// Clocks may differ, so another holder's Lease runs out by our clock, counted from when we first saw its latest write.
	seenVersion string
	seenAt      time.Time
	timeout     leaseTimeout

	// renewedAt is when the last try that succeeded began. It is nil before the first, and once another holder has been seen.
	renewedAt atomic.Pointer[time.Time]
}

// Held reports whether Argo cannot yet have taken the Lease.
func (a *ArgoLease) Held() bool { return a.timeLeft() > 0 }

func (a *ArgoLease) timeLeft() time.Duration {
	if at := a.renewedAt.Load(); at != nil {
		return argoHoldFor - time.Since(*at)
	}
	return 0
}

// Keep takes and renews the Lease until ctx ends. After each try it calls onTry with nil, or with why the Lease is not held.
func (a *ArgoLease) Keep(ctx context.Context, onTry func(error)) {
	var retry attempt
	for ctx.Err() == nil {
		start := time.Now()
		err := a.try(ctx, start)
		retry.finish(time.Now(), err)
		// Each replica keeps its own phase. The API server would have to retry patches that came together, one after another.
		wait := argoRenewEvery - time.Since(start)
		if err == nil {
			a.renewedAt.Store(&start)
		} else {
			wait = retryBackoff.Delay(retry.failures)
		}
		if a.Held() {
			err, wait = nil, min(wait, a.timeLeft())
		} else if err == nil {
			err, wait = fmt.Errorf("the renewal of Lease %s came too late", a.Name), 0
		}
		onTry(err)
		select {
		case <-ctx.Done():
		case <-a.Changed:
		case <-time.After(wait):
		}
	}
}

// check ends the hold at once if Argo may be working.
func (a *ArgoLease) check(ctx context.Context, hold argowatch.Hold) error {
	if a.Check == nil {
		return nil
	}
	err := a.Check(ctx, hold)
	if _, ok := errors.AsType[argowatch.WaitError](err); ok {
		a.outwaited = true
		a.renewedAt.Store(nil)
	}
	return err
}

// try renews the Lease if Oarlock holds it, and takes it if nobody does or its holder has stopped renewing it.
func (a *ArgoLease) try(ctx context.Context, now time.Time) error {
	ctx, done := a.timeout.bound(ctx)
	defer done()
	if left := a.timeLeft(); left > 0 {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeout(ctx, left)
		defer cancel()
		if err := a.check(ctx, argowatch.Renewing); err != nil {
			return err
		}
		// The Lease is read only to learn why a renewal failed.
		if a.renew(ctx, now) == nil {
			return nil
		}
	}
	lease, err := getOrNew(ctx, a.Leases, a.Name)
	if err != nil {
		return err
	}
	holder := ptr.Deref(lease.Spec.HolderIdentity, "")
	hold := argowatch.HoldOf(lease, a.Identity, now)
	if hold.Ours() {
		// An Argo without leader election leaves no trace in the Lease.
		if a.Check != nil && (a.outwaited || hold == argowatch.Resuming) {
			err = a.prepare(ctx, argowatch.Resuming)
		} else {
			err = a.check(ctx, argowatch.Renewing)
		}
		if err != nil {
			return err
		}
		return a.renew(ctx, now)
	}
	if lease.ResourceVersion != a.seenVersion {
		a.seenVersion, a.seenAt = lease.ResourceVersion, time.Now()
	}
	lasts := time.Duration(ptr.Deref(lease.Spec.LeaseDurationSeconds, argoLeaseSeconds)) * time.Second
	if holder != "" && now.Before(a.seenAt.Add(lasts)) {
		a.renewedAt.Store(nil)
		return argowatch.WaitError(fmt.Sprintf(
			"controller %q holds Lease %s: move namespaces with `oarlock adopt`, or stop it and Oarlock takes over", holder, a.Name))
	}
	if lease.ResourceVersion != "" || a.outwaited {
		err = a.prepare(ctx, hold)
	} else {
		err = a.check(ctx, hold)
	}
	if err != nil {
		return err
	}
	lease.Spec.LeaseDurationSeconds, lease.Spec.RenewTime = new(int32(argoLeaseSeconds)), new(metav1.NewMicroTime(now))
	_, err = acquire(ctx, a.Leases, lease, a.Identity)
	return err
}

// prepare is check for a replica that follows Argo.
func (a *ArgoLease) prepare(ctx context.Context, hold argowatch.Hold) error {
	err := a.check(ctx, hold)
	if err == nil && a.BeforeTaking != nil {
		err = a.BeforeTaking(ctx)
	}
	a.outwaited = a.outwaited && err != nil
	return err
}

// renew is conditional on the holder, not the version, so that replicas do not conflict with each other.
func (a *ArgoLease) renew(ctx context.Context, now time.Time) error {
	patch := fmt.Appendf(nil, `[
		{"op": "test", "path": "/spec/holderIdentity", "value": %q},
		{"op": "add", "path": "/spec/renewTime", "value": %q}]`, a.Identity, now.UTC().Format(metav1.RFC3339Micro))
	sent := time.Now()
	_, err := a.Leases.Patch(ctx, a.Name, types.JSONPatchType, patch, metav1.PatchOptions{})
	if a.congestion = a.congestion.After(time.Since(sent), err != nil); a.OnCongestion != nil {
		a.OnCongestion(a.congestion)
	}
	return err
}
