package migration

import (
	"encoding/json"
	"fmt"
	"net"
	"testing"

	authenticationv1 "k8s.io/api/authentication/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	corev1 "k8s.io/client-go/applyconfigurations/core/v1"

	"oarlock.dev/oarlock/controller/api"
	"oarlock.dev/oarlock/deploy/local"
	"oarlock.dev/oarlock/internal/dbtest"
	"oarlock.dev/oarlock/internal/install"
	"oarlock.dev/oarlock/test/internal/invariants"
	"oarlock.dev/oarlock/test/internal/rig"
)

// archive is a PostgreSQL database that Argo sets up, and that each controller writes to in its turn.
type archive struct {
	t *testing.T
	// ns has only the workflows that add makes.
	ns *rig.Namespace
	// settings are the ConfigMap's persistence.
	settings string
	added    []invariants.Workflow
}

func newArchive(t *testing.T) *archive {
	server := dbtest.PostgreSQL(t)
	server.Create("argo")
	login := corev1.Secret("database", local.Namespace).WithStringData(map[string]string{"username": dbtest.User, "password": dbtest.Password})
	_, err := cluster.Kube.CoreV1().Secrets(local.Namespace).Apply(t.Context(), login, metav1.ApplyOptions{FieldManager: "test"})
	rig.Check(t, err)
	return &archive{t: t, ns: cluster.Namespace(t), settings: "archive: true\n" + server.Settings("argo", "database") + "\n"}
}

// add runs a workflow, and deletes it once it is archived. They all count as runs of one template, so each is the next one's estimate.
func (a *archive) add(name string) invariants.Workflow {
	a.t.Helper()
	object := a.ns.Object(name, "", "{name: main, steps: [[{name: pause, template: pause}]]}", "{name: pause, suspend: {duration: '2'}}")
	object.SetLabels(map[string]string{api.LabelWorkflowTemplate: "archived"})
	wf := a.ns.Await(a.ns.Create(object), "the archive", func(wf invariants.Workflow) bool { return wf.Labels[api.LabelArchiving] == api.ArchiveDone })
	rig.Check(a.t, a.ns.WorkflowAPI.Delete(a.t.Context(), name, metav1.DeleteOptions{}))
	a.added = append(a.added, wf)
	return wf
}

// expectServed checks that Argo Server lists and returns every workflow that was added.
func (a *archive) expectServed(t *testing.T) {
	port := fmt.Sprint(rig.FreePort(t))
	serve(t, "server", nil, "argo", "server", "--auth-mode", "client", "--secure=false", "--port", port)
	rig.Await(t, "Argo Server", func() bool {
		conn, err := net.Dial("tcp", "127.0.0.1:"+port)
		return err == nil && conn.Close() == nil
	})
	token, err := cluster.Kube.CoreV1().ServiceAccounts(local.Namespace).CreateToken(t.Context(), install.ServiceAccount, &authenticationv1.TokenRequest{}, metav1.CreateOptions{})
	rig.Check(t, err)
	env := []string{"ARGO_SERVER=127.0.0.1:" + port, "ARGO_SECURE=false", "ARGO_TOKEN=Bearer " + token.Status.Token}
	read := func(into any, args ...string) {
		rig.Check(t, json.Unmarshal([]byte(runArgo(t, a.ns.Name, env, append(args, "--output", "json")...)), into))
	}

	var list []api.Workflow
	read(&list, "archive", "list", "--selector", api.LabelWorkflowTemplate+"=archived")
	listed := map[string]api.Workflow{}
	for _, wf := range list {
		listed[wf.Name] = wf
	}
	for _, want := range a.added {
		var got api.Workflow
		read(&got, "archive", "get", string(want.UID))
		if got.Status.Phase != api.Succeeded || len(got.Status.Nodes) != len(want.Status.Nodes) {
			t.Errorf("argo archive get shows %s as %+v", want.Name, got.Status)
		}
		if row := listed[want.Name]; row.Status.Phase != api.Succeeded || !row.Status.FinishedAt.Equal(&want.Status.FinishedAt) || row.CreationTimestamp.IsZero() {
			t.Errorf("argo archive list shows %s as %+v", want.Name, row)
		}
	}
}
