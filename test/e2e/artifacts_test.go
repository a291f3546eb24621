package e2e

import (
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"oarlock.dev/oarlock/controller/api"
	"oarlock.dev/oarlock/controller/api/storage"
	"oarlock.dev/oarlock/test/internal/client"
	"oarlock.dev/oarlock/test/internal/invariants"
	"oarlock.dev/oarlock/test/internal/rig"
)

// withStore starts a test whose namespace can use the cluster's default repository.
func withStore(t *testing.T) *rig.Namespace {
	t.Helper()
	ns := sideBySide(t)
	if !cluster.Embedded() {
		putSecret(t, ns, "my-minio-cred", map[string]string{"accesskey": "admin", "secretkey": "password"})
	}
	return ns
}

func inputs(artifacts ...string) string {
	return "inputs: {artifacts: [" + strings.Join(artifacts, ", ") + "]}"
}
func outputs(artifacts ...string) string {
	return "outputs: {artifacts: [" + strings.Join(artifacts, ", ") + "]}"
}
func hands(artifacts ...string) string {
	return "arguments: {artifacts: [" + strings.Join(artifacts, ", ") + "]}"
}

// from passes on a step's output under the same name.
func from(step, name string) string {
	return fmt.Sprintf("{name: %s, from: '{{@.%s.outputs.artifacts.%[1]s}}'}", name, step)
}

func artifact(n *api.Node, name string) *storage.Artifact {
	if n.Outputs == nil {
		return nil
	}
	return storage.Find(n.Outputs.Artifacts, name)
}

func TestArtifactsPassBetweenSteps(t *testing.T) {
	t.Parallel()
	for kind, chain := range chains {
		t.Run(kind, func(t *testing.T) {
			ns := withStore(t)
			name := ns.Submit("pass", "",
				chain("make", "use, "+hands(from("make", "file"), from("make", "tree"), from("make", "zipped"), from("make", "mounted"), from("make", "never"),
					"{name: part, from: '{{@.make.outputs.artifacts.bare}}', subPath: sub/b}",
					`{name: chosen, fromExpression: "1 > 2 ? @.make.outputs.artifacts.tree : @['make'].outputs.artifacts.file"}`,
					"{name: global, from: '{{workflow.outputs.artifacts.shared}}'}")),
				rig.Shell("make", "echo one >{{outputs.artifacts.file.path}}; mkdir -p /tmp/d/sub; echo two >/tmp/d/sub/b; ln -s sub/b /tmp/d/link; echo three >/marks/m",
					outputs("{name: file, path: /tmp/f, globalName: shared}", "{name: tree, path: /tmp/d}", "{name: zipped, path: /tmp/d/sub, archive: {zip: {}}}",
						"{name: bare, path: /tmp/d, archive: {none: {}}}", "{name: mounted, path: /marks/m}", "{name: never, path: /tmp/never, optional: true}")),
				rig.Shell("use", `cd /in; test "$(cat {{inputs.artifacts.file.path}} tree/link zipped/b /marks/in/m part chosen global raw | xargs)" = "one two two three two one one four" && test -x raw -a ! -e never`,
					inputs("{name: file, path: /in/file}", "{name: tree, path: /in/tree}", "{name: zipped, path: /in/zipped}", "{name: mounted, path: /marks/in/m}",
						"{name: part, path: /in/part}", "{name: chosen, path: /in/chosen}", "{name: global, path: /in/global}",
						"{name: never, path: /in/never, optional: true}", "{name: raw, path: /in/raw, mode: 493, raw: {data: four}}")))
			wf := ns.Expect(name, api.Succeeded)
			if a := artifact(wf.Node("make"), "file"); a == nil || a.Complete() || !strings.HasSuffix(a.Key(), "/file.tgz") {
				t.Errorf("the output is recorded as %+v, want a bare key", a)
			}
			if ref := wf.Status.ArtifactRepositoryRef; ref == nil || !ref.Default || !ref.Repository.Location().Complete() {
				t.Errorf("the repository is recorded as %+v", ref)
			}
		})
	}
}

func TestArtifactsLeaveNestedTemplatesAndReachHooks(t *testing.T) {
	ns := withStore(t)
	check := rig.Shell("use", `test "$(cat /tmp/in)" = one`, inputs("{name: file, path: /tmp/in}"))
	name := ns.Submit("nested", "arguments: {artifacts: [{name: seed, raw: {data: one}}]}",
		"{name: main, "+inputs("{name: seed}")+", steps: [[{name: inner, template: inner, "+hands("{name: seed, from: '{{inputs.artifacts.seed}}'}")+
			", hooks: {exit: {template: use, "+hands("{name: file, from: '{{steps.inner.outputs.artifacts.file}}'}")+"}}}]]}",
		"{name: inner, "+inputs("{name: seed}")+", dag: {tasks: [{name: copy, template: copy, "+hands("{name: seed, from: '{{inputs.artifacts.seed}}'}")+
			"}, {name: skipped, template: copy, when: 'false', "+hands("{name: seed, raw: {data: x}}")+"}]}, "+
			outputs("{name: file, from: '{{tasks.copy.outputs.artifacts.file}}'}", "{name: none, from: '{{tasks.skipped.outputs.artifacts.file}}'}")+"}",
		rig.Shell("copy", "cp /tmp/seed /tmp/file; "+rig.FailOnce, inputs("{name: seed, path: /tmp/seed}"), outputs("{name: file, path: /tmp/file}"), "retryStrategy: {limit: 1}"),
		check)
	wf := ns.Expect(name, api.Succeeded)
	ns.ExpectRuns(name, rig.Runs{"copy": 2, "use": 1})
	if hook := wf.Node("inner.onExit"); hook.Phase != api.Succeeded || artifact(wf.Node("inner"), "none") != nil {
		t.Error(ns.Describe(name))
	}
}

