package operator

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"
	"time"

	"golang.org/x/sync/errgroup"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"oarlock.dev/oarlock/controller/api"
	"oarlock.dev/oarlock/controller/internal/engine"
	"oarlock.dev/oarlock/controller/internal/memo"
	"oarlock.dev/oarlock/controller/internal/store"
)

func TestCachesAreSharedWithArgoAndSwept(t *testing.T) {
	const argos = `{"nodeID":"n","outputs":{"result":"r","artifacts":[{"name":"main-logs"}]},` +
		`"creationTimestamp":"2020-01-01T00:00:00Z","lastHitTimestamp":"2020-01-01T00:00:00Z"}`
	ctx, now, configMaps := t.Context(), time.Now(), admin.CoreV1().ConfigMaps("default")
	caches := memo.Caches{ConfigMaps: configMaps}
	create := func(name, kind string, data map[string]string) {
		meta := metav1.ObjectMeta{Name: name, Labels: map[string]string{api.LabelConfigMapType: kind}}
		must(configMaps.Create(ctx, &corev1.ConfigMap{ObjectMeta: meta, Data: data}, metav1.CreateOptions{}))
	}
	stored := func(name string) map[string]string { return must(configMaps.Get(ctx, name, metav1.GetOptions{})).Data }
	create("used", "Cache", map[string]string{"hit": argos, "idle": argos, "damaged": "{"})
	create("unused", "Cache", map[string]string{"idle": argos})
	create("other", "Parameter", map[string]string{"idle": argos})

	found := must(caches.Load(ctx, "used", []string{"hit", "damaged", "none"}, now))
	if len(found) != 1 || *found["hit"].Outputs.Result != "r" || !strings.Contains(stored("used")["hit"], "main-logs") {
		t.Errorf("found %v, and left %v", found, stored("used"))
	}
	if err := caches.Save(ctx, "other", map[string]*engine.Memo{"k": {}}); !store.Permanent(err) {
		t.Errorf("saving to a ConfigMap that is no cache gives %v", err)
	}
	huge := &engine.Memo{Outputs: &api.Outputs{Result: new(strings.Repeat("x", 1<<20))}}
	if err := caches.Save(ctx, "used", map[string]*engine.Memo{"k": huge}); !store.Permanent(err) {
		t.Errorf("saving to a full cache gives %v", err)
	}
	var replicas errgroup.Group
	for i := range 8 {
		replicas.Go(func() error {
			return caches.Save(ctx, "new", map[string]*engine.Memo{fmt.Sprint(i): {NodeID: "n", LastHitAt: metav1.NewTime(now)}})
		})
	}
	if err := replicas.Wait(); err != nil {
		t.Fatal(err)
	}

	if err := caches.Sweep(ctx, now.Add(-time.Minute)); err != nil {
		t.Fatal(err)
	}
	_, err := configMaps.Get(ctx, "unused", metav1.GetOptions{})
	if kept := slices.Sorted(maps.Keys(stored("used"))); !slices.Equal(kept, []string{"damaged", "hit"}) || !apierrors.IsNotFound(err) || len(stored("new")) != 8 || len(stored("other")) != 1 {
		t.Errorf("kept %q, %d of 8 new entries and %v; the unused cache gives %v", kept, len(stored("new")), stored("other"), err)
	}
}
