package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/spf13/cobra"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/validation"
	"k8s.io/apimachinery/pkg/util/wait"

	"oarlock.dev/oarlock/controller"
	"oarlock.dev/oarlock/internal/install"
	"oarlock.dev/oarlock/internal/split"
)

const (
	// moveTimeout leaves time for Argo's controller to pull an image and restart.
	moveTimeout = 10 * time.Minute
	// quietWait is how long a wait goes unmentioned. Every move has some that are shorter.
	quietWait = 8 * time.Second
)

func newAdoptCommand() *cobra.Command {
	return newMoveCommand(&cobra.Command{
		Use:   "adopt (NAMESPACE... | --all)",
		Short: "Take namespaces over from Argo, with their runs in flight",
		Long: `Adopt has Oarlock run the workflows and CronWorkflows of some namespaces, while Argo's controller goes on with the rest.
It adds a filter to Argo's controller if that has none, and the controller restarts once.

It is safe to interrupt, and to run again.`,
	}, &move{adopt: true})
}

func newReturnCommand() *cobra.Command {
	m := &move{}
	command := newMoveCommand(&cobra.Command{
		Use:   "return (NAMESPACE... | --all)",
		Short: "Give namespaces back to Argo, pausing no workflow",
		Long: `Return gives Argo's controller the new workflows and the CronWorkflows of some namespaces. Oarlock finishes the workflows
that it has begun there. If Argo's controller is scaled to 0, return starts it, with a filter.

It is safe to interrupt, and to run again.`,
	}, m)
	command.Flags().BoolVar(&m.untilEmpty, "wait", false, "also wait until Oarlock has finished its workflows in those namespaces")
	return command
}

func newMoveCommand(command *cobra.Command, m *move) *cobra.Command {
	var all bool
	command.Flags().BoolVar(&all, "all", false, "move every namespace, including those that are created later")
	command.Args = func(_ *cobra.Command, args []string) error {
		if all == (len(args) > 0) {
			return errors.New("name some namespaces, or pass --all")
		}
		for _, name := range args {
			if faults := validation.IsDNS1123Label(name); len(faults) > 0 {
				return fmt.Errorf("namespace %q: %s", name, faults[0])
			}
		}
		return nil
	}
	new(installationFlags).bind(command, moveTimeout, func(ctx context.Context, in *installation, args []string) error {
		m.in, m.namespaces, m.causes = in, args, map[string]time.Time{}
		if all {
			m.namespaces = []string{split.Others}
		}
		return m.run(ctx)
	})
	return command
}

// A move is one run of adopt or return. It asks for the move, readies Argo's controller, and waits.
type move struct {
	in         *installation
	namespaces []string
	adopt      bool
	untilEmpty bool

	// before and asked are the desires on either side of the request.
	before, asked split.Desire
	// begunAt is when a return was first seen to have begun.
	begunAt time.Time

	mu sync.Mutex
	// causes has when each cause of a wait first came up, or the zero time once it has been shown.
	causes map[string]time.Time
}

func (m *move) run(ctx context.Context) error {
	if err := m.ask(ctx); err != nil {
		return err
	}
	if !m.adopt {
		moving, stop := context.WithCancel(ctx)
		var mover sync.WaitGroup
		defer mover.Wait()
		defer stop()
		// The replicas may be why the user wants to go back.
		mover.Go(func() { controller.Move(moving, m.in.config, m.in.namespace, func(err error) { m.show(err.Error()) }) })
	}
	// An adoption that is refused leaves Argo as it is. But replicas that wait for a lost filter can neither begin nor refuse one.
	now, err := m.await(ctx, func(now moves) (bool, error) {
		filterLost := now.Waiting != "" && !now.state.ForOarlock().All(split.Argo)
		return !m.adopt || filterLost || m.begun(now), nil
	})
	if err == nil && (m.adopt || !m.allIn(now, split.Argo)) {
		err = readyArgo(ctx, m.in, now, !m.adopt)
	}
	if err == nil {
		now, err = m.await(ctx, func(now moves) (bool, error) { return m.done(ctx, now) })
	}
	if exit, ok := errors.AsType[*exitError](err); ok && exit.code == exitBadInput {
		return errors.Join(err, m.withdraw(ctx))
	} else if err != nil {
		return err
	}
	names := nameNamespaces(m.namespaces, true)
	switch {
	case m.adopt:
		return m.in.conclude(now.state, "Oarlock runs %s.", names)
	case m.allIn(now, split.Argo):
		return m.in.conclude(now.state, "Argo runs %s.", names)
	}
	return m.in.conclude(now.state, "New workflows in %s go to Argo. Oarlock is finishing %s.", names, countOf(now.state.Begun, "workflow"))
}

