package e2e

import (
	"database/sql"
	"encoding/json"
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"syscall"
	"testing"

	authenticationv1 "k8s.io/api/authentication/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"

	"oarlock.dev/oarlock/controller/api"
	"oarlock.dev/oarlock/deploy/local"
	"oarlock.dev/oarlock/internal/dbtest"
	"oarlock.dev/oarlock/internal/install"
	"oarlock.dev/oarlock/test/internal/rig"
	"oarlock.dev/oarlock/test/internal/witness"
)

// program returns one of Argo's programs, which a variable names.
func program(t *testing.T, variable string) string {
	path := os.Getenv(variable)
	if path == "" {
		t.Skipf("this needs Argo's own program, in %s", variable)
	}
	return path
}

// serve runs a program until the test ends, or stop is called.
func serve(t *testing.T, env []string, argv ...string) (stop func()) {
	log, err := os.Create(filepath.Join(t.TempDir(), "log"))
	rig.Check(t, err)
	command := exec.Command(argv[0], append(argv[1:], "--kubeconfig", cluster.Kubeconfig(), "--namespace", local.Namespace)...)
	command.Env, command.Stdout, command.Stderr = append(os.Environ(), env...), log, log
	rig.Check(t, command.Start())
	stop = sync.OnceFunc(func() { _, _, _ = command.Process.Kill(), command.Wait(), log.Close() })
	t.Cleanup(func() {
		if stop(); t.Failed() {
			text, _ := os.ReadFile(log.Name())
			t.Logf("%s said:\n%s", argv[0], text[max(0, len(text)-3000):])
		}
	})
	return stop
}

// argo runs the CLI in a namespace, and returns what it prints.
func argo(t *testing.T, ns *rig.Namespace, env []string, args ...string) []byte {
	t.Helper()
	command := exec.CommandContext(t.Context(), program(t, "OARLOCK_TEST_ARGO"), append(args, "--namespace", ns.Name)...)
	var complaint strings.Builder
	command.Env, command.Stderr = append(append(os.Environ(), "KUBECONFIG="+cluster.Kubeconfig()), env...), &complaint
	output, err := command.Output()
	if err != nil {
		t.Fatalf("argo %s: %v\n%s", args, err, &complaint)
	}
	return output
}

// argoServer starts Argo Server, and returns the variables that send the CLI through it with the replicas' rights.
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
		ns.Await(name, "the archive", func(wf witness.Workflow) bool { return wf.Labels[api.LabelArchiving] == api.ArchiveDone })
	}
	// A database that Oarlock sets up, to compare with Argo's.
	ours := persist(t, server, "oarlock", "")
	awaitDatabase(t, fleet, "oarlock")
	awaitArchive(ns.Submit("in-another-database", "", instant))
	rig.Check(t, ns.WorkflowAPI.Delete(t.Context(), "in-another-database", metav1.DeleteOptions{}))
	replicas := fleet.Running()
	for _, r := range replicas {
		rig.Check(t, r.Signal(syscall.SIGKILL))
		<-r.Done()
	}

	theirs := persist(t, server, "argo", "")
	stop := serve(t, []string{"LEADER_ELECTION_DISABLE=true", "ALWAYS_OFFLOAD_NODE_STATUS=true", "DEFAULT_REQUEUE_TIME=1s"},
		controller, "--namespaced", "--managed-namespace", ns.Name, "--executor-image", "unused")
	awaitArchive(ns.Submit("by-argo", "", instant))
	ns.Submit("by-both", "", steps("first", "approve"), "{name: first, suspend: {duration: '0'}}", "{name: approve, suspend: {}}")
	ns.Await("by-both", "its first step's end", func(wf witness.Workflow) bool {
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
	ns.Await("by-both", "a replica's write", func(wf witness.Workflow) bool { return writer(wf) != "" })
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

// schemaOf describes a database's version, columns and indexes.
func schemaOf(t *testing.T, server *dbtest.Server, db *sql.DB, history string) []string {
	const columns = "select concat_ws(' ', table_name, column_name, data_type, character_maximum_length, is_nullable, column_default) from information_schema.columns where table_schema = "
	queries := []string{columns + "'public'", "select indexdef from pg_indexes where schemaname = 'public'"}
	if server.Kind == "mysql" {
		queries = []string{
			columns + "database()",
			"select concat_ws(' ', table_name, index_name, seq_in_index, column_name, collation, non_unique) from information_schema.statistics where table_schema = database()",
		}
	}
	all := slices.Concat(column(t, db, "select schema_version from "+history), column(t, db, queries[0]), column(t, db, queries[1]))
	slices.Sort(all)
	return all
}

func TestArgoCron(t *testing.T) {
	program(t, "OARLOCK_TEST_ARGO")
	c := newCrons(t, sideBySide(t))
	file := filepath.Join(t.TempDir(), "cron.yaml")
	write := func(fields string) {
		rig.Check(t, os.WriteFile(file, fmt.Appendf(nil, "apiVersion: %s\nkind: CronWorkflow\nmetadata: {name: tick}\n"+
			"spec: {schedules: ['@every 2s'], workflowSpec: {entrypoint: main, templates: [%s]}, %s}", api.APIVersion, instant, fields), 0o600))
	}
	cron := func(args ...string) string {
		return string(argo(t, c.Namespace, nil, append([]string{"cron"}, args...)...))
	}

	write("")
	cron("lint", file)
	cron("create", file)
	c.awaitAll("a success", func(o *unstructured.Unstructured) bool { return succeeded(o) > 0 })
	cron("suspend", "tick")
	before := c.awaitAll("a skipped slot", func(o *unstructured.Unstructured) bool {
		return strings.Contains(o.GetAnnotations()[api.AnnotationSkipped], "Suspended")
	})
	expectText(t, "argo cron get", cron("get", "tick"), "LastScheduledTime:")
	expectText(t, "argo cron list", cron("list"), "tick")
	cron("resume", "tick")
	c.awaitAll("more successes", func(o *unstructured.Unstructured) bool { return succeeded(o) > succeeded(&before[0])+1 })

	// Argo's update has no second try after a conflict, so the record is first brought to rest.
	_, err := c.api.Patch(t.Context(), "tick", types.MergePatchType, []byte(`{"spec":{"stopStrategy":{"expression":"true"}}}`), metav1.PatchOptions{})
	rig.Check(t, err)
	c.awaitAll("the stop", stopped)
	write("stopStrategy: {expression: cronworkflow.succeeded > 0}")
	cron("update", file)
	c.awaitAll("a new start, and its stop", func(o *unstructured.Unstructured) bool { return stopped(o) && succeeded(o) > 0 })
	c.starts()
	cron("delete", "tick")
}
