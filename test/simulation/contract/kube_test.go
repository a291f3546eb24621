package contract

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync/atomic"
	"testing"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/rest"

	"oarlock.dev/oarlock/deploy/local"
	"oarlock.dev/oarlock/internal/apimodel"
	"oarlock.dev/oarlock/internal/link"
)

const (
	namespace = "default"
	finalizer = "example.com/held"
)

var realAPI, modelAPI *rest.Config

func TestMain(m *testing.M) {
	local.Init()
	cluster := must(local.Start(context.Background(), local.Options{
		BinDir: must(filepath.Abs("../../../bin")), NoNode: true, FeatureGates: "ShardedListAndWatch=true",
	}))
	realAPI = cluster.RESTConfig()
	realAPI.QPS = -1

	model := apimodel.NewServer(rand.New(rand.NewPCG(0, 0)))
	// A real server's history, too, begins after its first revision.
	must(model.Create("", apimodel.Workflows, &apimodel.Custom{ObjectMeta: metav1.ObjectMeta{Namespace: "elsewhere", Name: "first"}}))
	model.Compact()
	model.Sharded = true
	modelAPI = model.Config("test", &link.Direct{})
	stopWebhook := startWebhook(model)

	status := m.Run()
	stopWebhook()
	if err := cluster.Stop(); err != nil {
		fmt.Fprintln(os.Stderr, err)
		status = 1
	}
	os.Exit(status)
}

// A resource is a client of objects of type T.
type resource[T metav1.Object] struct {
	create func(context.Context, T, metav1.CreateOptions) (T, error)
	get    func(context.Context, string) (T, error)
	update func(context.Context, T) error
	patch  func(context.Context, string, types.PatchType, string) error
	delete func(context.Context, string, metav1.DeleteOptions) error
	list   func(context.Context, metav1.ListOptions) (listing, error)
	watch  func(context.Context, metav1.ListOptions) (watch.Interface, error)

	// fresh returns an object to create, and describe what matters of one besides its metadata.
	fresh    func(metav1.ObjectMeta) T
	describe func(metav1.Object) []string
}

type listing interface {
	runtime.Object
	metav1.ListInterface
}

func errorOf[T any](_ T, err error) error { return err }

// A subject is the one object of a series. Its name is also the value of its label.
type subject[T metav1.Object] struct {
	resource[T]
	ctx  context.Context
	name string
	// known is the version that was last created or read.
	known T
}

type operation[T metav1.Object] func(*subject[T]) error

func (s *subject[T]) merge(format string, args ...any) error {
	return s.patch(s.ctx, s.name, types.MergePatchType, fmt.Sprintf(format, args...))
}

func (s *subject[T]) learn(o T, err error) error {
	if err == nil {
		s.known = o
	}
	return err
}

func (s *subject[T]) make(name string, finalizers ...string) (T, error) {
	return s.create(s.ctx, s.fresh(metav1.ObjectMeta{Name: name, Labels: map[string]string{"of": s.name}, Finalizers: finalizers}), metav1.CreateOptions{})
}

// commonOperations are those of every resource.
func commonOperations[T metav1.Object]() map[string]operation[T] {
	return map[string]operation[T]{
		"create":      func(s *subject[T]) error { return s.learn(s.make(s.name)) },
		"create held": func(s *subject[T]) error { return s.learn(s.make(s.name, finalizer)) },
		"read":        func(s *subject[T]) error { return s.learn(s.get(s.ctx, s.name)) },
		"put as read": func(s *subject[T]) error { return s.update(s.ctx, s.known) },
		"label":       func(s *subject[T]) error { return s.merge(`{"metadata":{"labels":{"of":%q}}}`, s.name) },
		"unlabel":     func(s *subject[T]) error { return s.merge(`{"metadata":{"labels":{"of":null}}}`) },
		"hold":        func(s *subject[T]) error { return s.merge(`{"metadata":{"finalizers":[%q]}}`, finalizer) },
		"release":     func(s *subject[T]) error { return s.merge(`{"metadata":{"finalizers":null}}`) },
		"delete":      func(s *subject[T]) error { return s.delete(s.ctx, s.name, metav1.DeleteOptions{}) },
		"create as a dry run": func(s *subject[T]) error {
			return errorOf(s.create(s.ctx, s.fresh(metav1.ObjectMeta{Name: s.name}), metav1.CreateOptions{DryRun: []string{metav1.DryRunAll}}))
		},
		"replace": func(s *subject[T]) error {
			_ = s.delete(s.ctx, s.name, metav1.DeleteOptions{}) // There may be none.
			return errorOf(s.make(s.name))
		},
		"annotate by version": func(s *subject[T]) error {
			return s.merge(`{"metadata":{"resourceVersion":%q,"annotations":{"a":"b"}}}`, s.known.GetResourceVersion())
		},
		"fill annotations":     func(s *subject[T]) error { return s.merge(`{"metadata":{"annotations":{"f":%q}}}`, filler) },
		"overfill annotations": func(s *subject[T]) error { return s.merge(`{"metadata":{"annotations":{"f":%q}}}`, filler+"x") },
		"have refused":         func(s *subject[T]) error { return s.merge(`{"metadata":{"labels":{%q:%q}}}`, policyLabel, refuse) },
		"have mutated":         func(s *subject[T]) error { return s.merge(`{"metadata":{"labels":{%q:%q}}}`, policyLabel, mutate) },
		"have left alone":      func(s *subject[T]) error { return s.merge(`{"metadata":{"labels":{%q:null}}}`, policyLabel) },
		"delete by UID": func(s *subject[T]) error {
			return s.delete(s.ctx, s.name, *metav1.NewPreconditionDeleteOptions(string(s.known.GetUID())))
		},
		"delete by version": func(s *subject[T]) error {
			return s.delete(s.ctx, s.name, *metav1.NewRVDeletionPrecondition(s.known.GetResourceVersion()))
		},
	}
}

