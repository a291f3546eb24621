//go:build unix

package lookup

import (
	"bytes"
	"compress/gzip"
	"context"
	"database/sql"
	"encoding/base64"
	"encoding/json"
	"fmt"
	"net"
	"slices"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/util/uuid"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/rest"
	"sigs.k8s.io/yaml"

	"oarlock.dev/oarlock/controller/api"
	"oarlock.dev/oarlock/controller/internal/clustertest"
	"oarlock.dev/oarlock/controller/internal/config"
	"oarlock.dev/oarlock/controller/internal/persistence/archive"
	"oarlock.dev/oarlock/controller/internal/store"
	"oarlock.dev/oarlock/internal/dbtest"
)

func TestMain(m *testing.M) { clustertest.Run(m) }

// A fixture is a namespace, which also holds its own settings.
type fixture struct {
	*testing.T
	namespace string
	warnings  []string
	// These are nil unless it has a database.
	db      *sql.DB
	server  *dbtest.Server
	archive *archive.Archive
}

func newFixture(t *testing.T) *fixture {
	f := &fixture{T: t}
	f.namespace = f.create(`{apiVersion: v1, kind: Namespace, metadata: {generateName: test-}}`).GetName()
	return f
}

func (f *fixture) check(err error) {
	f.Helper()
	if err != nil {
		f.Fatal(err)
	}
}

func (f *fixture) create(format string, args ...any) *unstructured.Unstructured {
	f.Helper()
	o := &unstructured.Unstructured{}
	f.check(yaml.Unmarshal(fmt.Appendf(nil, format, args...), o))
	resource, _ := meta.UnsafeGuessKindToResource(o.GroupVersionKind())
	o, err := dynamic.NewForConfigOrDie(clustertest.SharedConfig()).Resource(resource).Namespace(f.namespace).Create(f.Context(), o, metav1.CreateOptions{})
	f.check(err)
	return o
}

func (f *fixture) await(holds func() bool) {
	f.Helper()
	f.check(wait.PollUntilContextTimeout(f.Context(), 50*time.Millisecond, 2*time.Minute, true, func(context.Context) (bool, error) { return holds(), nil }))
}

// A run describes a workflow. Its fields are YAML without the braces.
type run struct {
	name, labels, metadata, spec, status string
	phase                                api.Phase
}

func (r run) text() string {
	more := func(fields string) string { return strings.TrimSuffix(", "+fields, ", ") }
	return fmt.Sprintf(`{apiVersion: argoproj.io/v1alpha1, kind: Workflow, metadata: {name: %s, labels: {%s: %q%s}%s}, spec: {%s}, status: {phase: %[3]q%[7]s}}`,
		r.name, api.LabelPhase, r.phase, more(r.labels), more(r.metadata), r.spec, more(r.status))
}

func (f *fixture) live(r run) *unstructured.Unstructured { f.Helper(); return f.create("%s", r.text()) }

// archived puts a run in the archive alone.
func (f *fixture) archived(r run, created time.Time) {
	f.Helper()
	o := &unstructured.Unstructured{}
	f.check(yaml.Unmarshal([]byte(r.text()), o))
	o.SetNamespace(f.namespace)
	o.SetUID(uuid.NewUUID())
	o.SetCreationTimestamp(metav1.NewTime(created))
	f.put(o)
}

func (f *fixture) put(o *unstructured.Unstructured) {
	f.Helper()
	text, err := o.MarshalJSON()
	f.check(err)
	object := &store.Object{}
	f.check(json.Unmarshal(text, object))
	f.check(f.archive.Put(f.Context(), object))
}

// configure writes the settings, with the database at a port.
func (f *fixture) configure(name string, port int) string {
	settings := "{archive: true, " + f.server.Settings(strings.ReplaceAll(f.namespace, "-", "_"), "login") + "}"
	settings = strings.Replace(settings, fmt.Sprint("port: ", f.server.Port), fmt.Sprint("port: ", port), 1)
	f.create(`{apiVersion: v1, kind: ConfigMap, metadata: {name: %s}, data: {persistence: %q, parallelism: "no number"}}`, name, settings)
	return settings
}

