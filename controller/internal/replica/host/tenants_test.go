package host

import (
	"context"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"oarlock.dev/oarlock/controller/api"
	"oarlock.dev/oarlock/controller/api/storage"
	"oarlock.dev/oarlock/controller/internal/engine"
	"oarlock.dev/oarlock/controller/internal/reconciler"
	"oarlock.dev/oarlock/controller/internal/replica/events"
	"oarlock.dev/oarlock/controller/internal/store"
	"oarlock.dev/oarlock/internal/sleep"
)

func allNamespaces(o *Options) { o.Settings.ManagedNamespace = "" }

func (b *rig) createConfigMap(namespace, name string, data map[string]string) {
	configMap := &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Name: name}, Data: data}
	_, err := b.admin.CoreV1().ConfigMaps(namespace).Create(b.Context(), configMap, metav1.CreateOptions{})
	b.check(err)
}

func TestANamespacesSettingsReloadNoOthersWorkflows(t *testing.T) {
	b := newRig(t)
	tenant, plain, stocked := b.newNamespace(), b.newNamespace(), b.newNamespace()
	b.createConfigMap(stocked, storage.RepositoriesConfigMap, nil)
	env := b.start(allNamespaces).env
	ofPlain, ofStocked := env.ConfigIn(plain), env.ConfigIn(stocked)
	if ofPlain.HasRepositories[plain] || !ofStocked.HasRepositories[stocked] {
		t.Fatalf("at the start: %v and %v", ofPlain.HasRepositories, ofStocked.HasRepositories)
	}
	limit := func(value string) {
		patch := fmt.Appendf(nil, `{"metadata": {"labels": {%q: %s}}}`, api.LabelParallelismLimit, value)
		_, err := b.admin.CoreV1().Namespaces().Patch(t.Context(), tenant, types.MergePatchType, patch, metav1.PatchOptions{})
		b.check(err)
	}
	expect := func(has bool, parallelism int) {
		b.await("the tenant's settings", func() bool {
			cfg := env.ConfigIn(tenant)
			return cfg.HasRepositories[tenant] == has && cfg.ParallelismIn(tenant) == parallelism
		})
		if env.ConfigIn(plain) != ofPlain || env.ConfigIn(stocked) != ofStocked {
			t.Error("another namespace has a new Config")
		}
	}
	b.createConfigMap(tenant, storage.RepositoriesConfigMap, nil)
	expect(true, 0)
	limit(`"3"`)
	expect(true, 3)
	b.check(b.admin.CoreV1().ConfigMaps(tenant).Delete(t.Context(), storage.RepositoriesConfigMap, metav1.DeleteOptions{}))
	expect(false, 3)
	limit("null")
	expect(false, 0)

	b.createConfigMap(b.namespace, "settings", map[string]string{"parallelism": "7"})
	b.await("the installation's settings to reach every namespace", func() bool {
		cfg := env.ConfigIn(stocked)
		return env.ConfigIn(plain).Parallelism == 7 && cfg.Parallelism == 7 && cfg.HasRepositories[stocked]
	})
}

func warning(reason string) reconciler.Event {
	return reconciler.Event{Event: engine.Event{Type: corev1.EventTypeWarning, Reason: reason}}
}

func TestOneNamespacesSlowEventsHoldUpNoOthers(t *testing.T) {
	b := newRig(t)
	slow := b.newNamespace()
	var waiting atomic.Int32
	b.intercept = func(r *http.Request) error {
		if strings.HasSuffix(r.URL.Path, "/"+slow+"/events") {
			waiting.Add(1)
			<-r.Context().Done()
		}
		return nil
	}
	env := b.start(allNamespaces).env
	env.Publish(store.Key{Namespace: slow, Name: "w"}, slices.Repeat([]reconciler.Event{warning("Slow")}, events.MaxQueued+10))
	b.await("the first to be sent", func() bool { return waiting.Load() > 0 })
	env.Publish(store.Key{Namespace: b.namespace, Name: "w"}, []reconciler.Event{warning("Quick"), warning("Quick")})
	b.await("the others' Events", func() bool { return len(b.events(b.namespace, "Quick")) == 2 })
	n := strings.Count(b.logged(), "Events are being dropped")
	if n == 0 || waiting.Load() != 1 || !strings.Contains(b.logged(), "namespace="+slow) {
		t.Errorf("%d warnings, with %d of the slow namespace's Events in flight", n, waiting.Load())
	}
}

func TestARefusalIsAnnouncedWhateverTheSettingsAndAfterATimeOut(t *testing.T) {
	b := newRig(t)
	b.createConfigMap(b.namespace, "settings", map[string]string{"workflowEvents": "enabled: false", "nodeEvents": "enabled: false"})
	var writes atomic.Int32
	b.intercept = func(r *http.Request) error {
		if r.Method == http.MethodPost && writes.Add(1) == 1 {
			return context.DeadlineExceeded
		}
		return nil
	}
	refusal := warning(api.ReasonWriteRefused)
	refusal.PodName = "p"
	b.start(allNamespaces).env.Publish(store.Key{Namespace: b.namespace, Name: "w"}, []reconciler.Event{warning("Ordinary"), refusal})
	var kinds []string
	b.await("two Events", func() bool {
		kinds = nil
		for _, event := range b.events(b.namespace, api.ReasonWriteRefused) {
			kinds = append(kinds, event.InvolvedObject.Kind)
		}
		return len(kinds) == 2
	})
	if slices.Sort(kinds); !slices.Equal(kinds, []string{"Pod", "Workflow"}) || len(b.events(b.namespace, "Ordinary")) > 0 {
		t.Errorf("they are about %v, beside %d ordinary ones", kinds, len(b.events(b.namespace, "Ordinary")))
	}
}

func TestShardsThatStartTogetherKeepToTheLimitOnLists(t *testing.T) {
	const shards = 4
	b := newRig(t)
	var inFlight, crowded, ofIntake atomic.Int32
	all := make(chan struct{})
	b.intercept = func(r *http.Request) error {
		query := r.URL.Query()
		_, ofShard := r.Context().Value(inTerm{}).(bool)
		if !ofShard || query.Has("watch") || query.Has("limit") || !strings.Contains(query.Get("labelSelector"), api.LabelShard) {
			return nil
		}
		if strings.Contains(query.Get("labelSelector"), api.LabelHeld) {
			ofIntake.Add(1)
		}
		if inFlight.Add(1) > 1 {
			crowded.Add(1)
		}
		defer inFlight.Add(-1)
		sleep.Until(r.Context(), all)
		sleep.For(r.Context(), 20*time.Millisecond)
		return nil
	}
	for i := range 8 {
		b.create("Workflow", fmt.Sprint("w-", i), "", `"spec": {`+instantSpec+"}")
	}
	h := b.start(func(o *Options) { o.Shards, o.MaxLists = shards, 1 })
	for shard := range shards {
		b.work(h, shard)
	}
	b.await("every term", func() bool { return len(h.active.all()) == shards })
	close(all)
	for i := range 8 {
		b.awaitPhase(fmt.Sprint("w-", i), api.Succeeded)
	}
	if crowded.Load() > 0 || ofIntake.Load() > 2 {
		t.Errorf("%d lists ran beside another, and the intake was listed %d times", crowded.Load(), ofIntake.Load())
	}
}
