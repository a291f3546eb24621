package cron

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"log/slog"
	"testing"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"
	"sigs.k8s.io/yaml"

	"oarlock.dev/oarlock/controller/api"
	"oarlock.dev/oarlock/controller/internal/clustertest"
	"oarlock.dev/oarlock/controller/internal/config"
	"oarlock.dev/oarlock/controller/internal/store"
)

// These tests drive schedulers by hand, on a clock of their own, against a real API server
// on which nothing else runs.
var (
	kube  *store.Kube
	admin rest.Interface
)

func TestMain(m *testing.M) {
	access := clustertest.SharedConfig()
	kube, admin = must(store.NewKube(access, must(rest.HTTPClientFor(access)))), kubernetes.NewForConfigOrDie(access).RESTClient()
	clustertest.Run(m)
}

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

// world is one CronWorkflow, which is due every hour. Its scheduled times are called hours, and numbered from 1.
type world struct {
	*testing.T
	key store.Key
	now time.Time
	// zero is the hour before the first.
	zero time.Time
	// runs counts how often each hour's workflow was let run.
	runs map[int]int
}

const workflowSpec = "workflowSpec: {entrypoint: main, templates: [{name: main, suspend: {}}]}"

// newWorld takes more fields of the spec, which replace those that it has.
func newWorld(t *testing.T, fields string) *world {
	t.Parallel()
	body := must(yaml.YAMLToJSON(fmt.Appendf(nil, "{apiVersion: %s, kind: CronWorkflow, metadata: {generateName: c-, labels: {team: a}},"+
		" spec: {schedules: ['@every 1h'], %s, %s}}", api.APIVersion, workflowSpec, fields)))
	made := &store.Object{}
	reply := must(admin.Post().AbsPath("/apis", api.APIVersion, "namespaces/default/cronworkflows").Body(body).DoRaw(t.Context()))
	if err := json.Unmarshal(reply, made); err != nil {
		t.Fatal(err)
	}
	return &world{T: t, key: made.Key(), now: made.CreationTimestamp.Time, zero: made.CreationTimestamp.UTC(), runs: map[int]int{}}
}

func (w *world) Now() time.Time                                        { return w.now }
func (w *world) Config() *config.Config                                { return &config.Config{} }
func (w *world) Template(store.Resource, string, string) *store.Object { return nil }

func (w *world) hour(n int) time.Time { return w.zero.Add(time.Duration(n) * time.Hour) }

func (w *world) number(at time.Time) int { return int(at.Sub(w.zero) / time.Hour) }

func (w *world) cron() *store.Object {
	return must(kube.Get(w.Context(), store.CronWorkflows, w.key.Namespace, w.key.Name))
}

func (w *world) record() record {
	_, r := decode(w.cron())
	return r
}

func (w *world) edit(spec string) {
	must(kube.Patch(w.Context(), store.CronWorkflows, w.key, store.Change{Spec: json.RawMessage(must(yaml.YAMLToJSON([]byte(spec))))}))
}

func (w *world) list() *store.ObjectList {
	return must(kube.List(w.Context(), store.Workflows, w.key.Namespace,
		metav1.ListOptions{LabelSelector: api.LabelCronWorkflow + "=" + w.key.Name}))
}

// child returns nil if the hour has no workflow.
func (w *world) child(n int) *store.Object {
	for _, wf := range w.list().Items {
		if childOf(wf).scheduled.Equal(w.hour(n)) {
			return wf
		}
	}
	return nil
}

func (w *world) label(n int, labels map[string]*string) {
	must(kube.Patch(w.Context(), store.Workflows, w.child(n).Key(), store.Change{Labels: labels}))
}

func (w *world) finish(n int, phase api.Phase) {
	must(kube.Patch(w.Context(), store.Workflows, w.child(n).Key(), store.Change{
		Labels:      map[string]*string{api.LabelCompleted: new("true"), api.LabelPhase: new(string(phase))},
		Annotations: map[string]*string{api.AnnotationFinished: new(api.Ending{At: w.now}.String())},
	}))
}

func (w *world) delete(n int) {
	wf := w.child(n)
	if err := kube.DeleteWorkflow(w.Context(), wf.Key(), wf.ResourceVersion, ""); err != nil {
		w.Fatal(err)
	}
}

// expect checks which hours have workflows, and which were skipped, as in "1 2" and "3-4:Missed".
func (w *world) expect(children, skips string) {
	w.Helper()
	var gotChildren, gotSkips []string
	for _, wf := range w.list().Items {
		gotChildren = append(gotChildren, fmt.Sprint(w.number(childOf(wf).scheduled), map[bool]string{true: "(held)"}[childOf(wf).held]))
	}
	for _, s := range w.record().skips {
		gotSkips = append(gotSkips, fmt.Sprintf("%d-%d:%s", w.number(s.From), w.number(s.To), s.Reason))
	}
	if got, want := fmt.Sprint(gotChildren, gotSkips), fmt.Sprintf("[%s] [%s]", children, skips); got != want {
		w.Fatalf("workflows and skips are %s, want %s\n%s", got, want, w.cron().JSON)
	}
}

// owner is one term. Its cache learns only when it is told to look.
type owner struct {
	store.Objects
	*Scheduler
	w *world
	// writes counts its writes. The one numbered cutAt gets no reply, and lands if landing is set.
	writes, cutAt int
	landing       bool
	// refusal, if set, is the answer to each creation.
	refusal  error
	outcomes []Outcome
}

func (w *world) newOwner() *owner {
	o := &owner{Objects: kube, w: w}
	o.Scheduler = New(Options{
		API: o, Cache: NewCache(), Env: w, Zone: time.UTC, Log: slog.New(slog.DiscardHandler),
		Notify: func(_ context.Context, _ store.Key, outcome Outcome) { o.outcomes = append(o.outcomes, outcome) },
	})
	return o.look()
}

func (o *owner) look() *owner {
	children := o.w.list()
	o.Cache.CronSeen(o.w.cron())
	o.Cache.ChildrenListed(children.Items, store.VersionOf(children.ResourceVersion))
	return o
}

// reconcile reconciles until none is due at once, and returns when the next is.
func (o *owner) reconcile() time.Time {
	for {
		if next := o.Reconcile(o.w.Context(), o.w.key); next.IsZero() || next.After(o.w.now) {
			return next
		}
	}
}

// at moves the clock to some time after an hour, looks, and reconciles.
func (o *owner) at(hour int, after time.Duration) time.Time {
	o.w.now = o.w.hour(hour).Add(after)
	return o.look().reconcile()
}

func (o *owner) write(do func() (*store.Object, error)) (*store.Object, error) {
	if o.writes++; o.writes != o.cutAt {
		return do()
	}
	if o.landing {
		_, _ = do()
	}
	return nil, errors.New("EOF")
}

func (o *owner) CreateWorkflow(ctx context.Context, namespace string, body []byte) (*store.Object, error) {
	if o.refusal != nil {
		return nil, o.refusal
	}
	return o.write(func() (*store.Object, error) { return kube.CreateWorkflow(ctx, namespace, body) })
}

func (o *owner) Patch(ctx context.Context, resource store.Resource, key store.Key, change store.Change) (*store.Object, error) {
	return o.write(func() (*store.Object, error) {
		before, _ := kube.Get(ctx, resource, key.Namespace, key.Name)
		after, err := kube.Patch(ctx, resource, key, change)
		if err == nil && childOf(before).held && !childOf(after).held {
			o.w.runs[o.w.number(childOf(after).scheduled)]++
		}
		return after, err
	})
}
