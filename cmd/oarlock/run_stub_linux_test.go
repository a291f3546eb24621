package main

import (
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"oarlock.dev/oarlock/controller/api"
)

func TestStubsRunAProductionPipeline(t *testing.T) {
	store := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
		t.Errorf("a stub reached the real store: %s %s", r.Method, r.URL)
	}))
	defer store.Close()
	text, err := os.ReadFile("testdata/training.yaml")
	must(t, err)
	p := oarlock(t, strings.ReplaceAll(string(text), "STORE", store.Listener.Addr().String()), "run", "-", "-o", "json", "--stub", "*",
		"--stub", "prepare=echo shared > /data/note",
		"--stub", `train=echo "try {{retries}} at {{inputs.parameters.rate}}: $TOKEN, $(cat /data/note)"; [ {{retries}} = 1 ]`)
	p.start().ends(0, "| try 1 at 1: from-the-files, shared", "publish(0): Succeeded", "onExit(0): Succeeded", `no ConfigMap "quotas"`)
	wf := finalWorkflow(t, p)
	if wf.GenerateName != "nightly-" || wf.Namespace != "ml" || wf.Labels[api.LabelCronWorkflow] != "nightly" || wf.Labels["team"] != "vision" {
		t.Errorf("got %+v", wf.ObjectMeta)
	}
}

func TestMount(t *testing.T) {
	data, code := t.TempDir(), filepath.Join(t.TempDir(), "a:b")
	must(t, os.WriteFile(filepath.Join(data, "in"), []byte("row\n"), 0o644))
	must(t, os.WriteFile(code, []byte("echo changed > /src/job.sh || echo kept; cat /data/in > /data/out\n"), 0o644))
	p := oarlock(t, `
apiVersion: argoproj.io/v1alpha1
kind: ClusterWorkflowTemplate
metadata: {name: job}
spec:
  entrypoint: main
  volumes: [{name: data, persistentVolumeClaim: {claimName: elsewhere}}]
  templates:
    - name: main
      steps:
        - - {name: copy, template: copy}
        - - {name: show, template: show, arguments: {artifacts: [{name: out, from: "{{steps.copy.outputs.artifacts.out}}"}]}}
    - name: copy
      outputs: {artifacts: [{name: out, path: /data/out}]}
      container: {image: busybox, command: [sh, /src/job.sh], workingDir: /data/new, volumeMounts: [{name: data, mountPath: /data}]}
    - name: show
      inputs: {artifacts: [{name: out, path: /tmp/out}]}
      container: {image: busybox, command: [paste, /tmp/out, /data/in]}
`, "run", "-", "--mount", data+":/data", "--mount", code+":/src/job.sh:ro")
	p.start().ends(0, "copy | kept", "show | row")
	if text, err := os.ReadFile(filepath.Join(data, "out")); string(text) != "row\n" || strings.Count(p.stdout.String(), "row") != 2 {
		t.Errorf("the step left %q (%v), and printed:\n%s", text, err, &p.stdout)
	}
}
