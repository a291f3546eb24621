package deploy

import (
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"go.etcd.io/etcd/server/v3/embed"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/yaml"

	"oarlock.dev/oarlock/internal/etcdmember"
	"oarlock.dev/oarlock/internal/install"
)

func TestMembersOfEtcdStayOnASilentNode(t *testing.T) {
	stay := corev1.Toleration{Key: corev1.TaintNodeUnreachable, Operator: corev1.TolerationOpExists, Effect: corev1.TaintEffectNoExecute}
	for text, want := range map[string][]corev1.Toleration{
		"{}":                                 {stay},
		"etcd: {tolerations: [{key: pool}]}": {{Key: "pool"}, stay},
	} {
		var values Values
		must(t, yaml.Unmarshal([]byte(text), &values))
		if got := objects[*appsv1.StatefulSet](t, Options{Values: []Values{values}})[0].Spec.Template.Spec.Tolerations; !slices.Equal(got, want) {
			t.Errorf("with %s, the tolerations are %+v", text, got)
		}
	}
}

func TestEtcdDemandsTheReplicasCertificateFromAnyAddress(t *testing.T) {
	pod := objects[*appsv1.StatefulSet](t, Options{})[0].Spec.Template.Spec
	folder := t.TempDir()
	must(t, os.MkdirAll(folder+"/data/member/wal", 0o700))
	must(t, os.WriteFile(folder+"/data/member/wal/0.wal", nil, 0o600))
	variables := pod.InitContainers[0].Env
	expand := strings.NewReplacer("$(POD_NAME)", "oarlock-etcd-0", "$(POD_NAMESPACE)", "oarlock", "/var/lib/etcd", folder)
	member := etcdmember.Options{Config: expand.Replace(variables[len(variables)-1].Value), File: filepath.Join(folder, "etcd.yaml")}
	must(t, etcdmember.Prepare(t.Context(), member))
	etcd, err := embed.ConfigFromFile(member.File)
	must(t, err)
	if !etcd.ClientTLSInfo.ClientCertAuth || !etcd.PeerTLSInfo.ClientCertAuth || !etcd.PeerTLSInfo.SkipClientSANVerify {
		t.Errorf("etcd checks the wrong things:\n%s", member.Config)
	}
	if got := pod.Volumes[0].Secret.SecretName; got != install.EtcdSecret {
		t.Errorf("etcd mounts Secret %s", got)
	}
}

func TestMembersOfEtcdMustSpreadUnlessToldOtherwise(t *testing.T) {
	for text, want := range map[string]corev1.UnsatisfiableConstraintAction{
		"{}": corev1.DoNotSchedule, "etcd: {requireSpread: false}": corev1.ScheduleAnyway,
	} {
		byNode := objects[*appsv1.StatefulSet](t, with(t, text))[0].Spec.Template.Spec.TopologySpreadConstraints[0]
		if byNode.TopologyKey != corev1.LabelHostname || byNode.WhenUnsatisfiable != want {
			t.Errorf("with %s, the first constraint is %+v", text, byNode)
		}
	}
}

func TestEtcdStaysOutOfAMeshUnlessToldOtherwise(t *testing.T) {
	const inject = "sidecar.istio.io/inject"
	for text, want := range map[string]string{
		`podLabels: {` + inject + `: "true"}`: "false", `etcd: {podLabels: {` + inject + `: "true"}}`: "true",
	} {
		pod := objects[*appsv1.StatefulSet](t, with(t, text))[0].Spec.Template
		if pod.Labels[inject] != want || pod.Annotations["linkerd.io/inject"] != "disabled" {
			t.Errorf("with %s, the members have %v and %v", text, pod.Labels, pod.Annotations)
		}
	}
}
