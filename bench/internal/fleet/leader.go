package fleet

import (
	"context"
	"errors"
	"fmt"
	"os"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"

	"oarlock.dev/oarlock/deploy/local"
	"oarlock.dev/oarlock/internal/install"
)

func (f *Fleet) leads(ctx context.Context, member *local.Replica) (bool, error) {
	if f.options.Engine == Oarlock {
		s, err := member.Status(ctx)
		return s.Leader, err
	}
	name := install.ArgoLeaseName(f.env.InstanceID())
	lease, err := f.env.Client.CoordinationV1().Leases(f.env.Home()).Get(ctx, name, metav1.GetOptions{})
	return err == nil && ptr.Deref(lease.Spec.HolderIdentity, "") == member.Name(), err
}

// chooseVictim returns the leader, and records that its exit is expected.
func (f *Fleet) chooseVictim(ctx context.Context) (*local.Replica, error) {
	for _, member := range f.members {
		leads, err := f.leads(ctx, member)
		if err != nil {
			return nil, fmt.Errorf("find the leader: %w", err)
		}
		if leads {
			f.Usage() // Its last reading, if it is to be killed.
			f.victim.Store(member)
			return member, nil
		}
	}
	return nil, errors.New("no controller leads")
}

// Failed reports whether a member has been made to fail.
func (f *Fleet) Failed(member *local.Replica) bool { return member == f.victim.Load() }

// KillLeader ends the leader without warning.
func (f *Fleet) KillLeader(ctx context.Context) error {
	victim, err := f.chooseVictim(ctx)
	if err != nil {
		return err
	}
	return victim.Signal(os.Kill)
}

// FreezeLeader pauses the leader's process, and returns a function that resumes it.
func (f *Fleet) FreezeLeader(ctx context.Context) (thaw func() error, err error) {
	victim, err := f.chooseVictim(ctx)
	if err != nil {
		return nil, err
	}
	return func() error { return victim.Signal(thawSignal) }, victim.Signal(freezeSignal)
}