// A step that fails keeps its log too, and so does one of a namespace whose repository asks for every log.
func TestArchivedLogs(t *testing.T) {
	ns := withStore(t)
	name := ns.Submit("logs", "archiveLogs: true", steps("talk, continueOn: {failed: true}", "read, "+hands(from("talk", "main-logs"))),
		rig.Shell("talk", "echo out; echo err >&2; exit 3"),
		rig.Shell("read", `test "$(sort /tmp/log | xargs)" = "err out"`, inputs("{name: main-logs, path: /tmp/log}"), "archiveLocation: {archiveLogs: false}"))
	wf := ns.Expect(name, api.Succeeded)
	expectText(t, "the message", wf.Node("talk").Message, "main: Error (exit code 3)")
	if artifact(wf.Node("read"), "main-logs") != nil {
		t.Error("the template's own archiveLogs did not win")
	}

	repository := *wf.Status.ArtifactRepositoryRef.Repository
	repository.ArchiveLogs, repository.S3 = new(true), new(*repository.S3)
	repository.S3.KeyFormat = ns.Name + "/own/{{workflow.name}}"
	putConfigMap(t, ns, metav1.ObjectMeta{Name: storage.RepositoriesConfigMap, Annotations: map[string]string{storage.AnnotationDefaultRepository: "own"}},
		map[string]string{"own": asJSON(t, repository)})
	wf = ns.Expect(ns.Submit("own", "", rig.Shell("main", "echo >/tmp/f", outputs("{name: f, path: /tmp/f}"))), api.Succeeded)
	if log := artifact(wf.Node("own"), "main-logs"); log == nil || log.Key() != ns.Name+"/own/own/main.log" {
		t.Errorf("the log is recorded as %+v", log)
	}
	wf = ns.Expect(ns.Submit("unknown", "artifactRepositoryRef: {key: other}", instant), api.Error)
	expectText(t, "the message", wf.Status.Message, "failed to resolve artifact repository")
}

func TestAStoreThatFailsEndsTheNodeInError(t *testing.T) {
	const closed = "endpoint: '127.0.0.1:1', insecure: true, bucket: bucket, key: k, region: r"
	keys := func(secret string) string {
		return fmt.Sprintf("accessKeySecret: {name: %s, key: k}, secretKeySecret: {name: %[1]s, key: k}", secret)
	}
	impatient := func(container string) string {
		list := map[string]string{"init": "initContainers", "wait": "containers"}[container]
		return fmt.Sprintf(`podSpecPatch: '{%s: [{name: %s, env: [{name: EXECUTOR_RETRY_BACKOFF_STEPS, value: "1"}]}]}'`, list, container)
	}
	ns := withStore(t)
	putSecret(t, ns, "keys", map[string]string{"k": "v"})
	cases := map[string]struct{ fields, cause string }{
		"down-out":  {outputs("{name: a, path: /tmp/a, s3: {"+closed+", "+keys("keys")+"}}") + ", " + impatient("wait"), "connection refused"},
		"down-in":   {inputs("{name: a, path: /tmp/b, s3: {"+closed+", "+keys("keys")+"}}") + ", " + impatient("init"), "connection refused"},
		"no-secret": {outputs("{name: a, path: /tmp/a, s3: {" + closed + ", " + keys("missing") + "}}"), "missing"},
		"no-object": {inputs("{name: a, path: /tmp/b, s3: {key: no/such/key}}"), "artifact a failed to load"},
		"no-file":   {outputs("{name: a, path: /tmp/none}"), "no such file or directory"},
	}
	for name, c := range cases {
		ns.Submit(name, "", rig.Shell("main", "echo >/tmp/a", c.fields))
	}
	for name, c := range cases {
		n := ns.Expect(name, api.Error).Node(name)
		expectText(t, name, n.Message, c.cause)
		if artifact(n, "a") != nil {
			t.Errorf("%s records an artifact that was not stored", name)
		}
	}
}

