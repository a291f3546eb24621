package fleet

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"os"
	"strings"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/utils/ptr"

	"oarlock.dev/oarlock/deploy/local"
)

const (
	levelTimeout = time.Minute
	pollInterval = 50 * time.Millisecond
)

type status struct {
	Leader  bool
	Working []int
}

func statusOf(ctx context.Context, replica *local.Replica) (s status, err error) {
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, "http://"+replica.HTTPAddress()+"/status", nil)
	if err != nil {
		return s, err
	}
	response, err := http.DefaultClient.Do(request)
	if err != nil {
		return s, err
	}
	defer response.Body.Close()
	err = json.NewDecoder(response.Body).Decode(&s)
	return s, err
}

// awaitLevel waits until no shard is left to move, so that no hand-over falls into the measurement.
func (f *Fleet) awaitLevel(ctx context.Context) error {
	share := f.site.Shards / len(f.members)
	err := wait.PollUntilContextTimeout(ctx, pollInterval, levelTimeout, true, func(ctx context.Context) (bool, error) {
		total := 0
		for _, replica := range f.members {
			s, err := statusOf(ctx, replica)
			if err != nil || len(s.Working) < share || len(s.Working) > share+1 {
				return false, nil
			}
			total += len(s.Working)
		}
		return total == f.site.Shards, nil
	})
	if err != nil {
		return fmt.Errorf("wait for the replicas to share the shards evenly: %w", err)
	}
	return nil
}

func (f *Fleet) leads(ctx context.Context, member *local.Replica) (bool, error) {
	if f.options.Engine == Oarlock {
		s, err := statusOf(ctx, member)
		return s.Leader, err
	}
	name := strings.TrimSuffix("workflow-controller-"+f.site.InstanceID(), "-")
	lease, err := f.site.Client.CoordinationV1().Leases(f.site.Home()).Get(ctx, name, metav1.GetOptions{})
	return err == nil && ptr.Deref(lease.Spec.HolderIdentity, "") == member.Name(), err
}

// chooseVictim returns the leader, whose end is no surprise from now on.
func (f *Fleet) chooseVictim(ctx context.Context) (*local.Replica, error) {
	for _, member := range f.members {
		leads, err := f.leads(ctx, member)
		if err != nil {
			return nil, fmt.Errorf("find the leader: %w", err)
		}
		if leads {
			f.Usage() // Its last reading, if it is to be killed.
			f.mu.Lock()
			defer f.mu.Unlock()
			f.victim = member
			return member, nil
		}
	}
	return nil, errors.New("no controller leads")
}

// Failed reports whether a member has been made to fail.
func (f *Fleet) Failed(member *local.Replica) bool {
	f.mu.Lock()
	defer f.mu.Unlock()
	return member == f.victim
}

// KillLeader ends the leader without warning.
func (f *Fleet) KillLeader(ctx context.Context) error {
	victim, err := f.chooseVictim(ctx)
	if err != nil {
		return err
	}
	return victim.Signal(os.Kill)
}

// FreezeLeader stops the leader in its tracks, and returns what wakes it.
func (f *Fleet) FreezeLeader(ctx context.Context) (thaw func() error, err error) {
	victim, err := f.chooseVictim(ctx)
	if err != nil {
		return nil, err
	}
	return func() error { return victim.Signal(thawSignal) }, victim.Signal(freezeSignal)
}
