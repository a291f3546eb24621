package e2e

import (
	"fmt"
	"strings"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"oarlock.dev/oarlock/controller/api"
	"oarlock.dev/oarlock/test/internal/client"
	"oarlock.dev/oarlock/test/internal/invariants"
	"oarlock.dev/oarlock/test/internal/rig"
)

// ending is how a node must end: its phase, and part of its message or else of its first output.
type ending struct {
	phase api.Phase
	text  string
}

func expectEndings(t *testing.T, wf invariants.Workflow, kind api.NodeType, endings map[string]ending) {
	t.Helper()
	for name, want := range endings {
		n := wf.Node(name)
		got := n.Message + output(n)
		if n.Outputs != nil && n.Outputs.Result != nil {
			got += *n.Outputs.Result
		}
		if n.Phase != want.phase || n.Type != kind || !strings.Contains(got, want.text) {
			t.Errorf("%s is a %s node, %s with %q; want %s, %s with %q", name, n.Type, n.Phase, got, kind, want.phase, want.text)
		}
	}
}

// together makes the template "main", which runs groups of templates in turn, however they end.
func together(groups ...string) string {
	for i, group := range groups {
		var calls []string
		for name := range strings.FieldsSeq(group) {
			calls = append(calls, fmt.Sprintf("{name: %s, template: %[1]s, continueOn: {failed: true, error: true}}", name))
		}
		groups[i] = "[" + strings.Join(calls, ", ") + "]"
	}
	return "{name: main, steps: [" + strings.Join(groups, ", ") + "]}"
}

func TestResourceTemplates(t *testing.T) {
	ns := sideBySide(t)
	empower(t, ns, "maker", "configmaps")
	const object = "{apiVersion: v1, kind: ConfigMap, metadata: {name: made}, data: {state: %s}}"
	resource := func(name, action, state, more, output string) string {
		return fmt.Sprintf("{name: %s, resource: {action: %s, manifest: '"+object+"', %s}, outputs: {parameters: [{name: out, valueFrom: {%s}}]}}", name, action, state, more, output)
	}
	const state = "jsonPath: '{.data.state}'"
	name := ns.Submit("resources", "serviceAccountName: maker", together("create denied", "await patch again", "apply", "doomed", "delete elsewhere"),
		resource("create", "create", "new", "setOwnerReference: true", "jqFilter: '.metadata.ownerReferences[0].kind'"),
		resource("await", "get", "", "successCondition: data.state == ready", state),
		resource("patch", "patch", "ready", "mergeStrategy: merge", state),
		resource("again", "create", "new", "", state),
		"{name: apply, "+inputs("{name: m, path: /tmp/m, raw: {data: '"+fmt.Sprintf(object, "broken")+"'}}")+", resource: {action: apply, manifestFrom: {artifact: {name: m}}}}",
		resource("doomed", "get", "", "successCondition: data.state == ready, failureCondition: data.state == broken", state),
		"{name: delete, resource: {action: delete, flags: [configmap, made]}}",
		"{name: elsewhere, "+inputs("{name: k, path: /tmp/k, raw: {data: '{current-context: c, contexts: [{name: c, context: {namespace: kube-public}}]}'}}")+
			`, podSpecPatch: '{"containers": [{"name": "main", "env": [{"name": "KUBECONFIG", "value": "/tmp/k"}]}]}', resource: {action: get, flags: [cm/made]}}`,
		"{name: denied, resource: {action: create, manifest: '{apiVersion: v1, kind: Secret, metadata: {name: s}}'}}")
	expectEndings(t, ns.Expect(name, api.Succeeded), api.TypePod, map[string]ending{
		"create": {api.Succeeded, "Workflow"}, "await": {api.Succeeded, "ready"}, "patch": {api.Succeeded, "ready"}, "apply": {api.Succeeded, ""},
		"again": {api.Failed, "already exists"}, "doomed": {api.Failed, "failure condition"}, "denied": {api.Failed, "forbidden"}, "delete": {api.Succeeded, ""},
		"elsewhere": {api.Failed, `in the namespace "kube-public"`},
	})
	if _, err := cluster.Kube.CoreV1().ConfigMaps(ns.Name).Get(t.Context(), "made", metav1.GetOptions{}); err == nil {
		t.Error("the object was not deleted")
	}
}

// server is a container that answers each request on a port with the output of a shell command, which is all of an HTTP reply.
func server(name string, port int, reply string) string {
	const script = `printf '%%s' "$0" >/tmp/reply; chmod +x /tmp/reply
command -v python3 >/dev/null || exec nc -ll -p %[1]d -e /tmp/reply
exec python3 -c 'import socket, subprocess
s = socket.create_server(("", %[1]d))
while True:
    with s.accept()[0] as c: subprocess.run("/tmp/reply", stdin=c, stdout=c)'`
	const read = "#!/bin/sh\nread -r method path rest\nwhile read -r key value && [ -n \"$value\" ]; do value=${value%?}; case $key in " +
		"Authorization:) token=${value#* };; Content-Length:) size=$value;; esac; done\nbody=$(head -c ${size:-0})\n" +
		"say() { printf 'HTTP/1.0 %s -\\r\\n\\r\\n%s' \"$1\" \"$2\"; }\n"
	return fmt.Sprintf("{name: %s, image: busybox, command: [sh, -c, %q, %q], ports: [{containerPort: %d}], readinessProbe: {periodSeconds: 1, tcpSocket: {port: %[4]d}}}",
		name, fmt.Sprintf(script, port), read+reply, port)
}

