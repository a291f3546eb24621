package e2e

import (
	"encoding/json"
	"fmt"
	"io"
	"net"
	"net/http"
	"slices"
	"strings"
	"testing"
	"time"

	authenticationv1 "k8s.io/api/authentication/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"oarlock.dev/oarlock/controller/api"
	"oarlock.dev/oarlock/deploy/local"
	"oarlock.dev/oarlock/internal/dbtest"
	"oarlock.dev/oarlock/internal/install"
	"oarlock.dev/oarlock/test/internal/invariants"
	"oarlock.dev/oarlock/test/internal/rig"
)

// argoServer starts Argo Server, and returns the variables that send the CLI through it with the replicas' permissions.
func argoServer(t *testing.T) []string {
	port := fmt.Sprint(rig.FreePort(t))
	address := "127.0.0.1:" + port
	// It finds the cluster for its clients' requests by the variable alone.
	serve(t, []string{"KUBECONFIG=" + cluster.Kubeconfig()}, program(t, "OARLOCK_TEST_ARGO"), "server", "--auth-mode", "client", "--secure=false", "--port", port)
	rig.Await(t, "Argo Server", func() bool {
		conn, err := net.Dial("tcp", address)
		return err == nil && conn.Close() == nil
	})
	token, err := cluster.Kube.CoreV1().ServiceAccounts(local.Namespace).CreateToken(t.Context(), install.ServiceAccount, &authenticationv1.TokenRequest{}, metav1.CreateOptions{})
	rig.Check(t, err)
	return []string{"ARGO_SERVER=" + address, "ARGO_SECURE=false", "ARGO_TOKEN=Bearer " + token.Status.Token}
}

func TestArgoServerReadsWhatBothControllersWrote(t *testing.T) {
	controller := program(t, "OARLOCK_TEST_ARGO_CONTROLLER")
	for kind, start := range map[string]func(testing.TB) *dbtest.Server{"postgresql": dbtest.PostgreSQL, "mysql": dbtest.MySQL} {
		t.Run(kind, func(t *testing.T) { takeOverFromArgo(t, controller, start(t)) })
	}
}

func takeOverFromArgo(t *testing.T, controller string, server *dbtest.Server) {
	fleet, ns := cluster.Fleet(t), cluster.Namespace(t)
	awaitArchive := func(name string) {
		ns.Await(name, "the archive", func(wf invariants.Workflow) bool { return wf.Labels[api.LabelArchiving] == api.ArchiveDone })
	}
	// A database that Oarlock sets up, to compare with Argo's.
	ours := persist(t, server, "oarlock", "")
	awaitDefaultLabel(t, fleet, cluster.Namespace(t), "database", "oarlock")
	awaitArchive(ns.Submit("in-another-database", "", instant))
	rig.Check(t, ns.WorkflowAPI.Delete(t.Context(), "in-another-database", metav1.DeleteOptions{}))
	replicas := fleet.Running()
	for _, r := range replicas {
		r.Kill()
	}

	theirs := persist(t, server, "argo", "")
	stop := serve(t, []string{"LEADER_ELECTION_DISABLE=true", "ALWAYS_OFFLOAD_NODE_STATUS=true", "DEFAULT_REQUEUE_TIME=1s"},
		controller, "--namespaced", "--managed-namespace", ns.Name, "--executor-image", "unused")
	awaitArchive(ns.Submit("by-argo", "", instant))
	ns.Submit("by-both", "", steps("first", "approve"), "{name: first, suspend: {duration: '0'}}", "{name: approve, suspend: {}}")
	ns.Await("by-both", "its first step's end", func(wf invariants.Workflow) bool {
		return wf.Status.Progress == "1/2" && wf.Status.OffloadNodeStatusVersion != ""
	})
	stop()
	if got, want := schemaOf(t, server, ours, "schema_history"), schemaOf(t, server, theirs, "schema_history"); !slices.Equal(got, want) {
		t.Errorf("Oarlock's schema is\n%s\nand Argo's\n%s", strings.Join(got, "\n"), strings.Join(want, "\n"))
	}

	for range replicas {
		_, err := fleet.Start(t.Context())
		rig.Check(t, err)
	}
	through := argoServer(t)
	get := func(args ...string) (wf api.Workflow) {
		rig.Check(t, json.Unmarshal(argo(t, ns, through, append(args, "-o", "json")...), &wf))
		return wf
	}
	ns.Await("by-both", "a replica's write", func(wf invariants.Workflow) bool { return writer(wf) != "" })
	argo(t, ns, through, "resume", "by-both")
	awaitAlive(ns, oversize(ns, "large", atOnce), "hold")
	if wf := get("get", "large"); len(wf.Status.Nodes) != oversizeNodes || ns.Workflow("large").Status.OffloadNodeStatusVersion == "" {
		t.Errorf("argo get shows %d nodes of %s", len(wf.Status.Nodes), ns.Describe("large"))
	}
	ns.Signal("large", "hold", "go")
	awaitDeletion(ns, "large")
	awaitArchive("by-both")

	var list []api.Workflow
	rig.Check(t, json.Unmarshal(argo(t, ns, through, "archive", "list", "-l", api.LabelPhase+"=Succeeded", "-o", "json"), &list))
	want := map[string]int{"by-argo": 1, "by-both": 5, "large": oversizeNodes}
	if len(list) != len(want) {
		t.Errorf("argo archive list shows %d workflows, want %d", len(list), len(want))
	}
	for _, listed := range list {
		for _, wf := range []api.Workflow{get("archive", "get", string(listed.UID)), get("get", listed.Name)} {
			if wf.Status.Phase != api.Succeeded || len(wf.Status.Nodes) != want[listed.Name] || !wf.Status.FinishedAt.Equal(&listed.Status.FinishedAt) {
				t.Errorf("%s is %q at %s with %d nodes, and listed at %s", listed.Name, wf.Status.Phase, wf.Status.FinishedAt, len(wf.Status.Nodes), listed.Status.FinishedAt)
			}
		}
	}
}

