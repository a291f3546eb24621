//go:build linux

package kubectl

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"net"
	"net/http"
	"net/http/httptest"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/rest"

	"oarlock.dev/oarlock/controller/internal/inpod/kubectl/english"
	"oarlock.dev/oarlock/internal/proxy"
)

const deployment = `{apiVersion: apps/v1, kind: Deployment, metadata: {name: d}, spec: {selector: {matchLabels: {a: b}},
  template: {metadata: {labels: {a: b}}, spec: {containers: [{name: c, image: i, env: [{name: A, value: default}, {name: A, value: override}]}]}}}}`

func TestTranslationsAreNotLoaded(t *testing.T) { check(t, english.Err) }

func TestApplyIsKubectlsOwn(t *testing.T) {
	w := newWorld(t)
	w.gives("default override", "action: apply, "+byPath("{.spec.template.spec.containers[0].env[*].value}"), deployment)
	w.gives(`{"a":"1","b":"2"}`, "action: apply, "+byFilter(".data"), configMap("m", "a: '1', b: '2'"))
	w.gives(`{"b":"2"}`, "action: apply, "+byFilter(".data"), configMap("m", "b: '2'"))
	w.gives("exported", "action: apply, "+byPath("{.metadata.name}"), `apiVersion: v1
kind: ConfigMap
metadata:
  name: exported
  annotations:
  managedFields: [{manager: kubectl, operation: Update, apiVersion: v1, fieldsType: FieldsV1, fieldsV1: {"f:data": {}}}]`)
	w.gives("mine", "action: apply, flags: [--server-side, --field_manager=mine], "+byPath("{.metadata.managedFields[0].manager}"),
		configMap("served", "a: b"))
	w.gives("null", "action: get, flags: [cm/served], "+byFilter(".metadata.managedFields"), "")
	w.fails("unknown field", "action: apply", configMap("odd", "")+"odd: 1")
	w.gives("", "action: apply, flags: [--validate=false]", configMap("odd", "")+"odd: 1")

	w.gives("", "action: apply, flags: [--prune, -l, test=yes, --prune-whitelist, core/v1/ConfigMap]", configMap("m", ""))
	w.fails("not found", "action: get, flags: [cm/odd]", "")
}

func TestEachAction(t *testing.T) {
	w := newWorld(t)
	state := byPath("{.data.state}")
	w.gives("new", "action: create, "+state, "\uFEFF"+strings.ReplaceAll(configMap("m", "state: new"), "\n", "\r\n"))
	w.fails(`no more retries Error from server (AlreadyExists)`, "action: create", configMap("m", ""))
	w.gives("a", "action: patch, "+state, configMap("m", "state: a"))
	w.gives("b", "action: patch, mergeStrategy: merge, flags: [cm, m], "+state, "{data: {state: b}}")
	w.gives("c", "action: patch, flags: [cm/m], "+state, configMap("m", "state: c"))
	w.gives("d", "action: patch, mergeStrategy: json, flags: [cm, m], "+state, "- {op: add, path: /data/state, value: d}")
	w.gives("$(e) `e`", "action: patch, flags: [cm, m, -p, 'data: {state: $(e) `e`}'], "+state, "")
	w.fails("'Kind' is missing", "action: patch", "apiVersion: v1\nmetadata: {name: m}")
	w.gives("f", "action: replace, "+state, configMap("m", "state: f"))
	w.gives("g", "action: replace, flags: [--force], "+state, configMap("m", "state: g"))
	w.gives("m", "action: get, flags: [cm, -l, test=yes, -o, wide], "+byPath("{.items[*].metadata.name}"), " \n")
	w.fails("unknown flag: --sideways", "action: get, flags: [cm, m, --sideways]", "")
	w.fails("action must be one of", "action: exec, flags: [p]", "")
	w.fails("at least one of flags or manifest", "action: get", "")

	w.fails("not supported for delete action", "action: delete, flags: [cm, m], "+state, "")
	w.gives("g", "action: get, "+state, configMap("m", ""))
	for range 2 {
		w.gives("", "action: delete", configMap("m", ""))
	}
	w.gives("none", "action: get, flags: [cm, m, --ignore-not-found], outputs: [{name: o, jsonPath: '{.data}', default: none}]", "")
}

func TestFlagsMayNameFiles(t *testing.T) {
	w := newWorld(t)
	folder := filepath.Dir(w.file("kustomization.yaml", "configMapGenerator: [{name: k, literals: [a=b]}]"))
	w.gives("b", fmt.Sprintf("action: apply, flags: [-k, %q], ", folder)+byPath("{.data.a}"), "")
	w.gives("x y", fmt.Sprintf("action: create, flags: [-f, %q], ",
		w.file("x.yaml", configMap("x", "")))+byPath("{.items[*].metadata.name}"), configMap("'y'", ""))
}