func (f *fixture) useDatabase(server *dbtest.Server) {
	f.server = server
	f.db = server.Create(strings.ReplaceAll(f.namespace, "-", "_"))
	f.create(`{apiVersion: v1, kind: Secret, metadata: {name: login}, stringData: {username: %q, password: %q}}`, dbtest.User, dbtest.Password)
	cfg, err := config.ParseArchive(map[string]string{"persistence": f.configure("settings", server.Port)}, f.namespace)
	f.check(err)
	f.archive, err = archive.Open(cfg.Persistence, archive.Scope{}, dbtest.Login{})
	f.check(err)
	f.Cleanup(f.archive.Close)
	f.check(f.archive.Ready(f.Context()))
}

func (f *fixture) finder() *Finder { return f.finderWith(clustertest.SharedConfig(), "settings", "") }

func (f *fixture) finderWith(cluster *rest.Config, settings, database string) *Finder {
	finder, err := New(cluster, Options{
		ConfigMap: func(context.Context) (string, string) { return f.namespace, settings },
		Database:  database, Warn: func(text string) { f.warnings = append(f.warnings, text) },
	})
	f.check(err)
	f.Cleanup(finder.Close)
	return finder
}

func (f *fixture) one(name, selector string) *Found {
	f.Helper()
	found, err := f.finder().One(f.Context(), f.namespace, name, selector)
	f.check(err)
	return found
}

// expect checks the names of what was found. That of an archived workflow ends in a star.
func (f *fixture) expect(want string, all ...*Found) {
	f.Helper()
	var names []string
	for _, found := range all {
		names = append(names, found.Workflow.Name+map[bool]string{true: "*"}[found.Archived])
	}
	if got := strings.Join(names, " "); got != want {
		f.Errorf("found %q, want %q", got, want)
	}
}

func (f *fixture) expectMissing(want string, err error) {
	f.Helper()
	if !apierrors.IsNotFound(err) || !strings.Contains(err.Error(), want) {
		f.Errorf("the error is %v, want a NotFound that says %q", err, want)
	}
}

func TestALiveWorkflowComesWithItsNodesPodsAndEvents(t *testing.T) {
	f := newFixture(t)
	var packed bytes.Buffer
	zip := gzip.NewWriter(&packed)
	fmt.Fprint(zip, `{"w": {"id": "w", "name": "w", "type": "Pod", "templateName": "main"}}`)
	f.check(zip.Close())
	wf := f.live(run{name: "w", phase: api.Running, status: "compressedNodes: " + base64.StdEncoding.EncodeToString(packed.Bytes())})
	f.create(`{apiVersion: v1, kind: ServiceAccount, metadata: {name: step}}`)
	for name, owner := range map[string]any{"w-2": wf.GetUID(), "of-an-earlier-w": uuid.NewUUID()} {
		f.create(`{apiVersion: v1, kind: Pod, metadata: {name: %s, labels: {%s: w},
  ownerReferences: [{apiVersion: argoproj.io/v1alpha1, kind: Workflow, name: w, uid: %q, controller: true}]},
  spec: {serviceAccountName: step, containers: [{name: main, image: app}]}}`, name, api.LabelWorkflow, owner)
	}
	// The pod w is gone, and only its node tells of it.
	for _, pod := range []string{"w", "w-2", "of-an-earlier-w"} {
		f.create(`{apiVersion: v1, kind: Event, metadata: {name: %s}, involvedObject: {kind: Pod, namespace: %s, name: %[1]s}}`, pod, f.namespace)
	}
	found := f.one("w", "")
	var events []string
	for _, event := range found.Events {
		events = append(events, event.Name)
	}
	if len(found.Workflow.Status.Nodes) != 1 || found.Damage != nil || len(found.Pods) != 1 || found.Pods[0].Name != "w-2" ||
		!slices.Equal(events, []string{"w", "w-2"}) {
		t.Errorf("found nodes %v, %d pods, Events %v and damage %v", found.Workflow.Status.Nodes, len(found.Pods), events, found.Damage)
	}
	_, err := f.finder().One(t.Context(), f.namespace, "w", "team=other")
	f.expectMissing(`has no workflow "w" with the labels team=other, and no archive is configured`, err)
}

