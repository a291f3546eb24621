package diagnostics

import (
	"context"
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
	// turn lets a replica have one list in flight, so that many namespaces cost the API server no more than one core.
	turn sync.Mutex

	mu         sync.Mutex
	namespaces map[string]*namespace
}

// A namespace has the latest list of its Events, which serves until the next one has come.
type namespace struct {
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

// refreshed returns a copy of what is known of a namespace, and starts a list if one is due.
func (r *eventReader) refreshed(name string) namespace {
	r.mu.Lock()
	defer r.mu.Unlock()
	ns, now := r.namespaces[name], time.Now()
	if ns == nil {
		ns = &namespace{}
		r.namespaces[name] = ns
	}
	if ns.pending == nil && !now.Before(ns.due) {
		ns.asked, ns.pending = now, make(chan struct{})
		go r.refresh(name, ns)
	}
	return *ns
}

func (r *eventReader) refresh(name string, ns *namespace) {
	r.turn.Lock()
	defer r.turn.Unlock()
	// The list outlives the reconcile that asked for it, and serves others.
	ctx, cancel := context.WithTimeout(context.Background(), listTimeout)
	defer cancel()
	began := time.Now()
	// After a failure, what has been read is all there is to wait for.
	events, err := listEvents(ctx, r.client, name)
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
	time.AfterFunc(serves+keptFor, func() { r.forgetIfUnused(name) })
}

func (r *eventReader) forgetIfUnused(name string) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if ns := r.namespaces[name]; ns != nil && ns.pending == nil && time.Since(ns.due) >= keptFor {
		delete(r.namespaces, name)
	}
}