func TestEveryObjectGetsItsOwner(t *testing.T) {
	w := newWorld(t)
	manifest := configMap("a", "") + "---\n# nothing\n---\n{apiVersion: v1, kind: List, items: [{apiVersion: v1, kind: ConfigMap, metadata: {name: b}}]}"
	w.gives("w-uid w-uid", "action: create, flags: [--dry-run=server], setOwnerReference: true, "+byPath("{.items[*].metadata.ownerReferences[0].uid}"), manifest)
}

// onWait is a log that calls do when the step says that it waits.
type onWait func()

func (do onWait) Write(line []byte) (int, error) {
	if strings.Contains(string(line), "waiting for") {
		do()
	}
	return len(line), nil
}

func TestConditions(t *testing.T) {
	w := newWorld(t)
	t.Setenv(envInterval, "10ms")
	maps := admin.CoreV1().ConfigMaps(w.namespace)
	set := func(state string) func(string) error {
		return func(name string) error {
			_, err := maps.Patch(t.Context(), name, types.MergePatchType, fmt.Appendf(nil, `{"data": {"state": %q}}`, state),
				metav1.PatchOptions{})
			return err
		}
	}
	ctx, stop := context.WithCancel(t.Context())
	for i, c := range []struct {
		meanwhile func(name string) error
		want      string
	}{
		{set("ready"), "map[o:ready]"},
		{set("broken"), "failure condition 'data.state in (broken,lost)' evaluated true"},
		{func(name string) error { return maps.Delete(t.Context(), name, metav1.DeleteOptions{}) }, "has been deleted"},
		{func(string) error { stop(); return nil }, context.Canceled.Error()},
	} {
		name := fmt.Sprint("m", i)
		s := w.step("action: create, successCondition: 'data.state == ready, data.count > 1', failureCondition: 'data.state in (broken, lost)', "+
			byPath("{.data.state}"), configMap(name, "state: new, count: '2'"))
		s.Log = onWait(func() {
			if err := c.meanwhile(name); err != nil {
				t.Error(err)
			}
		})
		if got := fmt.Sprint(Run(ctx, s)); !strings.Contains(got, c.want) {
			t.Errorf("got %s, want %s", got, c.want)
		}
	}
	w.fails("success condition 'a >' failed to parse", "action: create, successCondition: a >", configMap("never", ""))
	w.fails("not found", "action: get, flags: [cm/never]", "")
}

func TestAConditionOnASubresource(t *testing.T) {
	w := newWorld(t)
	w.gives("", "action: create", deployment)
	s := w.step("action: get, flags: [deploy, d, --subresource, scale], successCondition: spec.replicas == 3, "+byPath("{.kind}"), "")
	s.Log = onWait(func() {
		if _, err := admin.AppsV1().Deployments(w.namespace).Patch(t.Context(), "d", types.MergePatchType, []byte(`{"spec": {"replicas": 3}}`), metav1.PatchOptions{}); err != nil {
			t.Error(err)
		}
	})
	if outputs, err := Run(t.Context(), s); err != nil || outputs["o"] != "Scale" {
		t.Errorf("got %v and %v, want the Scale", outputs, err)
	}
}

func TestAStepStaysInTheClusterThatItNames(t *testing.T) {
	w := newWorld(t)
	where, noContext := "action: apply, "+byPath("{.metadata.namespace}"), w.kubeconfig("")
	w.gives(w.namespace, where, configMap("m", ""))

	t.Setenv("KUBECONFIG", noContext)
	w.gives(w.namespace, where+", flags: [--context, c]", configMap("m", ""))
	w.fails("has no current-context", where, configMap("m", ""))
	w.fails(`context "other" does not exist`, where+", flags: [--context, other]", configMap("m", ""))
	w.fails(`no server for cluster "other"`, where+", flags: [--cluster, other]", configMap("m", ""))

	t.Setenv("KUBECONFIG", filepath.Join(t.TempDir(), "missing"))
	w.fails("is missing", where, configMap("m", ""))
	w.gives(w.namespace, where+fmt.Sprintf(", flags: [--kubeconfig, %q, --context=c]", noContext), configMap("m", ""))
	w.gives(w.namespace, where+fmt.Sprintf(", flags: [--server, %q, -n, %s]", w.proxy.URL(), w.namespace), configMap("m", ""))
}

func TestFlagsWorkInThePodsOwnCluster(t *testing.T) {
	w := newWorld(t)
	inClusterConfig = func() (*rest.Config, error) { return server.RESTConfig(), nil }
	t.Setenv("KUBECONFIG", w.kubeconfig("current-context: own"))
	w.gives(w.namespace, "action: create, flags: [--request-timeout=1m], "+byPath("{.metadata.namespace}"), configMap("m", ""))
	w.fails(`User "nobody" cannot get`, "action: get, flags: [cm/m, --as=nobody]", "")
}