func TestALackOfRightsCostsOnlyDetail(t *testing.T) {
	f := newFixture(t)
	f.live(run{name: "w", phase: api.Running, status: "nodes: {w: {id: w, name: w, type: Pod}}"})
	f.live(run{name: "x", phase: api.Running, status: "offloadNodeStatusVersion: v"})
	f.create(`{apiVersion: rbac.authorization.k8s.io/v1, kind: Role, metadata: {name: r}, rules: [{apiGroups: [argoproj.io], resources: [workflows], verbs: [get, list]}]}`)
	f.create(`{apiVersion: rbac.authorization.k8s.io/v1, kind: RoleBinding, metadata: {name: r}, roleRef: {kind: Role, name: r}, subjects: [{kind: User, name: user}]}`)
	user := clustertest.SharedConfig()
	user.Impersonate.UserName = "user"
	finder := f.finderWith(user, "settings", "")
	var all []*Found
	f.await(func() bool {
		all, _ = finder.Many(t.Context(), f.namespace, api.LabelPhase, false)
		return all != nil
	})
	f.expect("w x", all...)
	if !all[0].PodsForbidden || all[0].Events != nil || all[0].Damage != nil || len(f.warnings) > 0 {
		t.Errorf("found %+v, with warnings %q", all[0], f.warnings)
	}
	if damage := fmt.Sprint(all[1].Damage); !strings.Contains(damage, "its nodes are in the database") {
		t.Errorf("the damage is %s", damage)
	}
	_, err := finder.One(t.Context(), f.namespace, "gone", "")
	f.expectMissing("The archive was not searched: you may not read ConfigMap "+f.namespace+"/settings", err)
}

func TestEventsOfAResubmittedNameGoByTheirTime(t *testing.T) {
	noon := time.Date(2026, 5, 1, 12, 0, 0, 0, time.UTC)
	at := func(minutes time.Duration) metav1.Time { return metav1.NewTime(noon.Add(minutes * time.Minute)) }
	named := func(created, finished metav1.Time) *Found {
		return &Found{Workflow: &api.Workflow{
			ObjectMeta: metav1.ObjectMeta{Namespace: "ns", Name: "w", CreationTimestamp: created},
			Status:     api.Status{FinishedAt: finished, Nodes: map[string]*api.Node{"w": {ID: "w", Name: "w", Type: api.TypePod}}},
		}}
	}
	first, second := named(at(0), at(5)), named(at(10), metav1.Time{})
	owners := indexPods([]*Found{first, second})
	for minutes, want := range map[time.Duration]*Found{-1: nil, 1: first, 7: nil, 11: second} {
		event := &corev1.Event{ObjectMeta: metav1.ObjectMeta{Namespace: "ns", CreationTimestamp: at(minutes)}, InvolvedObject: corev1.ObjectReference{Name: "w"}}
		if owners.of(event) != want {
			t.Errorf("the Event of minute %d has the wrong workflow", minutes)
		}
	}
}

func TestWithAnArchive(t *testing.T) {
	for kind, start := range map[string]func(testing.TB) *dbtest.Server{"postgresql": dbtest.PostgreSQL, "mysql": dbtest.MySQL, "mariadb": dbtest.MariaDB} {
		t.Run(kind, func(t *testing.T) {
			t.Parallel()
			server := start(t)
			for name, test := range map[string]func(*fixture){
				"one": theNewestIsFound, "labels": selectorsMeanTheSame, "offloaded": offloadedNodesAreLoaded,
				"last good": theLastGoodRunIsFound, "address": anotherAddressMayBeGiven, "older": anOlderArgosTablesAreRead,
			} {
				t.Run(name, func(t *testing.T) {
					f := newFixture(t)
					f.useDatabase(server)
					test(f)
				})
			}
		})
	}
}

func hoursAgo(hours time.Duration) time.Time { return time.Now().Add(-hours * time.Hour) }

func theNewestIsFound(f *fixture) {
	f.archived(run{name: "twice", phase: api.Failed, status: `message: "new\0"`}, hoursAgo(1))
	f.archived(run{name: "twice", phase: api.Succeeded}, hoursAgo(2))
	f.archived(run{name: "both", phase: api.Failed, labels: "team: a"}, hoursAgo(3))
	if found := f.one("twice", ""); !found.Archived || found.Workflow.Status.Message != "new\x00" {
		f.Errorf("found %+v", found.Workflow)
	}
	f.expect("twice*", f.one(Latest, ""))
	f.expect("both*", f.one(Latest, "team=a"))
	both := f.live(run{name: "both", phase: api.Failed})
	f.put(both)
	f.expect("both both", f.one("both", ""), f.one(Latest, ""))
	f.archived(run{name: "deleted-since", phase: api.Succeeded}, both.GetCreationTimestamp().Add(time.Minute))
	f.expect("deleted-since*", f.one(Latest, ""))

	_, err := f.finder().One(f.Context(), f.namespace, "' or ''='", "")
	f.expectMissing("and neither has the archive", err)
	_, err = f.finder().One(f.Context(), "default", "twice", "")
	f.expectMissing("and neither has the archive", err)
}

