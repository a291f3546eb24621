package argowatch

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"reflect"
	"slices"
	"sync"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"

	"oarlock.dev/oarlock/controller/internal/replica/informer"
	"oarlock.dev/oarlock/controller/internal/store"
	"oarlock.dev/oarlock/internal/argocontroller"
	"oarlock.dev/oarlock/internal/sleep"
	"oarlock.dev/oarlock/internal/split"
)

// lookElsewhereEvery paces the lists of the whole cluster's workloads.
const lookElsewhereEvery = 15 * time.Second

// A WaitError says that a replica has nothing to do but wait for Argo.
type WaitError string

func (e WaitError) Error() string { return string(e) }

// A Watcher follows Argo's controller for one replica. Set its exported fields, and then call Start.
type Watcher struct {
	Finder
	// Split is nil if the installation shares nothing with Argo.
	Split *split.State
	// UsesDefaults says that the ConfigMap is missing.
	UsesDefaults bool
	// ExpectsArgo says that the replica has been pointed to an installation of Argo.
	ExpectsArgo bool

	changed sleep.WakeUp
	// listed has a channel for each kind, which closes once that has been listed or has proved forbidden.
	listed []chan struct{}

	mu sync.Mutex
	// found holds the controllers of each kind, by name.
	found map[string]map[string]argocontroller.Controller
	// forbidden is set if some kind may not be listed, as under the permissions of an earlier version.
	forbidden error

	elsewhere  []split.Wait
	lookedAway time.Time
}

// Start runs the watches in the group until ctx ends. The channel tells of each change.
func (w *Watcher) Start(ctx context.Context, group *sync.WaitGroup) <-chan struct{} {
	w.changed, w.found = sleep.NewWakeUp(), map[string]map[string]argocontroller.Controller{}
	pods := informer.Typed(argocontroller.Pod, w.Kube.Core().Pods(w.ArgoNamespace))
	pods.Labels = argocontroller.NotSteps
	follow(ctx, group, w, pods)
	follow(ctx, group, w, informer.Typed(argocontroller.Deployment, w.Kube.Core().Deployments(w.ArgoNamespace)))
	follow(ctx, group, w, informer.Typed(argocontroller.StatefulSet, w.Kube.Core().StatefulSets(w.ArgoNamespace)))
	return w.changed
}

type object interface {
	runtime.Object
	metav1.Object
}

func follow[T object](ctx context.Context, group *sync.WaitGroup, w *Watcher, i informer.Informer[T]) {
	done := make(chan struct{})
	w.listed = append(w.listed, done)
	listed := sync.OnceFunc(func() { close(done) })
	note := func(found map[string]argocontroller.Controller, o T) {
		delete(found, o.GetName())
		if c, ok := argocontroller.Of(o); ok {
			found[c.Name] = c
		}
	}
	i.OnUpdate = func(o T) { w.edit(i.Name, func(found map[string]argocontroller.Controller) { note(found, o) }) }
	i.OnDelete = func(o T) {
		w.edit(i.Name, func(found map[string]argocontroller.Controller) { delete(found, o.GetName()) })
	}
	i.OnList = func(all []T, _ store.Version) {
		w.edit(i.Name, func(found map[string]argocontroller.Controller) {
			clear(found)
			for _, o := range all {
				note(found, o)
			}
		})
		listed()
	}
	i.StartIfAllowed(ctx, group, func(err error) {
		w.edit(i.Name, func(map[string]argocontroller.Controller) { w.forbidden = err })
		listed()
	})
}

func (w *Watcher) edit(kind string, change func(map[string]argocontroller.Controller)) {
	w.mu.Lock()
	defer w.mu.Unlock()
	before, after := w.found[kind], map[string]argocontroller.Controller{}
	maps.Copy(after, before)
	change(after)
	w.found[kind] = after
	if len(before)+len(after) > 0 && !reflect.DeepEqual(before, after) {
		w.changed.Send()
	}
}

// Check returns a WaitError if the replica must not work. It must not be called concurrently.
func (w *Watcher) Check(ctx context.Context, hold Hold) error {
	for _, listed := range w.listed {
		if !sleep.Until(ctx, listed) {
			return errors.New("the workloads and pods of namespace " + w.ArgoNamespace + " have not been listed yet")
		}
	}
	w.mu.Lock()
	var found []argocontroller.Controller
	for _, ofKind := range w.found {
		found = slices.AppendSeq(found, maps.Values(ofKind))
	}
	forbidden := w.forbidden
	w.mu.Unlock()

	rivals := w.rivals(ctx, found)
	if w.Split == nil {
		if cause := rivals.AgainstWhole(hold); cause != "" || hold.Ours() {
			return waitFor(cause)
		}
	}
	if i := slices.IndexFunc(rivals, func(c argocontroller.Controller) bool { return c.ConfigMap() != w.ConfigMap }); i >= 0 && w.UsesDefaults {
		return fmt.Errorf("there is no ConfigMap %s/%s, and %s takes its settings from %s: name that with --configmap, or the value argo.configMap",
			w.ArgoNamespace, w.ConfigMap, rivals[i], rivals[i].ConfigMap())
	}
	switch {
	case w.Split != nil && w.Split.ForOarlock().All(split.Argo):
		return nil
	case w.Split != nil:
		return waitFor(rivals.Unfiltered(w.Split.HoldsLease))
	case forbidden != nil:
		return fmt.Errorf("cannot tell whether Argo's controller is running; "+
			"grant the permission and restart the replica, or pass --skip-argo-check: %w", forbidden)
	}
	if err := w.checkElsewhere(ctx); err != nil || hold != Taking || !w.ExpectsArgo {
		return err
	}
	cause, err := w.Unseen(ctx, rivals)
	return cmp.Or(err, waitFor(cause))
}

func (w *Watcher) checkElsewhere(ctx context.Context) (err error) {
	if len(w.elsewhere) == 0 || time.Since(w.lookedAway) > lookElsewhereEvery {
		w.elsewhere, err = w.Elsewhere(ctx)
		w.lookedAway = time.Now()
	}
	if len(w.elsewhere) == 0 {
		return err
	}
	return WaitError(w.elsewhere[0].Cause)
}

func waitFor(cause string) error {
	if cause == "" {
		return nil
	}
	return WaitError(cause)
}
