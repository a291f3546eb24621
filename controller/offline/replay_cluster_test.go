package offline

import (
	"encoding/json"
	"fmt"
	"net/http"
	"os"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/rest"

	"oarlock.dev/oarlock/controller/api"
	"oarlock.dev/oarlock/controller/internal/clustertest"
	"oarlock.dev/oarlock/controller/internal/config"
	"oarlock.dev/oarlock/controller/internal/persistence/archive"
	"oarlock.dev/oarlock/controller/internal/store"
	"oarlock.dev/oarlock/internal/dbtest"
	"oarlock.dev/oarlock/internal/install"
)

// onlyReads fails a test for any request that could write.
type onlyReads struct {
	t    *testing.T
	next http.RoundTripper
}

func (o onlyReads) RoundTrip(r *http.Request) (*http.Response, error) {
	if r.Method != http.MethodGet {
		o.t.Errorf("%s %s", r.Method, r.URL)
	}
	return o.next.RoundTrip(r)
}

// history is a cluster with an archive, into which a test puts copies of one run of Argo's.
type history struct {
	*testing.T
	cluster *rest.Config
	kube    *store.Kube
	archive *archive.Archive
}

const namespace = metav1.NamespaceDefault

func (h *history) check(err error) {
	h.Helper()
	if err != nil {
		h.Fatal(err)
	}
}

func newHistory(t *testing.T) *history {
	server := dbtest.PostgreSQL(t)
	server.Create("history")
	h := &history{T: t, cluster: clustertest.Start(t)}
	var err error
	h.kube, err = store.NewCommandKube(h.cluster)
	h.check(err)
	settings := &corev1.ConfigMap{Data: map[string]string{"persistence": "{archive: true, nodeStatusOffLoad: true, " + server.Settings("history", "login") + "}\n"}}
	login := &corev1.Secret{StringData: map[string]string{"username": dbtest.User, "password": dbtest.Password}}
	settings.Name, login.Name = install.ArgoConfigMap, "login"
	_, err = h.kube.Core().ConfigMaps(namespace).Create(t.Context(), settings, metav1.CreateOptions{})
	h.check(err)
	_, err = h.kube.Core().Secrets(namespace).Create(t.Context(), login, metav1.CreateOptions{})
	h.check(err)
	cfg, _, err := config.Parse(settings.Data, config.Settings{})
	h.check(err)
	h.archive, err = archive.Open(cfg.Persistence, archive.Scope{}, dbtest.Login{})
	h.check(err)
	t.Cleanup(h.archive.Close)
	return h
}

// create stores a recorded workflow after an edit, and its pods.
func (h *history) create(file string, edit func(*api.Workflow)) *store.Object {
	text, err := os.ReadFile("../internal/offline/replay/testdata/" + file)
	h.check(err)
	var list struct{ Items []json.RawMessage }
	wf := &api.Workflow{}
	h.check(json.Unmarshal(text, &list))
	h.check(json.Unmarshal(list.Items[0], wf))
	edit(wf)
	wf.UID, wf.ResourceVersion = "", ""
	text, err = json.Marshal(wf)
	h.check(err)
	created, err := h.kube.CreateWorkflow(h.Context(), namespace, text)
	h.check(err)
	for _, item := range list.Items[1:] {
		p := &corev1.Pod{}
		h.check(json.Unmarshal(item, p))
		p.UID, p.ResourceVersion, p.OwnerReferences[0].UID = "", "", created.UID
		_, err := h.kube.Core().Pods(namespace).Create(h.Context(), p, metav1.CreateOptions{})
		h.check(err)
	}
	return created
}

func (h *history) expect(r Replayer, archived bool, want string) {
	h.Helper()
	cluster := rest.CopyConfig(h.cluster)
	cluster.Wrap(func(next http.RoundTripper) http.RoundTripper { return onlyReads{h.T, next} })
	r.ArgoNamespace = namespace
	var got []string
	err := r.Cluster(h.Context(), cluster, archived, func(record Record) {
		v := record.Replay()
		got = append(got, fmt.Sprintf("%d differences, %d not judged, pods %t", len(v.Differences), len(v.NotJudged), v.Pods > 0))
	})
	if err != nil {
		got = append(got, err.Error())
	}
	if text := strings.Join(got, "; "); !strings.HasPrefix(text, want) || err == nil && text != want {
		h.Errorf("got %q, want %q", text, want)
	}
}

func TestReplayOfAClusterAndItsArchive(t *testing.T) {
	h := newHistory(t)
	const same, withoutPods = "0 differences, 0 not judged, pods true", "0 differences, 0 not judged, pods false"
	h.expect(Replayer{}, true, "ERROR: relation") // It has not made the tables.

	first := h.create("same-with-pods.json", func(wf *api.Workflow) { wf.Labels["is"] = "first" })
	h.create("same-daemon.json", func(wf *api.Workflow) { delete(wf.Labels, api.LabelCompleted) })
	h.expect(Replayer{}, false, same)
	h.expect(Replayer{Namespace: "other"}, false, "")
	h.expect(Replayer{Selector: "is=second"}, false, "")

	whole, err := h.kube.Get(t.Context(), store.Workflows, namespace, first.Name)
	h.check(err)
	h.check(h.archive.Put(t.Context(), whole))
	h.expect(Replayer{}, true, withoutPods)
	h.expect(Replayer{Selector: "is=second"}, true, "")
	h.expect(Replayer{Database: "nonsense"}, true, `the database's address "nonsense" is not HOST:PORT`)

	var nodes []byte
	offloaded := h.create("same-suspend.json", func(wf *api.Workflow) {
		nodes, _ = json.Marshal(wf.Status.Nodes)
		version, err := h.archive.SaveNodes(t.Context(), store.Key{}, nodes) // This only learns the version.
		h.check(err)
		wf.Labels["is"], wf.Status.Nodes, wf.Status.OffloadNodeStatusVersion = "second", nil, version
	})
	h.expect(Replayer{Selector: "is=second"}, false, "0 differences, 1 not judged, pods false")
	_, err = h.archive.SaveNodes(t.Context(), offloaded.Key(), nodes)
	h.check(err)
	h.expect(Replayer{Selector: "is=second"}, false, withoutPods)
}
