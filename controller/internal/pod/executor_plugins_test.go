package pod

import (
	"testing"

	corev1 "k8s.io/api/core/v1"

	"oarlock.dev/oarlock/controller/internal/spec"
)

func TestExecutorPluginsAreNotRootByDefault(t *testing.T) {
	const seccomp = "seccompProfile: {type: RuntimeDefault}"
	for name, c := range map[string]struct{ template, workflow, want string }{
		"nothing is set":              {want: "{runAsUser: 8737, runAsNonRoot: true, " + seccomp + "}"},
		"the workflow's replaces all": {workflow: "securityContext: {fsGroup: 5}", want: "{fsGroup: 5}"},
		"the template names no user":  {template: "securityContext: {fsGroup: 5}", want: "{fsGroup: 5, runAsUser: 8737, runAsNonRoot: true, " + seccomp + "}"},
		"the template names one":      {template: "securityContext: {runAsUser: 0}", want: "{runAsUser: 0, " + seccomp + "}"},
	} {
		t.Run(name, func(t *testing.T) {
			r := request(t, "plugin: {hello: {}}\n"+c.template, c.workflow)
			r.Plugins = *decode[[]spec.ExecutorPlugin](t, "[{spec: {sidecar: {container: {name: hello, image: hello, ports: [{containerPort: 4355}]}}}}]")
			same(t, build(t, r).Pod.Spec.SecurityContext, decode[corev1.PodSecurityContext](t, c.want))
		})
	}
}