func TestHTTPTemplates(t *testing.T) {
	ns := sideBySide(t)
	empower(t, ns, "caller", "secrets")
	putSecret(t, ns, "token", map[string]string{"header": "Bearer sesame"})
	const secret = "headers: [{name: Authorization, valueFrom: {secretKeyRef: {name: token, key: header}}}]"
	request := func(name, path, fields, more string) string {
		return fmt.Sprintf("{name: %s, http: {url: 'http://{{workflow.outputs.parameters.ip}}:8080%s', %s}, %s}", name, path, fields, more)
	}
	main := strings.Replace(together("echo missing expected secret denied"), "steps: [",
		"steps: [[{name: serve, template: serve}], [{name: note, template: note, "+passes("{{steps.serve.ip}}")+"}], ", 1)
	name := ns.Submit("calls", "", main,
		"{name: serve, daemon: true, container: "+server("main", 8080, `case $path in /echo) say 200 "$method $body $token";; *) say 404 nothing;; esac`)+"}",
		"{name: note, "+takesIn+", suspend: {duration: '0'}, outputs: {parameters: [{name: ip, globalName: ip, value: '{{inputs.parameters.in}}'}]}}",
		request("echo", "/echo", "method: POST, body: hello", ""),
		request("missing", "/other", "", ""),
		request("expected", "/other", "successCondition: response.statusCode == 404", ""),
		request("secret", "/echo", secret, "serviceAccountName: caller"),
		request("denied", "/echo", secret, ""))
	expectEndings(t, ns.Expect(name, api.Succeeded), api.TypeHTTP, map[string]ending{
		"echo": {api.Succeeded, "POST hello"}, "missing": {api.Failed, "received non-2xx response code: 404"}, "expected": {api.Succeeded, "nothing"},
		"secret": {api.Succeeded, "sesame"}, "denied": {api.Failed, "forbidden"},
	})
}

// A client's retry deletes the pods of Pod nodes only, so the failed request's pod is in the way of the next.
func TestRetryRepeatsAnHTTPTemplate(t *testing.T) {
	ns := sideBySide(t)
	name := ns.Submit("again", "", steps("call"), "{name: call, http: {url: 'http://127.0.0.1:1'}}")
	expectText(t, "the message", ns.Expect(name, api.Failed).Node("call").Message, "connection refused")
	ns.Do(name, client.Action{Verb: client.Retry})
	ns.Expect(name, api.Failed)
	if len(ns.LatestPods(name)) != 2 {
		t.Errorf("want a second pod in %s", ns.Describe(name))
	}
}

func TestDataTemplates(t *testing.T) {
	ns := withStore(t)
	data := func(name, s3, expression string) string {
		return fmt.Sprintf("{name: %s, data: {source: {artifactPaths: {name: all, s3: {%s}}}, transformation: [{expression: %q}]}}", name, s3, expression)
	}
	key := "key: " + ns.Name + "/d"
	wf := ns.Expect(ns.Submit("data", "", together("make", "list wrong"),
		rig.Shell("make", "mkdir /tmp/d; echo | tee /tmp/d/a.txt /tmp/d/b.log", outputs("{name: d, path: /tmp/d, archive: {none: {}}, s3: {"+key+"}}")),
		data("list", key, "filter(data, {# endsWith '.log'})"), data("wrong", key, "data[7]")), api.Succeeded)
	expectEndings(t, wf, api.TypePod, map[string]ending{"list": {api.Succeeded, `["` + ns.Name + `/d/b.log"]`}, "wrong": {api.Failed, "transformation 0"}})

	putSecret(t, ns, "wrong", map[string]string{"k": "wrong"})
	store := wf.Status.ArtifactRepositoryRef.Repository.S3
	wf = ns.Expect(ns.Submit("denied", "", data("main", fmt.Sprintf("%s, endpoint: '%s', bucket: %s, insecure: true, "+
		"accessKeySecret: {name: wrong, key: k}, secretKeySecret: {name: wrong, key: k}", key, store.Endpoint, store.Bucket), "data")), api.Error)
	expectText(t, "the message", strings.ToLower(wf.Status.Message), "access key")
}

func TestPluginTemplates(t *testing.T) {
	ns := sideBySide(t)
	install := func(name string, port int, reply string) {
		putConfigMap(t, ns, metav1.ObjectMeta{Name: name + "-executor-plugin", Labels: map[string]string{api.LabelConfigMapType: "ExecutorPlugin"}},
			map[string]string{"sidecar.container": server(name, port, reply)})
	}
	install("aloof", 4354, `say 200 {}`)
	install("hello", 4355, `[ "$token" = "$(cat /var/run/argo/token)" -a ! -e /var/run/secrets/kubernetes.io ] || body=deny
case $body in
*greet*) say 200 '{"node": {"phase": "Succeeded", "outputs": {"parameters": [{"name": "word", "value": "hi"}]}}}';;
*sulk*) say 200 '{"node": {"phase": "Failed", "message": "not today"}}';;
*deny*) say 403 'not you';;
*) say 200 {};;
esac`)
	plugin := func(name string) string { return fmt.Sprintf("{name: %s, plugin: {%[1]s: {}}}", name) }
	name := ns.Submit("plugins", "", together("greet sulk deny unknown"), plugin("greet"), plugin("sulk"), plugin("deny"), plugin("unknown"))
	expectEndings(t, ns.Expect(name, api.Succeeded), api.TypePlugin, map[string]ending{
		"greet": {api.Succeeded, "hi"}, "sulk": {api.Failed, "not today"}, "deny": {api.Failed, "403"}, "unknown": {api.Failed, "no plugin executed the template"},
	})
}
