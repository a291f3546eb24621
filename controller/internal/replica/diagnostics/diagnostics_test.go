package diagnostics

import (
	"bytes"
	"context"
	"fmt"
	"log/slog"
	"net/http"
	"runtime"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"golang.org/x/sync/errgroup"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"oarlock.dev/oarlock/controller/internal/clustertest"
	"oarlock.dev/oarlock/controller/internal/stages"
	"oarlock.dev/oarlock/controller/internal/store"
	"oarlock.dev/oarlock/internal/kubeclient"
)

func TestMain(m *testing.M) { clustertest.Run(m) }

type roundTripper func(*http.Request) (*http.Response, error)

func (f roundTripper) RoundTrip(r *http.Request) (*http.Response, error) { return f(r) }

// newClient calls before ahead of each request. With no user it is an administrator's.
func newClient(t *testing.T, user string, before func(*http.Request)) *kubeclient.Client {
	config := clustertest.SharedConfig()
	config.Impersonate.UserName, config.QPS = user, -1
	config.Wrap(func(next http.RoundTripper) http.RoundTripper {
		return roundTripper(func(r *http.Request) (*http.Response, error) {
			before(r)
			return next.RoundTrip(r)
		})
	})
	client, err := kubeclient.New(config, nil)
	if err != nil {
		t.Fatal(err)
	}
	return client
}

func newReader(t *testing.T, before func(*http.Request)) *Reader {
	r := NewReader(newClient(t, "", before), slog.New(slog.DiscardHandler))
	go r.Run(t.Context())
	return r
}

// warn makes a namespace with one warning about each of n pods, whose UIDs are their numbers.
func warn(t *testing.T, n int, message string) string {
	client, group, ns := newClient(t, "", func(*http.Request) {}), errgroup.Group{}, &corev1.Namespace{}
	ns.GenerateName = "n-"
	if err := client.Core.Post().Resource("namespaces").Body(ns).Do(t.Context()).Into(ns); err != nil {
		t.Fatal(err)
	}
	group.SetLimit(16)
	for i := range n {
		group.Go(func() error {
			_, err := client.Events(ns.Name).Create(t.Context(), &corev1.Event{
				ObjectMeta: metav1.ObjectMeta{Name: fmt.Sprint("e-", i)}, Type: corev1.EventTypeWarning, Reason: "FailedMount", Message: message,
				InvolvedObject: corev1.ObjectReference{Kind: "Pod", Namespace: ns.Name, UID: types.UID(fmt.Sprint(i))},
			}, metav1.CreateOptions{})
			return err
		})
	}
	if err := group.Wait(); err != nil {
		t.Fatal(err)
	}
	return ns.Name
}

func awaitList(t *testing.T, r *Reader, namespace string) stages.EventList {
	for t.Context().Err() == nil {
		if list := r.Events(t.Context(), namespace); !list.Began.IsZero() {
			return list
		}
		time.Sleep(10 * time.Millisecond)
	}
	return stages.EventList{}
}

func TestEveryPodOfAFanOutHasItsEvents(t *testing.T) {
	const pods = pageLength + 100
	list := awaitList(t, newReader(t, func(*http.Request) {}), warn(t, pods, "no key"))
	for i := range pods {
		if got := list.Of(types.UID(fmt.Sprint(i))); len(got) != 1 || got[0].Message != "no key" || got[0].Type != corev1.EventTypeWarning {
			t.Fatalf("pod %d has %v", i, got)
		}
	}
}

func TestHugeEventsAreNotKeptWhole(t *testing.T) {
	r, huge := newReader(t, func(*http.Request) {}), "first"+strings.Repeat("x", 1<<20)+"last"
	got := awaitList(t, r, warn(t, 1, huge)).Of("0")
	if len(got) != 1 || len(got[0].Message) > maxText || !strings.HasPrefix(got[0].Message, "first") || !strings.HasSuffix(got[0].Message, "last") {
		t.Errorf("got %.2000s", fmt.Sprint(got))
	}
	if got := awaitList(t, r, warn(t, maxPageSize>>20+1, huge)).Of("0"); got != nil {
		t.Error("a reply of any size is read")
	}
	var many []event
	for i := range 10_000 {
		many = latest(append(many, event{message: strings.Repeat("x", maxText), last: int64(i * 7919 % 10_000)}))
	}
	if sortLatestFirst(many); len(many) != maxListSize/(maxText+eventSize) || many[len(many)-1].last != int64(10_000-len(many)) {
		t.Errorf("%d are kept, back to %d", len(many), many[len(many)-1].last)
	}
}