func describe[T metav1.Object](r resource[T], o metav1.Object) string {
	words := []string{fmt.Sprint("g", o.GetGeneration())}
	if o.GetLabels()["of"] == "" {
		words = append(words, "unlabelled")
	}
	if o.GetLabels()[policyLabel] == mutated {
		words = append(words, mutated)
	}
	if len(o.GetFinalizers()) > 0 {
		words = append(words, "held")
	}
	if grace := o.GetDeletionGracePeriodSeconds(); o.GetDeletionTimestamp() != nil {
		words = append(words, fmt.Sprint("deleting/", *grace))
	}
	return strings.Join(append(words, r.describe(o)...), " ")
}

var subjects atomic.Int64

// play returns a player for a resource. An outcome is the error's reason, or "ok", and then
// the object as it stands, "same" if its version is, or "gone".
func play[T metav1.Object](r resource[T], operations map[string]operation[T]) player {
	return func(t *testing.T, script []string) (lines []string) {
		s := &subject[T]{resource: r, ctx: t.Context(), name: fmt.Sprint("s", subjects.Add(1))}
		selected := metav1.ListOptions{LabelSelector: "of=" + s.name}
		from, version := must(r.list(s.ctx, selected)).GetResourceVersion(), ""
		for _, name := range script {
			outcome, state := "ok", "gone"
			if err := operations[name](s); err != nil {
				outcome = cmp.Or(string(apierrors.ReasonForError(err)), err.Error())
			}
			if o, err := r.get(s.ctx, s.name); err == nil && o.GetResourceVersion() == version {
				state = "same"
			} else if err == nil {
				state, version = describe(r, o), o.GetResourceVersion()
			}
			lines = append(lines, fmt.Sprintf("%s: %s, %s", name, outcome, state))
		}
		o, err := r.get(s.ctx, s.name)
		if listed := meta.LenList(must(r.list(s.ctx, selected))); (listed == 1) != (err == nil && o.GetLabels()["of"] != "") {
			t.Errorf("a list has %d objects after %q", listed, lines)
		}
		return append(lines, "watch: "+strings.Join(s.events(t, from), ", "))
	}
}

// events returns all that a watch from a version brings. Their versions must rise.
func (s *subject[T]) events(t *testing.T, from string) (events []string) {
	watcher := must(s.watch(s.ctx, metav1.ListOptions{LabelSelector: "of=" + s.name, ResourceVersion: from}))
	defer watcher.Stop()
	last := must(s.make(s.name + "-last"))
	for {
		event := next(t, watcher.ResultChan())
		o := event.Object.(metav1.Object)
		if o.GetUID() == last.GetUID() {
			return events
		}
		version := o.GetResourceVersion()
		if cmp.Or(cmp.Compare(len(version), len(from)), cmp.Compare(version, from)) <= 0 {
			t.Errorf("version %s came after %s", version, from)
		}
		from, events = version, append(events, string(event.Type)+" "+describe(s.resource, o))
	}
}

// checkResource checks that a resource behaves the same in the model as on the real server.
func checkResource[T metav1.Object](t *testing.T, connect func(*rest.Config) resource[T], own map[string]operation[T], contracts map[string]string) {
	t.Parallel()
	operations := commonOperations[T]()
	maps.Copy(operations, own)
	// A series begins with the first, and must come by a fresh object often.
	names := append([]string{"create held", "create", "read", "read"}, slices.Sorted(maps.Keys(operations))...)
	// Full annotations would make every later operation of a series slow.
	names = slices.DeleteFunc(names, func(name string) bool { return strings.HasSuffix(name, "fill annotations") })
	checkBoth(t, play(connect(modelAPI), operations), play(connect(realAPI), operations), contracts, names)
}
