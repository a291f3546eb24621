package memo

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"golang.org/x/sync/errgroup"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes"

	"oarlock.dev/oarlock/controller/api"
	"oarlock.dev/oarlock/controller/internal/clustertest"
	"oarlock.dev/oarlock/controller/internal/engine"
	"oarlock.dev/oarlock/controller/internal/store"
	"oarlock.dev/oarlock/internal/kubeclient"
)

// argos is an entry as Argo writes it, with a field that Oarlock does not know.
const argos = `{"nodeID":"n","outputs":{"result":"r"},"later":"kept","creationTimestamp":"2020-01-01T00:00:00Z","lastHitTimestamp":"2020-01-01T00:00:00Z"}`

var (
	admin kubernetes.Interface
	now   = time.Date(2025, 1, 1, 0, 0, 0, 0, time.UTC)
)

func TestMain(m *testing.M) {
	admin = kubernetes.NewForConfigOrDie(clustertest.SharedConfig())
	clustertest.Run(m)
}

// installation has a namespace of its own on a real API server.
type installation struct {
	*testing.T
	Caches
}

func newInstallation(t *testing.T) installation {
	t.Parallel()
	namespace, err := admin.CoreV1().Namespaces().Create(t.Context(),
		&corev1.Namespace{ObjectMeta: metav1.ObjectMeta{GenerateName: "test-"}}, metav1.CreateOptions{})
	in := installation{T: t}
	in.check(err)
	in.ConfigMaps = admin.CoreV1().ConfigMaps(namespace.Name)
	return in
}

func (in installation) check(err error) {
	in.Helper()
	if err != nil {
		in.Fatal(err)
	}
}

func (in installation) create(name, kind string, data map[string]string) {
	meta := metav1.ObjectMeta{Name: name, Labels: map[string]string{api.LabelConfigMapType: kind}}
	_, err := in.ConfigMaps.Create(in.Context(), &corev1.ConfigMap{ObjectMeta: meta, Data: data}, metav1.CreateOptions{})
	in.check(err)
}

// stored returns nil for a ConfigMap that does not exist.
func (in installation) stored(name string) map[string]string {
	cache, err := in.ConfigMaps.Get(in.Context(), name, metav1.GetOptions{})
	if apierrors.IsNotFound(err) {
		return nil
	}
	in.check(err)
	return cache.Data
}

func (in installation) expectKeys(name string, want ...string) {
	in.Helper()
	if got := slices.Sorted(maps.Keys(in.stored(name))); !slices.Equal(got, want) {
		in.Errorf("%s has %q, want %q", name, got, want)
	}
}

func (in installation) load(from Caches, keys ...string) map[string]*engine.Memo {
	in.Helper()
	found, err := from.Load(in.Context(), "cache", keys, now)
	in.check(err)
	return found
}

func entry(key, result string) map[string]*engine.Memo {
	return map[string]*engine.Memo{key: {Outputs: &api.Outputs{Result: &result}, LastHitAt: metav1.NewTime(now)}}
}

// overtaken is a client whose first read is out of date by the time that it returns.
type overtaken struct {
	kubeclient.ConfigMaps
	meanwhile func()
}

func (o overtaken) Get(ctx context.Context, name string, options metav1.GetOptions) (*corev1.ConfigMap, error) {
	defer o.meanwhile()
	return o.ConfigMaps.Get(ctx, name, options)
}

func (o overtaken) List(ctx context.Context, options metav1.ListOptions) (*corev1.ConfigMapList, error) {
	defer o.meanwhile()
	return o.ConfigMaps.List(ctx, options)
}

func (in installation) overtakenBy(meanwhile func()) Caches {
	return Caches{ConfigMaps: overtaken{in.ConfigMaps, sync.OnceFunc(meanwhile)}}
}

func TestArgosEntriesAreReadAndTheirHitsNoted(t *testing.T) {
	in := newInstallation(t)
	if found := in.load(in.Caches, "hit"); len(found) > 0 || in.stored("cache") != nil {
		t.Errorf("a cache that does not exist gives %v", found)
	}
	in.create("cache", cacheType, map[string]string{"hit": argos, "idle": argos, "damaged": "{", "null": "null"})
	if found := in.load(in.Caches, "hit", "damaged", "null", "none"); len(found) != 1 || *found["hit"].Outputs.Result != "r" {
		t.Errorf("found %v", found)
	}
	if left := in.stored("cache"); !strings.Contains(left["hit"], `"lastHitTimestamp":"2025`) || !strings.Contains(left["hit"], "kept") ||
		left["idle"] != argos {
		t.Errorf("left %v", left)
	}
}

