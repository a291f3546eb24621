package e2e

import (
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"oarlock.dev/oarlock/controller/api"
	"oarlock.dev/oarlock/test/internal/rig"
)

func TestAStepFindsWhatArgoWouldGiveIt(t *testing.T) {
	ns := sideBySide(t)
	_, err := cluster.Kube.CoreV1().ServiceAccounts(ns.Name).Create(t.Context(), &corev1.ServiceAccount{
		ObjectMeta: metav1.ObjectMeta{Name: "reporter", Annotations: map[string]string{"workflows.argoproj.io/service-account-token.name": "own-name"}},
	}, metav1.CreateOptions{})
	rig.Check(t, err)
	name := ns.Submit("env", "", `{name: main, executor: {serviceAccountName: reporter},
		podSpecPatch: '{containers: [{name: main, volumeMounts: [{name: tmp-dir-argo, mountPath: /tmp}]}]}',
		outputs: {parameters: [{name: template, valueFrom: {path: /argo/staging/copy}}]},
		script: {image: busybox, command: [sh, -e], source: 'test "$ARGO_TEMPLATE"; head -c 20 /var/run/argo/template >/argo/staging/copy'}}`)
	if got := ns.Expect(name, api.Succeeded).Node(name).Outputs.Parameters[0].Value; !strings.HasPrefix(string(*got), `{"`) {
		t.Errorf("the template's file begins %q", *got)
	}
	expectText(t, "the pod's volumes", asJSON(t, ns.LatestPods(name)[0].Spec.Volumes), `"secretName":"own-name"`)
}