func TestArtifactGC(t *testing.T) {
	ns := withStore(t)
	stored := func(wf invariants.Workflow) (names []string) {
		for _, a := range wf.Node("make").Outputs.Artifacts {
			if cluster.Embedded() && len(cluster.StoredKeys(t, a.Key())) > 0 || !cluster.Embedded() && !a.Deleted {
				names = append(names, a.Name)
			}
		}
		return names
	}
	maker := rig.Shell("make", "mkdir /tmp/d; echo | tee /tmp/d/a /tmp/d/b /tmp/f", outputs(
		"{name: early, path: /tmp/d, archive: {none: {}}, artifactGC: {strategy: OnWorkflowCompletion}}",
		"{name: late, path: /tmp/f}", "{name: kept, path: /tmp/f, artifactGC: {strategy: Never}}"))
	const onDeletion = "artifactGC: {strategy: OnWorkflowDeletion}"
	ns.Submit("finished", onDeletion, steps("make"), maker)
	ns.Submit("running", onDeletion, steps("make", "hold"), maker, rig.Shell("hold", rig.Sleep))
	ns.Submit("refused", "artifactGC: {strategy: OnWorkflowCompletion, serviceAccountName: missing, forceFinalizerRemoval: true}", steps("make"), maker)

	wf := ns.Await("finished", "the first deletion", func(wf invariants.Workflow) bool {
		return wf.Status.ArtifactGCStatus != nil && wf.Status.ArtifactGCStatus.StrategiesProcessed[storage.OnWorkflowCompletion]
	})
	if got := stored(wf); !slices.Equal(got, []string{"late", "kept"}) || !artifact(wf.Node("make"), "early").Deleted {
		t.Errorf("after completion the store has %q", got)
	}
	awaitAlive(ns, "running", "hold")
	ns.Await("running", "artifactGCStatus, which comes with the finalizer", func(wf invariants.Workflow) bool { return wf.Status.ArtifactGCStatus != nil })
	for _, name := range []string{"finished", "running"} {
		ns.Do(name, client.Action{Verb: client.Delete})
	}
	for _, name := range []string{"finished", "running"} {
		if wf := awaitDeletion(ns, name); cluster.Embedded() && !slices.Equal(stored(wf), []string{"kept"}) {
			t.Errorf("after the deletion of %s the store has %q", name, stored(wf))
		}
	}
	ns.Await("refused", "the condition", func(wf invariants.Workflow) bool {
		return slices.ContainsFunc(wf.Status.Conditions, func(c api.Condition) bool {
			return c.Type == api.ConditionArtifactGCError && strings.Contains(c.Message, "missing")
		})
	})
	ns.Do("refused", client.Action{Verb: client.Delete})
	awaitDeletion(ns, "refused")
}

func asJSON(t *testing.T, v any) string {
	text, err := json.Marshal(v)
	rig.Check(t, err)
	return string(text)
}

func TestArtifactsAcrossMounts(t *testing.T) {
	ns := withStore(t)
	name := ns.Submit("mounts", "", steps("make", "use, "+hands(from("make", "work"), from("make", "file"))),
		`{name: make, volumes: [{name: outer, emptyDir: {}}, {name: inner, emptyDir: {}}],
		initContainers: [{name: copy, image: busybox, command: [cp, /seed, /work/inner/copy], mirrorVolumeMounts: true}],
		container: {image: busybox, command: ["true"], volumeMounts: [{name: outer, mountPath: /work}, {name: inner, mountPath: /work/inner}]}, `+
			inputs("{name: seed, path: /seed, raw: {data: one}}")+", "+outputs("{name: work, path: /work}", "{name: file, path: /seed}")+"}",
		rig.Shell("use", `test "$(cat /in/work/inner/copy /in/file)" = oneone`, inputs("{name: work, path: /in/work}", "{name: file, path: /in/file}")))
	ns.Expect(name, api.Succeeded)
}

func TestEmptyFoldersAreKeptAndMissingInputsLeaveNothing(t *testing.T) {
	ns := withStore(t)
	name := ns.Submit("gaps", "", steps("make", "use, "+hands(from("make", "bare"), from("make", "slashed"))),
		rig.Shell("make", "mkdir -p /tmp/d/empty; echo one >/tmp/d/f",
			outputs("{name: bare, path: /tmp/d, archive: {none: {}}}", "{name: slashed, path: /tmp/d, s3: {key: '{{workflow.uid}}/'}}")),
		rig.Shell("use", "test -d /in/bare/empty -a -f /in/slashed/f -a ! -e /in/a -a ! -e /in/b -a ! -e /marks/c",
			inputs("{name: bare, path: /in/bare, optional: true}", "{name: slashed, path: /in/slashed}", "{name: a, path: /in/a, optional: true, s3: {key: no/a}}",
				"{name: b, path: /in/b, optional: true, s3: {key: no/b}}", "{name: c, path: /marks/c, optional: true, s3: {key: no/c}}")))
	ns.Expect(name, api.Succeeded)
	ns.ExpectRuns(name, rig.Runs{"make": 1, "use": 1})
}