func selectorsMeanTheSame(f *fixture) {
	f.archived(run{name: "a", phase: api.Failed, labels: `team: x, size: "5"`}, hoursAgo(3))
	f.archived(run{name: "b", phase: api.Failed, labels: `team: X, size: big`}, hoursAgo(2))
	f.archived(run{name: "c", phase: api.Failed}, hoursAgo(1))
	f.put(f.live(run{name: "d", phase: api.Failed, labels: `team: x, size: "20", ` + api.LabelCompleted + `: "true"`}))
	f.live(run{name: "e", phase: api.Running, labels: "team: x"})
	for selector, want := range map[string]string{
		"": "d e", "team=x": "a* d e", "team!=x": "b* c*", "team in (X,y)": "b*", "team notin (x,X)": "c*", "!team": "c*", "TEAM": "",
		"team,size": "a* b* d", "size>4": "a* d", "size<10": "a*",
	} {
		all, err := f.finder().Many(f.Context(), f.namespace, selector, false)
		f.check(err)
		f.expect(want, all...)
	}
	all, err := f.finder().Many(f.Context(), f.namespace, "team=x", true)
	f.check(err)
	if f.expect("e", all...); len(f.warnings) > 0 {
		f.Error(f.warnings)
	}
}

func offloadedNodesAreLoaded(f *fixture) {
	wf := f.live(run{name: "w", phase: api.Running})
	version, err := f.archive.SaveNodes(f.Context(), store.Key{Namespace: f.namespace, Name: "w", UID: wf.GetUID()}, []byte(`{"w": {"id": "w"}}`))
	f.check(err)
	f.check(unstructured.SetNestedField(wf.Object, version, "status", "offloadNodeStatusVersion"))
	resource, _ := meta.UnsafeGuessKindToResource(wf.GroupVersionKind())
	_, err = dynamic.NewForConfigOrDie(clustertest.SharedConfig()).Resource(resource).Namespace(f.namespace).Update(f.Context(), wf, metav1.UpdateOptions{})
	f.check(err)
	if found := f.one("w", ""); found.Workflow.Status.Nodes["w"] == nil || found.Damage != nil {
		f.Errorf("found %+v", found)
	}
	f.live(run{name: "lost", phase: api.Running, status: "offloadNodeStatusVersion: v"})
	if f.one("lost", "").Damage == nil {
		f.Error("lost nodes went unnoticed")
	}
}

func theLastGoodRunIsFound(f *fixture) {
	lastGood := func(name string) (*Found, error) { return f.finder().LastGood(f.Context(), f.one(name, "")) }
	expect := func(name, want string) {
		f.Helper()
		found, err := lastGood(name)
		f.check(err)
		f.expect(want, found)
	}
	for kind, like := range map[string]run{
		"cron":      {labels: api.LabelCronWorkflow + ": nightly"},
		"label":     {labels: api.LabelWorkflowTemplate + ": train"},
		"ref":       {spec: "workflowTemplateRef: {name: etl}"},
		"cluster":   {spec: "workflowTemplateRef: {name: etl, clusterScope: true}"},
		"generated": {metadata: "generateName: generated-"},
	} {
		as := func(name string, phase api.Phase) run {
			like.name, like.phase = kind+"-"+name, phase
			return like
		}
		f.archived(as("first", api.Succeeded), hoursAgo(5))
		f.archived(as("good", api.Succeeded), hoursAgo(4))
		f.archived(as("bad", api.Failed), hoursAgo(3))
		f.archived(as("slow", api.Succeeded), hoursAgo(2))
		f.live(as("now", api.Failed))
		expect(kind+"-slow", kind+"-good*")
		expect(kind+"-now", kind+"-slow*")
		f.live(as("recent", api.Succeeded))
		f.live(as("next", api.Running))
		expect(kind+"-next", kind+"-recent")
		_, err := lastGood(kind + "-first")
		f.expectMissing("no run like "+kind+"-first", err)
	}
	f.live(run{name: "alone", phase: api.Failed})
	_, err := lastGood("alone")
	f.expectMissing("has no CronWorkflow, template or generateName", err)
}

