package diagnostics

import (
	"context"
	"slices"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/cache"

	"oarlock.dev/oarlock/controller/internal/stages"
	"oarlock.dev/oarlock/internal/kubeclient"
	"oarlock.dev/oarlock/internal/sleep"
)

// The API server has no cache or index of Events, so even a list of one pod's reads all of its namespace's. One list
// therefore serves a whole namespace, and the more it costs, the longer it serves.
const (
	// telling leaves out the Events that every pod has.
	telling = "involvedObject.kind=Pod,reason!=Scheduled,reason!=Pulled,reason!=Created,reason!=Started,reason!=Killing," +
		"reason!=MissingClusterDNS,reason!=DNSConfigForming,reason!=" + stages.NoPullSecret
	// maxEvents bounds one list, and eventsPerPod what is kept of it.
	maxEvents    = 5000
	eventsPerPod = 8
	// A list serves for servesFactor times as long as it took, and at least for minServes.
	servesFactor = 50
	minServes    = 1500 * time.Millisecond
	// listWait is how long after a list began a reconcile still waits for it.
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

	mu sync.Mutex
	// lists maps a namespace to its latest *eventList.
	lists *cache.LRUExpireCache
}

// An eventList is the Events of one namespace's pods. Those may be read once done is closed.
type eventList struct {
	started time.Time
	done    chan struct{}
	byPod   map[types.UID][]corev1.Event
}

// Events returns the Events that may say why a pod is slow to start. The caller must not change them.
func (r *eventReader) Events(ctx context.Context, p *corev1.Pod) []corev1.Event {
	list := r.listOf(ctx, p.Namespace)
	ctx, cancel := context.WithDeadline(ctx, list.started.Add(listWait))
	defer cancel()
	sleep.Until(ctx, list.done)
	select {
	case <-list.done:
		return list.byPod[p.UID]
	default:
		return nil
	}
}

// listOf returns the list that serves a namespace, and starts it if there is none.
func (r *eventReader) listOf(ctx context.Context, namespace string) *eventList {
	r.mu.Lock()
	defer r.mu.Unlock()
	if list, ok := r.lists.Get(namespace); ok {
		return list.(*eventList)
	}
	list := &eventList{started: time.Now(), done: make(chan struct{})}
	r.lists.Add(namespace, list, time.Hour)
	go func() {
		defer close(list.done)
		r.lists.Add(namespace, list, r.fill(context.WithoutCancel(ctx), namespace, list))
	}()
	return list
}

// fill makes the request, and returns how long its answer is to serve.
func (r *eventReader) fill(ctx context.Context, namespace string, list *eventList) time.Duration {
	r.turn.Lock()
	defer r.turn.Unlock()
	ctx, cancel := context.WithTimeout(ctx, listTimeout)
	defer cancel()
	began := time.Now()
	reply, err := r.client.Events(namespace).List(ctx, metav1.ListOptions{FieldSelector: telling, Limit: maxEvents})
	serves := max(minServes, servesFactor*time.Since(began))
	if err != nil {
		if apierrors.IsForbidden(err) {
			r.denied.report(err)
		}
		return max(serves, afterFailure)
	}
	list.byPod = latestByPod(reply.Items)
	// Every reconcile that missed a slow list must find it when it next looks.
	if time.Since(list.started) > listWait {
		return max(serves, 4*minServes)
	}
	return serves
}

func latestByPod(events []corev1.Event) map[types.UID][]corev1.Event {
	slices.SortStableFunc(events, func(a, b corev1.Event) int { return stages.LastSeen(&b).Compare(stages.LastSeen(&a)) })
	byPod := map[types.UID][]corev1.Event{}
	for i := range events {
		if e, uid := &events[i], events[i].InvolvedObject.UID; len(byPod[uid]) < eventsPerPod {
			byPod[uid] = append(byPod[uid], corev1.Event{
				Type: e.Type, Reason: e.Reason, Message: e.Message, FirstTimestamp: metav1.NewTime(stages.FirstSeen(e)),
			})
		}
	}
	return byPod
}