// On a real kubelet the artifact is 1 GiB, and the kernel kills a helper that takes more than 64 MiB.
func TestArgoServerServesALargeArtifactAndItsLog(t *testing.T) {
	program(t, "OARLOCK_TEST_ARGO")
	if cluster.Embedded() {
		t.Skip("this needs a kubelet that enforces limits")
	}
	const size, limit = 1 << 30, "resources: {limits: {memory: 64Mi}}"
	ns := withStore(t)
	name := ns.Submit("large", "archiveLogs: true, podGC: {strategy: OnPodCompletion, deleteDelayDuration: 0s}, "+
		"podSpecPatch: '{initContainers: [{name: init, "+limit+"}], containers: [{name: wait, "+limit+"}]}'",
		steps("make", "use, "+hands(from("make", "big"))),
		rig.Shell("make", fmt.Sprintf("echo hello; head -c %d /dev/urandom >/tmp/big; md5sum </tmp/big >/marks/sum", size), outputs("{name: big, path: /tmp/big, archive: {none: {}}}")),
		rig.Shell("use", "md5sum </tmp/big | cmp - /marks/sum", inputs("{name: big, path: /tmp/big}")))
	for limit := time.Now().Add(15 * time.Minute); !ns.Workflow(name).Status.Phase.Finished() && time.Now().Before(limit); {
		time.Sleep(time.Second) // A transfer shows no progress, which Expect would not wait for.
	}
	wf := ns.Expect(name, api.Succeeded)
	awaitNoPods(ns, name)
	for _, p := range ns.Pods(name) {
		for _, c := range slices.Concat(p.Status.InitContainerStatuses, p.Status.ContainerStatuses) {
			if end := c.State.Terminated; end != nil {
				t.Logf("%s of %s took %s", c.Name, p.Name, end.FinishedAt.Sub(end.StartedAt.Time))
			}
		}
	}

	address, token := argoServerAsAdmin(t, ns)
	fetch := func(what string, into io.Writer) int64 {
		request, err := http.NewRequestWithContext(t.Context(), http.MethodGet,
			fmt.Sprintf("http://%s/artifact-files/%s/workflows/%s/%s/outputs/%s", address, ns.Name, name, wf.Node("make").ID, what), nil)
		rig.Check(t, err)
		request.Header.Set("Authorization", "Bearer "+token)
		response, err := http.DefaultClient.Do(request)
		rig.Check(t, err)
		defer response.Body.Close()
		n, err := io.Copy(into, response.Body)
		rig.Check(t, err)
		return n
	}
	var log strings.Builder
	fetch("main-logs", &log)
	if log.String() != "hello\n" {
		t.Errorf("the log is %q", &log)
	}
	if got := fetch("big", io.Discard); got != size {
		t.Errorf("the artifact has %d bytes, want %d", got, size)
	}
}

// argoServerAsAdmin starts Argo Server, and returns a token that may do anything in the namespace.
func argoServerAsAdmin(t *testing.T, ns *rig.Namespace) (address, token string) {
	address = strings.TrimPrefix(argoServer(t)[0], "ARGO_SERVER=")
	empower(t, ns, "reader", "*")
	reply, err := cluster.Kube.CoreV1().ServiceAccounts(ns.Name).CreateToken(t.Context(), "reader", &authenticationv1.TokenRequest{}, metav1.CreateOptions{})
	rig.Check(t, err)
	return address, reply.Status.Token
}