func anotherAddressMayBeGiven(f *fixture) {
	f.archived(run{name: "old", phase: api.Failed}, hoursAgo(1))
	f.live(run{name: "new", phase: api.Running})
	closed, err := net.Listen("tcp", "127.0.0.1:0")
	f.check(err)
	f.configure("inside", closed.Addr().(*net.TCPAddr).Port)
	f.check(closed.Close())

	finder := f.finderWith(clustertest.SharedConfig(), "inside", "")
	_, err = finder.One(f.Context(), f.namespace, "old", "")
	f.expectMissing("give --database HOST:PORT", err)
	found, err := finder.One(f.Context(), f.namespace, Latest, "")
	f.check(err)
	if f.expect("new", found); len(f.warnings) != 1 {
		f.Errorf("the warnings are %q", f.warnings)
	}
	found, err = f.finderWith(clustertest.SharedConfig(), "inside", fmt.Sprint("127.0.0.1:", f.server.Port)).One(f.Context(), f.namespace, "old", "")
	f.check(err)
	f.expect("old*", found)
	if _, err := New(clustertest.SharedConfig(), Options{Database: "localhost"}); err == nil {
		f.Error("an address with no port was taken")
	}
}

// An older Argo has no column for a workflow's creation, writes JSON without a kind, and keeps it as text in PostgreSQL.
func anOlderArgosTablesAreRead(f *fixture) {
	statements := []string{"alter table argo_archived_workflows drop column creationtimestamp"}
	if f.server.Kind == "postgresql" {
		statements = append(statements, "alter table argo_archived_workflows alter column workflow type json")
	}
	for day, phase := range []api.Phase{api.Succeeded, api.Failed} {
		at := fmt.Sprintf("2024-05-0%d", day+1)
		workflow := fmt.Sprintf(`{"metadata": {"namespace": %q, "name": "w%d", "uid": "%[2]d", "creationTimestamp": "%sT12:00:00Z"},
			"spec": {"workflowTemplateRef": {"name": "etl"}}, "status": {"phase": %q, "nodes": {"n": {"id": "n"}}}}`, f.namespace, day, at, phase)
		statements = append(statements, fmt.Sprintf(`insert into argo_archived_workflows
			(clustername, instanceid, namespace, name, uid, phase, startedat, finishedat, workflow)
			values ('default', '', '%s', 'w%d', '%[2]d', '%s', '%s 12:00:00', '%[4]s 12:01:00', '%s')`, f.namespace, day, phase, at, workflow))
	}
	for _, statement := range statements {
		_, err := f.db.ExecContext(f.Context(), statement)
		f.check(err)
	}
	latest := f.one(Latest, "")
	good, err := f.finder().LastGood(f.Context(), latest)
	f.check(err)
	if f.expect("w1* w0*", latest, good); len(latest.Workflow.Status.Nodes) != 1 || latest.Damage != nil {
		f.Errorf("found %+v", latest)
	}
}

func TestTheLatestWithinOneSecond(t *testing.T) {
	f := newFixture(t)
	// Of a pair, a is written first. The ticks are when each one's step began.
	for i, c := range []struct {
		ticks []int
		want  string
	}{{nil, "b"}, {[]int{20, 70}, "b"}, {[]int{70, 20}, "a"}} {
		var set string
		for try, tied := 0, false; !tied; try++ {
			set = fmt.Sprintf("set-%d-%d-", i, try)
			var created []int64
			for j, name := range []string{"a", "b"} {
				r := run{name: set + name, labels: "set: " + set + "x", phase: api.Succeeded}
				if c.ticks != nil {
					r.metadata = fmt.Sprintf("annotations: {%s: '1 1000;.=%d,q1,r1'}", api.AnnotationTimeline, c.ticks[j])
					r.status = fmt.Sprintf("nodes: {%s: {id: %[1]s, name: %[1]s, type: Pod, phase: Succeeded}}", r.name)
				}
				created = append(created, f.live(r).GetCreationTimestamp().Unix())
			}
			tied = created[0] == created[1]
		}
		f.warnings = nil
		if f.expect(set+c.want, f.one(Latest, "set="+set+"x")); !strings.Contains(fmt.Sprint(f.warnings), "in the same second") {
			t.Errorf("the warnings are %q", f.warnings)
		}
	}
}
