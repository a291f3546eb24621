// Package mover carries out the moves of namespaces between Argo and Oarlock. docs/design/split.md has the design.
//
// [Mover.Step] reads the split's state and what the user desires, gathers the facts, lets package split decide, and stores the
// result by compare-and-swap. In the namespaces that are Returning it also gives Argo the new workflows (returning.go).
//
// All that matters is stored, so a move may be interrupted anywhere, and several movers may run at once. The replicas' leader
// runs one. So do `oarlock return` and `oarlock release`, which therefore work when the replicas do not.
package mover

import (
	"context"
	"fmt"
	"reflect"
	"slices"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"oarlock.dev/oarlock/controller/internal/store"
	"oarlock.dev/oarlock/internal/install"
	"oarlock.dev/oarlock/internal/split"
)

const (
	// StepEvery is how often to call Step. It is about how long a new workflow waits in a namespace that is Returning.
	StepEvery = 500 * time.Millisecond
	// restEvery paces the steps that have no move to make, and those whose survey has found an obstacle.
	restEvery = 10 * time.Second
	// maxWaits bounds the waits that are stored.
	maxWaits = 20
)

// A Mover moves the namespaces of one installation. It is not safe for concurrent use.
type Mover struct {
	Kube *store.Kube
	// Namespace is the installation's.
	Namespace string
	// Settings, unless nil, replace those that are stored. A replica's are the ones that count.
	Settings *split.Settings

	// restingSince is when a step last found that only time or a person could change anything.
	restingSince time.Time
	// rest is what that step saw, and the waits that it found.
	rest struct {
		generation int64
		desire     split.Desire
		drained    bool
		waits      []split.Wait
	}
	returning returning
}

// Step makes at most one change to the split, and returns the state after it. It returns nil if there is no split.
func (m *Mover) Step(ctx context.Context) (*split.State, error) {
	client := m.Kube.Core()
	desired, err := install.ReadDesiredState(ctx, client, m.Namespace)
	if err != nil || desired.Split == "" {
		return nil, err
	}
	state, version, err := desired.Split.Read(ctx, client)
	// From Stopped on, a hand-back is removing Oarlock's marks, and its workflows must stay hidden until it has done.
	if err != nil || desired.Release == install.Stopped || desired.Release == install.Released {
		return state, err
	}
	current := *state
	if m.Settings != nil {
		current.Settings = *m.Settings
	}
	cluster := cluster{kube: m.Kube, ref: desired.Split, state: &current}
	progress, err := m.returning.step(ctx, cluster)
	if err != nil {
		return state, err
	}
	next, err := m.decide(ctx, cluster, desired.Desire(state), progress.drained)
	if err != nil {
		return state, err
	}
	next.Begun = progress.begun
	if next.Waits = slices.Concat(next.Waits, progress.waits); len(next.Waits) > maxWaits {
		next.Waits = append(next.Waits[:maxWaits], split.Wait{Cause: fmt.Sprintf("and %d more", len(next.Waits)-maxWaits)})
	}
	if err := m.record(ctx, desired, state, next); err != nil || reflect.DeepEqual(next, *state) {
		return state, err
	}
	if err := desired.Split.Write(ctx, client, next, version); apierrors.IsConflict(err) {
		return state, nil
	} else if err != nil {
		return state, err
	}
	return &next, nil
}

// decide gathers the facts, and returns the next state. A step that could only repeat the last one's findings gathers none.
func (m *Mover) decide(ctx context.Context, c cluster, desire split.Desire, drained bool) (split.State, error) {
	state := c.state
	if m.rest.generation == state.Generation && m.rest.desire == desire && m.rest.drained == drained && time.Since(m.restingSince) < restEvery {
		same := *state
		same.Waits = m.rest.waits
		return same, nil
	}
	finder := c.finder()
	rivals, err := finder.Near(ctx)
	if err != nil {
		return *state, err
	}
	facts := split.Facts{Now: time.Now(), Unproved: rivals.Unproved(state), CannotTake: rivals.CannotTake(), Drained: drained}
	if state.NeedsSurvey(desire, facts) {
		if facts.Survey, err = c.survey(ctx, finder, rivals); err != nil {
			return *state, err
		}
	}
	next := split.Next(*state, desire, facts)
	if next.Generation == state.Generation && (facts.Survey != nil || state.Settled(desire) && facts.Unproved == "") {
		standing, err := c.standingWaits(ctx, rivals)
		if err != nil {
			return *state, err
		}
		next.Waits = append(next.Waits, standing...)
		m.restingSince, m.rest.waits = time.Now(), next.Waits
		m.rest.generation, m.rest.desire, m.rest.drained = state.Generation, desire, drained
	}
	return next, nil
}

// record keeps the desired state in step. Replicas that know nothing of splits must be idle before Argo gets a namespace.
func (m *Mover) record(ctx context.Context, desired install.DesiredState, state *split.State, next split.State) error {
	shared := !next.Sides.All(split.Oarlock) || !state.Sides.All(split.Oarlock)
	if desired.Release != install.Working || desired.Shared == shared && next.Desire == state.Desire {
		return nil
	}
	_, err := install.ChangeDesiredState(ctx, m.Kube.Core(), m.Namespace, func(desired *install.DesiredState) error {
		desired.Shared = shared
		return nil
	})
	return err
}