// With many namespaces, each list comes long after the reconcile that asked for it has gone on.
func TestManyNamespacesCostOneListEachAndAllGetIt(t *testing.T) {
	const namespaces = 300
	var requests atomic.Int32
	release, slow := make(chan struct{}), warn(t, 1, "no key")
	r := newReader(t, func(request *http.Request) {
		if <-release; requests.Add(1) > namespaces+1 {
			<-request.Context().Done()
		}
	})
	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	before := runtime.NumGoroutine()
	for i := range 5 * namespaces {
		r.Events(ctx, fmt.Sprint("empty-", i%namespaces))
	}
	if list, more := r.Events(t.Context(), slow), runtime.NumGoroutine()-before; !list.Began.IsZero() || more > 20 {
		t.Errorf("got %+v, with %d more goroutines", list, more)
	}
	close(release)
	first := awaitList(t, r, slow)

	// The next look comes when that list is out of date, and the new one is held up in its turn.
	if made := requests.Load(); made < namespaces+1 {
		t.Errorf("the last to ask is served after %d requests", made)
	}
	r.mu.Lock()
	r.namespaces[slow].due = time.Now()
	r.mu.Unlock()
	if list := r.Events(t.Context(), slow); list.Began != first.Began || len(list.Of("0")) != 1 {
		t.Errorf("got %+v", list)
	}
}

func TestAListThatNobodyAsksForIsFreed(t *testing.T) {
	r := newReader(t, func(*http.Request) {})
	awaitList(t, r, "default")
	if r.forgetIfUnused("default"); len(r.namespaces) != 1 {
		t.Fatal("it is freed while it serves")
	}
	r.namespaces["default"].due = time.Now().Add(-keptFor)
	if r.forgetIfUnused("default"); len(r.namespaces) != 0 {
		t.Error("it is kept")
	}
}

func containersOn(nodes int) (containers []store.Container) {
	for i := range nodes {
		p := &corev1.Pod{ObjectMeta: metav1.ObjectMeta{Namespace: "default", Name: "p"}, Spec: corev1.PodSpec{NodeName: fmt.Sprint("node-", i)}}
		containers = append(containers, store.Container{Pod: p, Name: "main"})
	}
	return containers
}

func TestSilentKubeletsAreAwaitedTogetherAndOnlyWhileWanted(t *testing.T) {
	var waiting, ended atomic.Int32
	r, containers := newReader(t, func(request *http.Request) {
		waiting.Add(1)
		<-request.Context().Done()
		ended.Add(1)
	}), containersOn(16)
	r.Logs(t.Context(), containers, func() bool { return waiting.Load() < 16 && ended.Load() == 0 })
	if paused := r.paused.Keys(); ended.Load() != 16 || len(paused) != 0 {
		t.Fatalf("%d requests have ended, and these have timed out: %v", ended.Load(), paused)
	}
	for range 2 {
		r.Logs(t.Context(), containers, func() bool { return true })
	}
	if waiting.Load() != 32 {
		t.Errorf("%d requests were made", waiting.Load())
	}
}

func TestWithoutPermissionEachIsAskedForOnceAndLoggedOnce(t *testing.T) {
	var requests atomic.Int32
	var logged bytes.Buffer
	r := NewReader(newClient(t, "nobody", func(*http.Request) { requests.Add(1) }), slog.New(slog.NewTextHandler(&logged, nil)))
	go r.Run(t.Context())
	for range 3 {
		if events := awaitList(t, r, "default").Of("0"); events != nil || r.Logs(t.Context(), containersOn(1), func() bool { return true })[0] != "" {
			t.Errorf("got %v", events)
		}
	}
	awaitList(t, r, "other")
	if text := logged.String(); requests.Load() != 3 || strings.Count(text, "may not list Events") != 1 || strings.Count(text, "may not read") != 1 {
		t.Errorf("after %d requests, the log has:\n%s", requests.Load(), text)
	}
}
