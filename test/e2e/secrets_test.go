package e2e

import (
	"bytes"
	"encoding/base64"
	"encoding/hex"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"

	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	applycore "k8s.io/client-go/applyconfigurations/core/v1"

	"oarlock.dev/oarlock/controller/api"
	"oarlock.dev/oarlock/deploy/local"
	"oarlock.dev/oarlock/internal/install"
	"oarlock.dev/oarlock/test/internal/rig"
)

const (
	registryPassword = "pull-7f3a9c1e5b"
	databasePassword = "database-2d8e4b6a0c"
	etcdPassword     = "etcd-9b1c7d3f5e"
)

// The replica says all that it can be made to, and each use of a secret that can fail does.
func TestNoSecretReachesALogSpanOrStatus(t *testing.T) {
	a := newApart(t)
	var spans sync.Map
	collector := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
		batch, _ := io.ReadAll(r.Body)
		spans.Store(string(batch), true)
	}))
	defer collector.Close()
	a.useBrokenDatabase()
	passwordFile := filepath.Join(t.TempDir(), "password")
	rig.Check(t, os.WriteFile(passwordFile, []byte(etcdPassword), 0o600))
	a.start(local.ReplicaOptions{
		Args: []string{"--loglevel", "debug", "--gloglevel", "10", "--etcd-user", "oarlock", "--etcd-password-file", passwordFile},
		Env: []string{
			"OTEL_EXPORTER_OTLP_ENDPOINT=" + collector.URL, "OTEL_EXPORTER_OTLP_PROTOCOL=http/protobuf", "OTEL_EXPORTER_OTLP_TIMEOUT=60000", "OTEL_BSP_SCHEDULE_DELAY=100",
			"OARLOCK_LOCAL_REGISTRIES=*",
		},
	})
	a.failAtRegistry()
	rig.Await(t, "the database's failure in the log", func() bool { return bytes.Contains(a.log(), []byte("failed to connect")) })
	exported := func() (all []byte) {
		for batch := range spans.Range {
			all = append(all, batch.(string)...)
		}
		return all
	}
	rig.Await(t, "the workflow's spans", func() bool { return bytes.Contains(exported(), []byte("private-image")) })

	places := map[string][]byte{"/status": a.page("/status"), "/metrics": a.page("/metrics")}
	for _, path := range []string{"/apis/" + api.APIVersion + "/workflows", "/api/v1/events", "/api/v1/pods"} {
		var err error
		places[path], err = a.kube.CoreV1().RESTClient().Get().AbsPath(path).SetHeader("Accept", "application/json").DoRaw(t.Context())
		rig.Check(t, err)
	}
	rig.Check(t, a.replica.Signal(syscall.SIGTERM))
	rig.Check(t, a.replica.Wait())
	places["the log"], places["a span"] = a.log(), exported()

	gossip, err := a.kube.CoreV1().Secrets(local.Namespace).Get(t.Context(), install.GossipSecret, metav1.GetOptions{})
	rig.Check(t, err)
	for what, secret := range map[string]string{
		"the replica's token": a.ControllerRESTConfig().BearerToken, "the gossip key": string(gossip.Data["key"]),
		"etcd's password": etcdPassword, "the database's password": databasePassword,
		"the registry's password": registryPassword, "the registry's login": "user:" + registryPassword,
	} {
		for place, text := range places {
			for _, form := range []string{secret, base64.RawStdEncoding.EncodeToString([]byte(secret)), hex.EncodeToString([]byte(secret))} {
				if bytes.Contains(text, []byte(form)) {
					t.Errorf("%s is in %s", what, place)
				}
			}
		}
	}
	// client-go would dump a Secret in columns, which no search finds.
	if bytes.Contains(places["the log"], []byte("Response Body")) {
		t.Error("the log holds the bodies of replies")
	}
}

// useBrokenDatabase sets up an archive on a server that does not speak PostgreSQL's protocol.
func (a *apart) useBrokenDatabase() {
	server := httptest.NewUnstartedServer(nil)
	server.Config.ConnState = func(conn net.Conn, _ http.ConnState) { conn.Close() }
	server.Start()
	a.t.Cleanup(server.Close)
	a.createSecret(local.Namespace, "database", corev1.SecretTypeOpaque, map[string]string{"user": "argo", "password": databasePassword})
	_, err := a.kube.CoreV1().ConfigMaps(local.Namespace).Apply(a.t.Context(), applycore.ConfigMap(argoConfigMap, local.Namespace).WithData(map[string]string{
		"persistence": fmt.Sprintf(`{archive: true, postgresql: {host: 127.0.0.1, port: %d, database: argo, tableName: argo_workflows,
			userNameSecret: {name: database, key: user}, passwordSecret: {name: database, key: password}}}`, server.Listener.Addr().(*net.TCPAddr).Port),
	}), metav1.ApplyOptions{FieldManager: "test", Force: true})
	rig.Check(a.t, err)
}

// failAtRegistry runs a workflow whose image is looked up, with a pull secret, at a registry that repeats what it refuses.
func (a *apart) failAtRegistry() {
	t, namespace := a.t, metav1.NamespaceDefault
	var tried atomic.Bool
	registry := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		_, password, _ := r.BasicAuth()
		if password == registryPassword {
			tried.Store(true)
		}
		w.Header().Set("WWW-Authenticate", `Basic realm="test"`)
		http.Error(w, "refused "+password+" in "+r.Header.Get("Authorization"), http.StatusUnauthorized)
	}))
	defer registry.Close()
	host := registry.Listener.Addr().String()
	a.createSecret(namespace, "pull", corev1.SecretTypeDockerConfigJson, map[string]string{
		corev1.DockerConfigJsonKey: fmt.Sprintf(`{"auths": {%q: {"username": "user", "password": %q}}}`, host, registryPassword),
	})
	rig.Grant(t, a.kube, namespace, rbacv1.Subject{Kind: "ServiceAccount", Name: install.ServiceAccount, Namespace: local.Namespace},
		rbacv1.PolicyRule{APIGroups: []string{""}, Resources: []string{"secrets"}, Verbs: []string{"get"}})

	// The permission takes a moment to come into force.
	tries := 0
	rig.Await(t, "the pull secret to be used", func() bool {
		tries++
		name := fmt.Sprint("private-image-", tries)
		a.create(namespace, "Workflow", name, "", fmt.Sprintf(`"spec": {"entrypoint": "main", "imagePullSecrets": [{"name": "pull"}], "templates": [{"name": "main",
			"container": {"image": "%s/%s"}, "outputs": {"parameters": [{"name": "out", "valueFrom": {"path": "/out"}}]}}]}`, host, name))
		_, message := a.awaitEnd(namespace, name)
		expectText(t, "the message", message, "401")
		return tried.Load() || t.Failed()
	})
}
