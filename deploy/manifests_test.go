package deploy

import (
	"bytes"
	"flag"
	"slices"
	"strings"
	"testing"

	"go.etcd.io/etcd/server/v3/embed"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/serializer"
	"k8s.io/client-go/kubernetes/scheme"

	"oarlock.dev/oarlock/internal/install"
)

// objects decodes every document but the CRDs, refusing unknown fields.
func objects[T runtime.Object](t *testing.T, o Options) []T {
	t.Helper()
	text, err := Manifests(o)
	if err != nil {
		t.Fatal(err)
	}
	if !bytes.Contains(text, CRDs()) {
		t.Fatal("the manifests lack the CRDs")
	}
	decoder := serializer.NewCodecFactory(scheme.Scheme, serializer.EnableStrict).UniversalDeserializer()
	var found []T
	for document := range bytes.SplitSeq(bytes.Replace(text, CRDs(), nil, 1), []byte("\n---\n")) {
		object, _, err := decoder.Decode(document, nil, nil)
		if err != nil {
			t.Fatalf("%v in:\n%s", err, document)
		}
		if typed, ok := object.(T); ok {
			found = append(found, typed)
		}
	}
	return found
}

func TestOptionsReachTheDeployment(t *testing.T) {
	// YAML would read these namespaces as a boolean and a number.
	o := Options{Registry: "example.com:5000/team/", Namespace: "no", ArgoNamespace: "123", Replicas: 5, Shards: 32, Namespaced: true}
	deployment := objects[*appsv1.Deployment](t, o)[0]
	container := deployment.Spec.Template.Spec.Containers[0]
	if deployment.Namespace != "no" || *deployment.Spec.Replicas != 5 || container.Image != "example.com:5000/team/oarlock:dev" {
		t.Errorf("got %d of %s in %s", *deployment.Spec.Replicas, container.Image, deployment.Namespace)
	}
	for _, want := range []string{"--namespaced", "--shards=32", "--argo-namespace=123"} {
		if !slices.Contains(container.Args, want) {
			t.Errorf("%s is not among %q", want, container.Args)
		}
	}
	if record := objects[*corev1.ConfigMap](t, o)[0]; record.Name != install.ConfigMap || record.Data[install.ShardsKey] != "32" {
		t.Errorf("ConfigMap %s records %v", record.Name, record.Data)
	}
	if got := objects[*rbacv1.ClusterRole](t, o); len(got) != 0 {
		t.Errorf("a namespaced installation has ClusterRole %s", got[0].Name)
	}
}

func TestClusterWideRightsExcludeSecretsAndExec(t *testing.T) {
	for _, rule := range objects[*rbacv1.ClusterRole](t, Options{})[0].Rules {
		for _, banned := range []string{"secrets", "pods/exec", "*"} {
			if slices.Contains(rule.Resources, banned) {
				t.Errorf("granted: %v", rule)
			}
		}
	}
}

func TestEtcdDemandsTheReplicasCertificate(t *testing.T) {
	pod := objects[*appsv1.StatefulSet](t, Options{})[0].Spec.Template.Spec
	etcd, flags := embed.NewConfig(), flag.NewFlagSet("etcd", flag.ContinueOnError)
	etcd.AddFlags(flags)
	args := strings.ReplaceAll(strings.Join(pod.Containers[0].Args, " "), "$(POD_NAME)", "oarlock-etcd-0")
	if err := flags.Parse(strings.Fields(args)); err != nil {
		t.Fatal(err)
	}
	if !etcd.ClientTLSInfo.ClientCertAuth || !etcd.PeerTLSInfo.ClientCertAuth {
		t.Errorf("etcd asks for no certificate: %s", args)
	}
	if got := pod.Volumes[0].Secret.SecretName; got != install.EtcdSecret {
		t.Errorf("etcd mounts Secret %s", got)
	}
}

func TestBadOptions(t *testing.T) {
	for want, o := range map[string]Options{
		`namespace "a\nb"`:              {Namespace: "a\nb"},
		`namespace "Argo"`:              {ArgoNamespace: "Argo"},
		`registry "https://example.com`: {Registry: "https://example.com"},
		"12 is not a power of two":      {Shards: 12},
		"512 is not a power of two":     {Shards: 512},
		"replicas: -1":                  {Replicas: -1},
	} {
		if _, err := Manifests(o); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%+v: got %v, want %s", o, err, want)
		}
	}
}
