package e2e

import (
	"fmt"
	"log"
	"net"
	"os"
	"os/signal"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"oarlock.dev/oarlock/controller/api"
	"oarlock.dev/oarlock/internal/plugintest"
	"oarlock.dev/oarlock/test/internal/client"
	"oarlock.dev/oarlock/test/internal/rig"
)

// pluginProgram is where a pod finds the tests' own program, which is an artifact plugin under that name.
const pluginProgram = "/mnt/plugin"

func serveAsPlugin(socket string) {
	syscall.Umask(0) // The pod that deletes artifacts is another user.
	listener, err := net.Listen("unix", socket)
	if err != nil {
		log.Fatal(err)
	}
	stop := make(chan os.Signal, 1)
	signal.Notify(stop, syscall.SIGTERM)
	go func() { log.Fatal(plugintest.New(func(string, []byte) {}).Serve(listener)) }()
	<-stop
}

func TestArtifactPlugins(t *testing.T) {
	fleet, ns, store := cluster.Fleet(t), cluster.Namespace(t), t.TempDir()
	self, err := os.Executable()
	rig.Check(t, err)
	rig.Check(t, os.Chmod(store, 0o777))
	configure(t, fleet, ns, map[string]string{
		"artifactDrivers":    "[{name: files, image: files, connectionTimeoutSeconds: 60}, {name: broken, image: broken}]",
		"images":             "{files: {entrypoint: [" + pluginProgram + "]}, broken: {entrypoint: [sh, -c, exit 3]}}",
		"artifactRepository": "{archiveLogs: true, plugin: {name: files, configuration: /mnt/store, keyFormat: '{{workflow.name}}/{{pod.name}}'}}",
	})
	patch := fmt.Sprintf(`podSpecPatch: '{volumes: [{name: program, hostPath: {path: %q}}, {name: store, hostPath: {path: %q}}], containers: [{name: artifact-plugin-files,
		volumeMounts: [{name: program, mountPath: %s}, {name: store, mountPath: /mnt/store}]}]}'`, self, store, pluginProgram)
	stored := func(key string) string {
		content, _ := os.ReadFile(filepath.Join(store, key)) // What is missing is empty.
		return string(content)
	}

	ns.Submit("pass", patch+", artifactGC: {"+patch+"}", steps("make", "list", "use, "+hands(from("make", "file"), from("make", "tree"), "{name: global, from: '{{workflow.outputs.artifacts.shared}}'}")),
		rig.Shell("make", "echo one >/tmp/f; mkdir -p /marks/d/sub; echo two >/marks/d/sub/b; chmod 700 /marks/d; echo said",
			outputs("{name: file, path: /tmp/f, globalName: shared, artifactGC: {strategy: OnWorkflowDeletion}}", "{name: never, path: /tmp/never, optional: true}",
				"{name: tree, path: /marks/d, archive: {none: {}}, plugin: {name: files, configuration: /mnt/store, key: tree}}")),
		"{name: list, data: {source: {artifactPaths: {name: all, plugin: {key: tree}}}, transformation: [{expression: data}]}}",
		rig.Shell("use", `cd /in; test "$(cat file tree/sub/b part global | xargs)" = "one two two one" -a -n "$(find file -perm -666)"`,
			inputs("{name: file, path: /in/file}", "{name: tree, path: /in/tree}", "{name: global, path: /in/global}", "{name: part, path: /in/part, plugin: {key: tree/sub/b}}",
				"{name: never, path: /in/never, optional: true, plugin: {key: never}}")))
	ns.Submit("stopped", patch, rig.Shell("main", "echo last words; "+rig.Sleep))
	elsewhere := func(plugin string) string {
		return inputs("{name: a, path: /a, plugin: {name: " + plugin + ", configuration: c, key: k}}")
	}
	ns.Submit("broken", patch, rig.Shell("main", "", elsewhere("broken")))
	ns.Submit("unknown", patch, steps("first", "second"), rig.Shell("first", ""), rig.Shell("second", "", elsewhere("absent")))

	wf := ns.Expect("unknown", api.Failed)
	expectText(t, "the message", wf.Status.Message, `artifact driver "absent" not found`)
	if len(ns.Pods("unknown")) > 0 {
		t.Error("a pod was made for a workflow that names an unknown plugin")
	}
	expectText(t, "the message", ns.Expect("broken", api.Error).Status.Message, "artifact-plugin-broken: Error (exit code 3)")

	awaitAlive(ns, "stopped", "main")
	ns.Do("stopped", client.Action{Verb: client.Terminate})
	rig.Await(t, "the log of the stopped step", func() bool { return strings.HasPrefix(stored("stopped/stopped/main.log"), "last words") })

	wf = ns.Expect("pass", api.Succeeded)
	expectEndings(t, wf, api.TypePod, map[string]ending{"list": {api.Succeeded, `["tree/sub/b"]`}})
	file, log := artifact(wf.Node("make"), "file"), artifact(wf.Node("make"), "main-logs")
	if file.Plugin == nil || file.Complete() || stored(file.Key()) == "" || stored(log.Key()) != "said\n" || artifact(wf.Node("list"), "main-logs") == nil {
		t.Errorf("want bare keys of a stored file and logs in %s", ns.Describe("pass"))
	}
	rig.Await(t, "the plugins to end", func() bool {
		pods, err := ns.PodAPI.List(t.Context(), metav1.ListOptions{FieldSelector: "status.phase=" + string(corev1.PodRunning)})
		return err == nil && len(pods.Items) == 0
	})
	ns.Do("pass", client.Action{Verb: client.Delete})
	awaitDeletion(ns, "pass")
	if stored(file.Key()) != "" || stored("tree/sub/b") != "two\n" {
		t.Error("want only the artifact with a strategy to be deleted")
	}
}