func TestAHitDoesNotUndoASave(t *testing.T) {
	in := newInstallation(t)
	in.create("cache", cacheType, map[string]string{"k": argos})
	in.load(in.overtakenBy(func() { in.check(in.Save(t.Context(), "cache", entry("k", "newer"))) }), "k")
	if got := *in.load(in.Caches, "k")["k"].Outputs.Result; got != "newer" {
		t.Errorf("the entry says %q", got)
	}
}

func TestReplicasSaveToOneNewCacheAtOnce(t *testing.T) {
	in := newInstallation(t)
	var replicas errgroup.Group
	for i := range 4 {
		replicas.Go(func() error { return in.Save(t.Context(), "cache", entry(fmt.Sprint(i), "r")) })
	}
	in.check(replicas.Wait())
	in.expectKeys("cache", "0", "1", "2", "3")
}

func TestASaveOutlastsTheRemovalOfItsCache(t *testing.T) {
	in := newInstallation(t)
	in.create("cache", cacheType, map[string]string{"idle": argos})
	in.check(in.overtakenBy(func() { in.check(in.DeleteExpired(t.Context(), now)) }).Save(t.Context(), "cache", entry("k", "r")))
	in.expectKeys("cache", "k")
}

func TestAFullCacheRefusesForGood(t *testing.T) {
	in := newInstallation(t)
	in.create("cache", cacheType, map[string]string{"old": argos})
	if err := in.Save(t.Context(), "cache", entry("k", strings.Repeat("x", 1<<20))); !store.Permanent(err) {
		t.Errorf("the save gives %v", err)
	}
	in.expectKeys("cache", "old")
}

func TestOtherConfigMapsAreLeftAlone(t *testing.T) {
	in := newInstallation(t)
	in.Settings = "renamed-settings"
	in.create("other", "Parameter", map[string]string{"k": argos})
	// The rest do not exist, and every replica would read its settings from a workflow's entry.
	for _, name := range []string{"other", in.Settings, "workflow-controller-configmap", "artifact-repositories", "oarlock"} {
		before := in.stored(name)
		_, loadErr := in.Load(t.Context(), name, []string{"k"}, now)
		saveErr := in.Save(t.Context(), name, entry("config", "r"))
		in.check(in.DeleteExpired(t.Context(), now))
		if after := in.stored(name); !store.Permanent(loadErr) || !store.Permanent(saveErr) || !maps.Equal(before, after) {
			t.Errorf("%s: the load gives %v, the save gives %v, and they leave %v", name, loadErr, saveErr, after)
		}
	}
}

func TestExpiryRemovesIdleEntriesAndEmptyCaches(t *testing.T) {
	in := newInstallation(t)
	in.create("cache", cacheType, map[string]string{"hit": argos, "idle": argos, "damaged": "{"})
	in.create("unused", cacheType, map[string]string{"idle": argos})
	in.load(in.Caches, "hit")
	in.check(in.DeleteExpired(t.Context(), now.Add(-time.Minute)))
	in.expectKeys("cache", "damaged", "hit")
	if _, err := in.ConfigMaps.Get(t.Context(), "unused", metav1.GetOptions{}); !apierrors.IsNotFound(err) {
		t.Errorf("reading the unused cache gives %v", err)
	}
}

func TestExpirySparesWhatIsSavedMeanwhile(t *testing.T) {
	in := newInstallation(t)
	in.create("emptied", cacheType, map[string]string{"k": argos})
	in.create("thinned", cacheType, map[string]string{"k": argos, "damaged": "{"})
	in.check(in.overtakenBy(func() {
		in.check(in.Save(t.Context(), "emptied", entry("k", "newer")))
		in.check(in.Save(t.Context(), "thinned", entry("k", "newer")))
	}).DeleteExpired(t.Context(), now.Add(-time.Minute)))
	in.expectKeys("emptied", "k")
	in.expectKeys("thinned", "damaged", "k")
}