// ask changes the desired state.
func (m *move) ask(ctx context.Context) error {
	client := m.in.client
	missing := slices.DeleteFunc(slices.Clone(m.namespaces), func(name string) bool {
		_, err := client.Namespaces().Get(ctx, name, metav1.GetOptions{})
		return !m.adopt || name == split.Others || !apierrors.IsNotFound(err)
	})
	// A mutex may be in a namespace that does not exist, which then has to move with its users.
	if len(missing) == len(m.namespaces) {
		return badInput(fmt.Errorf("there is no namespace %q", missing[0]))
	}
	for _, name := range missing {
		fmt.Fprintf(m.in.log, "There is no namespace %q. It is adopted all the same.\n", name)
	}
	// Only the replicas can tell which controller has the namespaces now, so the split is begun before anything is asked of it.
	_, err := install.ChangeDesiredState(ctx, client, m.in.namespace, func(desired *install.DesiredState) error {
		desired.Split = cmp.Or(desired.Split, install.SplitRequested)
		return refuseIfHandedBack(desired)
	})
	if apierrors.IsNotFound(err) {
		return badInput(fmt.Errorf("namespace %s has no installation of Oarlock: install it, or give --oarlock-namespace", m.in.namespace))
	} else if err != nil {
		return err
	}
	now, err := m.poll(ctx, func(moves) (bool, error) { return true, nil })
	if err != nil {
		return err
	}
	_, err = install.ChangeDesiredState(ctx, client, m.in.namespace, func(desired *install.DesiredState) error {
		m.before = desired.Desire(now.state)
		m.asked = m.before.With(m.adopt, m.namespaces...)
		if desired.Declared {
			if m.asked != m.before.With(m.adopt) {
				return badInput(errors.New("the chart's value `adopt` lists the namespaces: change it there"))
			}
			m.asked = m.before
		}
		desired.Namespaces = &m.asked
		return refuseIfHandedBack(desired)
	})
	return err
}

// withdraw takes back a request that cannot be met, so that it does not begin by itself some day.
func (m *move) withdraw(ctx context.Context) error {
	_, err := install.ChangeDesiredState(ctx, m.in.client, m.in.namespace, func(desired *install.DesiredState) error {
		if desired.Namespaces != nil && *desired.Namespaces == m.asked {
			desired.Namespaces = &m.before
		}
		return nil
	})
	return err
}

// poll waits until the split exists and a condition holds.
func (m *move) poll(ctx context.Context, holds func(moves) (bool, error)) (now moves, _ error) {
	err := wait.PollUntilContextCancel(ctx, pollInterval, true, func(ctx context.Context) (bool, error) {
		now = readMoves(ctx, m.in.client, m.in.namespace)
		if now.state == nil || now.state.Desire != now.Desire(now.state) {
			m.show("no replica has taken the request up: see whether they are ready, and what their logs say")
		}
		if now.state == nil {
			return false, nil
		}
		return holds(now)
	})
	return now, err
}

// await is poll for once the move has been asked for. It shows what that waits for, and fails if it is refused.
func (m *move) await(ctx context.Context, holds func(moves) (bool, error)) (moves, error) {
	return m.poll(ctx, func(now moves) (bool, error) {
		if desire := now.Desire(now.state); desire.With(m.adopt, m.namespaces...) != desire.With(m.adopt) {
			return false, errors.New("someone has asked for the opposite meanwhile")
		}
		if done, err := holds(now); done || err != nil {
			return done, err
		}
		if now.state.Desire != now.Desire(now.state) {
			return false, nil // The waits are those of an earlier request.
		}
		var refusals []string
		for _, w := range now.state.Waits {
			if w.Refused && !m.begun(now) {
				refusals = append(refusals, describeWait(w))
			}
		}
		if len(refusals) > 0 {
			return false, badInput(errors.New("nothing has been moved:\n" + strings.Join(refusals, "\n")))
		}
		m.show(now.waits()...)
		return false, nil
	})
}

// show prints each cause once, if it lasts.
func (m *move) show(causes ...string) {
	m.mu.Lock()
	defer m.mu.Unlock()
	for _, cause := range causes {
		if since, known := m.causes[cause]; !known {
			m.causes[cause] = time.Now()
		} else if !since.IsZero() && time.Since(since) > quietWait {
			m.causes[cause] = time.Time{}
			printLines(m.in.log, []string{"Waiting: " + cause})
		}
	}
}

// begun reports whether each namespace of the move has left the side that it was on.
func (m *move) begun(now moves) bool {
	if m.adopt {
		return m.allIn(now, split.Adopting, split.Oarlock)
	}
	return m.allIn(now, split.Returning, split.Argo)
}

// allIn reports whether each namespace of the move is in one of the phases.
func (m *move) allIn(now moves, phases ...split.Phase) bool {
	sides := now.state.Sides
	keys := m.namespaces
	if slices.Contains(keys, split.Others) {
		keys = slices.Collect(maps.Keys(sides))
	}
	return !slices.ContainsFunc(keys, func(key string) bool { return !slices.Contains(phases, sides.Of(key).Phase) })
}

func (m *move) done(ctx context.Context, now moves) (bool, error) {
	owners, err := install.Owners(ctx, m.in.client, m.in.namespace)
	if err != nil || !m.begun(now) {
		return false, err
	}
	if m.adopt {
		behind := func(o install.Owner) bool {
			return o.Replica == "" || o.Scope.Split == "" || o.Scope.Generation < now.state.Adopted
		}
		return now.Waiting == "" && m.allIn(now, split.Oarlock) && !slices.ContainsFunc(owners, behind), nil
	}
	m.begunAt = cmp.Or(m.begunAt, time.Now())
	stillTaking := install.AnyBefore(owners, now.state.Sides.LatestReturn()) && time.Since(m.begunAt) < install.FollowTimeout
	if stillTaking || m.untilEmpty && !m.allIn(now, split.Argo) {
		return false, nil
	}
	return argoFollows(ctx, m.in, now)
}
