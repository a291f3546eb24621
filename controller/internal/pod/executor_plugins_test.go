package pod

import (
	"testing"

	corev1 "k8s.io/api/core/v1"

	"oarlock.dev/oarlock/controller/internal/language/spec"
)

const helloPlugin = "[{spec: {sidecar: {container: {name: hello, image: hello, ports: [{containerPort: 4355}]}}}}]"

func TestExecutorPluginsAreNotRootByDefault(t *testing.T) {
	const seccomp = "seccompProfile: {type: RuntimeDefault}"
	for name, c := range map[string]struct{ template, workflow, want string }{
		"nothing is set":              {want: "{runAsUser: 8737, runAsNonRoot: true, " + seccomp + "}"},
		"the workflow's replaces all": {workflow: "securityContext: {fsGroup: 5}", want: "{fsGroup: 5}"},
		"the template names no user": {template: "securityContext: {fsGroup: 5}",
			want: "{fsGroup: 5, runAsUser: 8737, runAsNonRoot: true, " + seccomp + "}"},
		"the template names one": {template: "securityContext: {runAsUser: 0}", want: "{runAsUser: 0, " + seccomp + "}"},
	} {
		t.Run(name, func(t *testing.T) {
			r := request(t, "plugin: {hello: {}}\n"+c.template, c.workflow)
			r.Plugins = *decode[[]spec.ExecutorPlugin](t, helloPlugin)
			same(t, build(t, r).Pod.Spec.SecurityContext, decode[corev1.PodSecurityContext](t, c.want))
		})
	}
}

func TestTheWorkflowsPatchReachesHTTPAndPluginTemplates(t *testing.T) {
	const patch = `podSpecPatch: '{securityContext: {runAsUser: 7}, containers: [{name: hello, env: [{name: A, value: a}]}, {name: proxy, image: proxy}]}'`
	r := request(t, "plugin: {hello: {}}", patch)
	r.Plugins = *decode[[]spec.ExecutorPlugin](t, helloPlugin)
	s := build(t, r).Pod.Spec
	same(t, names(s.Containers), []string{mainName})
	same(t, names(s.InitContainers), []string{initName, "proxy", "hello"})
	same(t, []any{*s.SecurityContext.RunAsUser, isNativeSidecar(s.InitContainers[1]), env(&s.InitContainers[2], "A")},
		[]any{int64(7), true, "a"})

	r = request(t, "http: {url: 'http://server'}", patch)
	same(t, names(build(t, r).Pod.Spec.InitContainers), []string{"proxy"})
	r.Config.Argo.AgentGoesUnpatched = true
	same(t, names(build(t, r).Pod.Spec.InitContainers), nil)
}
