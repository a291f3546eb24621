//go:build linux

package exechelper

import (
	"context"
	"encoding/json"
	"encoding/pem"
	"net"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	authenticationv1 "k8s.io/api/authentication/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"

	"oarlock.dev/oarlock/controller/internal/clustertest"
	"oarlock.dev/oarlock/controller/internal/inpod/wire"
)

// apiServer is a real one, behind a proxy that loses the reply to every third request.
type apiServer struct {
	admin *kubernetes.Clientset
	proxy *httptest.Server
	// owner is the UID of workflow w, without which task results are collected as garbage.
	owner string
}

func startAPIServer(t *testing.T) *apiServer {
	config := clustertest.Start(t)
	s := &apiServer{admin: kubernetes.NewForConfigOrDie(config)}

	target, err := url.Parse(config.Host)
	must(t, err)
	forward := httputil.NewSingleHostReverseProxy(target)
	forward.Transport, err = rest.TransportFor(rest.AnonymousClientConfig(config))
	must(t, err)
	var requests atomic.Int64
	s.proxy = httptest.NewTLSServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if requests.Add(1)%3 == 1 {
			forward.ServeHTTP(httptest.NewRecorder(), r)
			panic(http.ErrAbortHandler)
		}
		forward.ServeHTTP(w, r)
	}))
	t.Cleanup(s.proxy.Close)

	created, err := s.admin.RESTClient().Post().AbsPath("/apis/argoproj.io/v1alpha1/namespaces/default/workflows").
		Body([]byte(`{"apiVersion":"argoproj.io/v1alpha1","kind":"Workflow","metadata":{"name":"w"},"spec":{}}`)).DoRaw(t.Context())
	must(t, err)
	var workflow metav1.PartialObjectMetadata
	must(t, json.Unmarshal(created, &workflow))
	s.owner = string(workflow.UID)
	return s
}

// pod runs as a service account. The one named default has an executor's permissions.
func (s *apiServer) pod(t *testing.T, account, uid string) *testPod {
	token, err := s.admin.CoreV1().ServiceAccounts("default").CreateToken(t.Context(), account, &authenticationv1.TokenRequest{},
		metav1.CreateOptions{})
	must(t, err)
	host, port, err := net.SplitHostPort(s.proxy.Listener.Addr().String())
	must(t, err)
	p := &testPod{T: t, dir: t.TempDir(), env: []string{
		"KUBERNETES_SERVICE_HOST=" + host, "KUBERNETES_SERVICE_PORT=" + port, wire.EnvPodUID + "=" + uid, wire.EnvShard + "=3",
	}}
	p.write("token", token.Status.Token)
	p.write("ca.crt", string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: s.proxy.Certificate().Raw})))
	return p
}

func (s *apiServer) task(parameters ...wire.Parameter) wire.Task {
	task := reporting(parameters...)
	task.Deliver.WorkflowUID = s.owner
	return task
}

func (s *apiServer) stored(t *testing.T) *wire.Report {
	object, err := s.admin.RESTClient().Get().AbsPath(s.task().Deliver.TaskResultsPath(), "w-1").DoRaw(t.Context())
	must(t, err)
	report, err := wire.ParseTaskResult(object)
	must(t, err)
	return report
}

// The parts run in order: each is a later pod of the same node.
func TestTaskResults(t *testing.T) {
	s := startAPIServer(t)

	t.Run("a large result keeps its last whole characters", func(t *testing.T) {
		p := s.pod(t, "default", "first")
		out := strings.Repeat("€", 400_000) + "\n"
		p.write("out", out)
		e := p.sh(s.task(wire.Parameter{Name: "a", Path: "main.message"}, wire.Parameter{Name: "b", Path: "absent"}),
			"cat out; printf mine > main.message").wait()
		same(t, e, ended{log: out, message: "mine"})
		same(t, s.stored(t), &wire.Report{
			PodUID: "first", Final: true, Result: new(strings.Repeat("€", maxResult/3)), Parameters: map[string]string{"a": "mine"},
			Error: "output parameter b: open absent: no such file or directory",
		})
	})

	t.Run("nothing of an earlier pod is taken for a later one's", func(t *testing.T) {
		p := s.pod(t, "default", "second")
		task := s.task()
		task.Collect.Result, task.Deliver.Progress, task.Deliver.LogsOnError = false, true, true
		running := p.sh(task, "echo 1/2 > progress; until [ -e go ]; do sleep 0.05; done; exit 1")
		must(t, wait.PollUntilContextTimeout(t.Context(), filePoll, time.Minute, true, func(context.Context) (bool, error) {
			return s.stored(t).PodUID == "second", nil
		}))
		same(t, s.stored(t), &wire.Report{PodUID: "second", Progress: "1/2"})
		p.write("go", "")
		// The message stays empty, so that the kubelet falls back to the log.
		same(t, running.wait(), ended{code: 1})
		same(t, s.stored(t), &wire.Report{PodUID: "second", Final: true, Progress: "1/2"})
	})

	t.Run("a refusal is reported", func(t *testing.T) {
		_, err := s.admin.CoreV1().ServiceAccounts("default").Create(t.Context(),
			&corev1.ServiceAccount{ObjectMeta: metav1.ObjectMeta{Name: "no-rights"}}, metav1.CreateOptions{})
		must(t, err)
		e := s.pod(t, "no-rights", "third").sh(s.task(), "printf %5000s").wait()
		if !strings.Contains(e.report.Error, `cannot create resource "workflowtaskresults"`) {
			t.Errorf("got %+v", e.report)
		}
	})
}
