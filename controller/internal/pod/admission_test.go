package pod

import (
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes"

	"oarlock.dev/oarlock/controller/internal/clustertest"
)

// A real API server validates each shape of pod, at the strictest Pod Security level.
func TestRestrictedNamespaceAdmitsEveryShape(t *testing.T) {
	check := func(err error) {
		t.Helper()
		if err != nil {
			t.Fatal(err)
		}
	}
	rest := clustertest.Start(t)
	core := kubernetes.NewForConfigOrDie(rest).CoreV1()
	strict := &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: "default",
		Labels: map[string]string{"pod-security.kubernetes.io/enforce": "restricted"}}}
	_, err := core.Namespaces().Update(t.Context(), strict, metav1.UpdateOptions{})
	check(err)

	large := strings.Repeat("x", 300<<10)
	dryRun := metav1.CreateOptions{DryRun: []string{metav1.DryRunAll}}
	admit := func(template string, imageVolumes, hardened bool) error {
		r := request(t, template, "")
		r.Workflow.Namespace, r.Config.ImageVolumes, r.AvoidNodes = "default", imageVolumes, []string{"a", "b"}
		r.Node.Name = "w.a(0:" + large + ")(2)"
		if hardened {
			// Only the user's containers have this, so ours must pass by their own settings.
			r.Config.MainContainer = decode[corev1.Container](t,
				"securityContext: {runAsNonRoot: true, allowPrivilegeEscalation: false, capabilities: {drop: [ALL]}, seccompProfile: {type: RuntimeDefault}}")
		}
		built := build(t, r)
		if built.ConfigMap != nil {
			_, err := core.ConfigMaps("default").Create(t.Context(), built.ConfigMap, dryRun)
			check(err)
		}
		_, err := core.Pods("default").Create(t.Context(), built.Pod, dryRun)
		return err
	}
	for _, template := range []string{
		plain, withOutput, set,
		withOutput + "executor: {serviceAccountName: reporter}\nautomountServiceAccountToken: false",
		withOutput + "securityContext: {runAsUser: 1000}",
		"script: {image: app, source: " + large[:90<<10] + "}",
		"script: {image: app, source: " + large[:90<<10] + "}\nmetadata: {annotations: {a: " + large[:200<<10] + "}}",
		"script: {image: app, args: [" + large + "], source: " + large + "}",
	} {
		for _, imageVolumes := range []bool{false, true} {
			if err := admit(template, imageVolumes, true); err != nil {
				t.Errorf("%.200s: %.500v", template, err)
			}
		}
	}
	if admit(plain, false, false) == nil {
		t.Error("the level is not being enforced")
	}
}
