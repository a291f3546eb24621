package diagnostics

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"sync"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"oarlock.dev/oarlock/controller/internal/stages"
	"oarlock.dev/oarlock/internal/kubeclient"
	"oarlock.dev/oarlock/internal/sleep"
)

// The API server has no cache or index of Events, so even a list of one pod's reads all of its namespace's. One list
// therefore serves a whole namespace, and the more it costs, the longer it serves.
const (
	// No new list is made for servesFactor times as long as the last one took, nor for minServes.
	servesFactor = 50
	minServes    = 1500 * time.Millisecond
	// keptFor is how long after that a list is still kept. A workflow with a slow pod asks at least once a minute.
	keptFor = 2 * time.Minute
	// listWait is how long after a list was asked for a reconcile still waits for it.
	listWait    = 200 * time.Millisecond
	listTimeout = 10 * time.Second
	// afterFailure is how long a request that has failed is not made again.
	afterFailure = time.Minute
)

type eventReader struct {
	client *kubeclient.Client
	denied denial
	// wake says that a list has been asked for.
	wake sleep.WakeUp

	mu         sync.Mutex
	namespaces map[string]*namespace
}

// A namespace has the latest list of its Events, which serves until the next one has come.
type namespace struct {
	name   string
	latest stages.EventList
	// due is when the next may be asked for, and asked when the last was. pending is closed when that has come, and is nil afterwards.
	due, asked time.Time
	pending    chan struct{}
}

// Events returns the Events that may say why a namespace's pods are slow to start. A list that takes too long is there for the next call.
func (r *eventReader) Events(ctx context.Context, name string) stages.EventList {
	ns := r.refreshed(name)
	if ns.pending == nil {
		return ns.latest
	}
	ctx, cancel := context.WithDeadline(ctx, ns.asked.Add(listWait))
	defer cancel()
	if sleep.Until(ctx, ns.pending) {
		return r.refreshed(name).latest
	}
	return ns.latest
}

// refreshed returns a copy of what is known of a namespace, and asks for a list if one is due.
func (r *eventReader) refreshed(name string) namespace {
	r.mu.Lock()
	defer r.mu.Unlock()
	ns, now := r.namespaces[name], time.Now()
	if ns == nil {
		ns = &namespace{name: name}
		r.namespaces[name] = ns
	}
	if ns.pending == nil && !now.Before(ns.due) {
		ns.asked, ns.pending = now, make(chan struct{})
		r.wake.Send()
	}
	return *ns
}

// Run makes the lists until ctx ends. It makes one at a time, so that many namespaces cost the API server no more than one core.
func (r *eventReader) Run(ctx context.Context) {
	// The pause lets all who ask at one moment be served in a fixed order, which a simulation needs to replay.
	for sleep.Until(ctx, r.wake) && sleep.For(ctx, time.Millisecond) {
		for _, ns := range r.waiting() {
			r.refresh(ctx, ns)
		}
	}
}

// waiting returns the namespaces whose lists have been asked for, in that order.
func (r *eventReader) waiting() []*namespace {
	r.mu.Lock()
	defer r.mu.Unlock()
	all := slices.DeleteFunc(slices.Collect(maps.Values(r.namespaces)), func(ns *namespace) bool { return ns.pending == nil })
	slices.SortFunc(all, func(a, b *namespace) int { return cmp.Or(a.asked.Compare(b.asked), cmp.Compare(a.name, b.name)) })
	return all
}

func (r *eventReader) refresh(ctx context.Context, ns *namespace) {
	ctx, cancel := context.WithTimeout(ctx, listTimeout)
	defer cancel()
	began := time.Now()
	// After a failure, what has been read is all there is to wait for.
	events, err := listEvents(ctx, r.client, ns.name)
	serves := max(minServes, servesFactor*time.Since(began))
	if err != nil {
		serves = max(serves, afterFailure)
	}
	if apierrors.IsForbidden(err) {
		r.denied.report(err)
	}

	r.mu.Lock()
	defer r.mu.Unlock()
	close(ns.pending)
	ns.latest, ns.due, ns.pending = stages.EventList{Began: began, Of: events.of}, time.Now().Add(serves), nil
	time.AfterFunc(serves+keptFor, func() { r.forgetIfUnused(ns.name) })
}

func (r *eventReader) forgetIfUnused(name string) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if ns := r.namespaces[name]; ns != nil && ns.pending == nil && time.Since(ns.due) >= keptFor {
		delete(r.namespaces, name)
	}
}
