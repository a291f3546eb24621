package image

import (
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"oarlock.dev/oarlock/controller/internal/clustertest"
	"oarlock.dev/oarlock/controller/internal/pod"
	"oarlock.dev/oarlock/internal/kubeclient"
)

func TestPullSecretsAreUsedWhereReadable(t *testing.T) {
	check := func(err error) {
		t.Helper()
		if err != nil {
			t.Fatal(err)
		}
	}
	rest := clustertest.Start(t)
	admin, err := kubeclient.New(rest, nil)
	check(err)
	rest.Impersonate.UserName = "nobody"
	powerless, err := kubeclient.New(rest, nil)
	check(err)

	host, _ := privateRegistry(t)
	_, err = admin.Secrets("default").Create(t.Context(), &corev1.Secret{
		ObjectMeta: metav1.ObjectMeta{Name: "pull"}, Type: corev1.SecretTypeDockerConfigJson,
		StringData: map[string]string{corev1.DockerConfigJsonKey: `{"auths":{"` + host + `":{"username":"user","password":"right"}}}`},
	}, metav1.CreateOptions{})
	check(err)
	_, err = admin.ServiceAccounts("default").Create(t.Context(), &corev1.ServiceAccount{
		ObjectMeta: metav1.ObjectMeta{Name: "puller"}, ImagePullSecrets: []corev1.LocalObjectReference{{Name: "pull"}},
	}, metav1.CreateOptions{})
	check(err)

	for _, c := range []struct {
		client           *kubeclient.Client
		account, secrets string
		found            bool
	}{
		{admin, "puller", "", true},
		{admin, "absent", "absent,not/a/name,pull", true},
		{admin, "default", "", false},
		{powerless, "puller", "pull", false},
	} {
		t.Setenv(EnvLocalRegistries, "other:1, "+host)
		_, err := NewResolver(c.client).Lookup(t.Context(),
			pod.ImageKey{Image: host + "/app:1", Namespace: "default", ServiceAccount: c.account, PullSecrets: c.secrets})
		if (err == nil) != c.found || err != nil && !Permanent(err) {
			t.Errorf("account %q and secrets %q give %v", c.account, c.secrets, err)
		}
	}
}