func TestAServerThatNeverAnswersFailsTheStep(t *testing.T) {
	w := newWorld(t)
	mute := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { w.WriteHeader(http.StatusBadGateway) }))
	defer mute.Close()
	w.fails("no more retries", fmt.Sprintf("action: get, flags: [cm/m, --server, %q]", mute.URL), "")
}

func TestALostReplyRepeatsNoWork(t *testing.T) {
	w := newWorld(t)
	loseNext := func(fate proxy.Fate) {
		var lost atomic.Bool
		w.proxy.Set(proxy.Faults{Write: func(proxy.Write) proxy.Fate {
			if lost.Swap(true) {
				return proxy.Fate{}
			}
			return fate
		}})
	}
	const generated = "apiVersion: v1\nkind: ConfigMap\nmetadata: {generateName: g-, labels: {made: 'yes'}}"
	for _, fate := range []proxy.Fate{{CutBefore: true}, {CutAfter: true}} {
		loseNext(fate)
		w.gives("g-", "action: create, "+byPath("{.metadata.generateName}"), generated)
	}
	w.gives("2", "action: get, flags: [cm, -l, made], "+byFilter(".items | length"), "")

	loseNext(proxy.Fate{CutAfter: true})
	w.gives("m", "action: apply, "+byPath("{.metadata.name}"), configMap("m", ""))
	loseNext(proxy.Fate{CutAfter: true})
	other := w.step("action: create", configMap("m", ""))
	other.PodUID = "another"
	if _, err := Run(t.Context(), other); err == nil || !strings.Contains(err.Error(), "already exists") {
		t.Errorf("another pod's object gives %v", err)
	}
	loseNext(proxy.Fate{CutAfter: true})
	w.gives("b", "action: patch, "+byPath("{.data.a}"), configMap("m", "a: b"))

	const appends = "[{op: add, path: /spec/template/spec/containers/0/env/-, value: {name: B}}]"
	w.gives("", "action: create", deployment)
	loseNext(proxy.Fate{CutAfter: true})
	w.fails("EOF", "action: patch, mergeStrategy: json, flags: [deploy/d]", appends)
	w.gives("A A B", "action: get, flags: [deploy/d], "+byPath("{..env[*].name}"), "")
}

func TestErrorsThatMatchThePatternAreRetried(t *testing.T) {
	w := newWorld(t)
	t.Setenv(envTransientPattern, "NotFound")
	w.fails("not found", "action: get, flags: [cm/m]", "")
	if runs := strings.Count(w.log.String(), "kubectl get cm/m"); runs != 4 {
		t.Errorf("kubectl ran %d times, want 4:\n%s", runs, &w.log)
	}
}

func TestTheLogHasNoSecret(t *testing.T) {
	w := newWorld(t)
	w.gives("", `action: create, flags: [--token, sesame, --token=sesame, --dry-run=client, --field-manager, "a\nb"]`,
		"apiVersion: v1\nkind: Secret\nmetadata: {name: s}\nstringData: {k: sesame}")
	if log := w.log.String(); strings.Contains(log, "sesame") || !strings.Contains(log, `--field-manager "a\nb" -f`) || !strings.Contains(log, "create Secret "+w.namespace+"/s: done") {
		t.Errorf("the log is:\n%s", log)
	}
}

func TestWhichFailuresAreTransient(t *testing.T) {
	status := func(code int, body string) reply {
		return reply{response: &http.Response{StatusCode: code}, body: []byte(body)}
	}
	const jobs = "/apis/batch/v1/namespaces/n/jobs"
	for _, c := range []struct {
		path string
		reply
		want result
	}{
		{jobs, status(429, ""), notDone},
		{jobs, status(409, `Operation cannot be fulfilled on resourcequotas "q"`), notDone},
		{jobs, status(409, "already exists"), final},
		{jobs, status(500, "etcdserver: leader changed"), unknown},
		{jobs, status(500, "failed calling webhook"), final},
		{jobs, status(503, ""), unknown},
		{"/apis/metrics.k8s.io/v1beta1", status(503, ""), final},
		{jobs, reply{err: &net.OpError{Op: "dial", Err: errors.New("connection refused")}}, notDone},
		{jobs, reply{err: &net.OpError{Op: "read", Err: errors.New("connection reset")}}, unknown},
		{jobs, reply{err: &tls.CertificateVerificationError{}}, final},
	} {
		if got := classify(httptest.NewRequest(http.MethodPost, c.path, nil), c.reply); got != c.want {
			t.Errorf("%s with %q and %T is %d, want %d", c.path, c.body, c.err, got, c.want)
		}
	}
}

func FuzzManifestAndOutput(f *testing.F) {
	f.Add(configMap("m", "") + "---\n[1]")
	f.Add("deleted\n" + `{"kind": "List", "apiVersion": "v1", "items": [{"kind": "A", "metadata": 1}]}`)
	f.Fuzz(func(_ *testing.T, text string) {
		_, _ = toJSON(text, &metav1.OwnerReference{Name: "w"})
		_, _ = parseOutput([]byte(text))
	})
}
