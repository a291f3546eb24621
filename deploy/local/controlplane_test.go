//go:build linux

package local_test

import (
	"crypto/tls"
	"encoding/json"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"testing"

	clientv3 "go.etcd.io/etcd/client/v3"
	admissionv1 "k8s.io/api/admission/v1"
	registrationv1 "k8s.io/api/admissionregistration/v1"
	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"

	"oarlock.dev/oarlock/deploy/local"
)

func TestAccessNeedsCredentials(t *testing.T) {
	f := shared(t)
	list := metav1.ListOptions{}
	anonymous := rest.AnonymousClientConfig(f.cluster.RESTConfig())
	_, err := kubernetes.NewForConfigOrDie(anonymous).CoreV1().Pods("").List(t.Context(), list)
	equal(t, "a stranger's refusal", apierrors.IsUnauthorized(err), true)

	controller := kubernetes.NewForConfigOrDie(f.cluster.ControllerRESTConfig()).CoreV1()
	f.ok(controller.Pods(f.namespace).List(t.Context(), list))
	_, err = controller.Secrets(f.namespace).List(t.Context(), list)
	equal(t, "a replica's refusal", apierrors.IsForbidden(err), true)

	node, err := f.CoreV1().Nodes().Get(t.Context(), local.NodeName, metav1.GetOptions{})
	must(t, err)
	client, err := rest.HTTPClientFor(anonymous)
	must(t, err)
	response, err := client.Get(fmt.Sprintf("https://127.0.0.1:%d/containerLogs/a/b/c", node.Status.DaemonEndpoints.KubeletEndpoint.Port))
	if err == nil {
		response.Body.Close()
		t.Error("the node serves logs without a client certificate")
	}

	state := filepath.Join(f.cluster.Dir(), "state")
	f.ok(os.Stat(filepath.Join(state, "etcd.sock")))
	info, err := os.Stat(state)
	must(t, err)
	equal(t, "the mode of the folder of etcd's socket", info.Mode().Perm(), 0o700)
	etcd, err := clientv3.NewFromURL(f.cluster.EtcdEndpoint())
	must(t, err)
	defer etcd.Close()
	f.ok(etcd.Put(t.Context(), "/test", "value"))
}

func TestVersionIsARelease(t *testing.T) {
	info, err := shared(t).Discovery().ServerVersion()
	must(t, err)
	contains(t, info.GitVersion, "v"+info.Major+"."+info.Minor+".")
}

func TestOwnersTakeTheirPodsWithThem(t *testing.T) {
	f := shared(t)
	workflows := dynamic.NewForConfigOrDie(f.cluster.RESTConfig()).Resource(argoResource("workflows")).Namespace(f.namespace)
	owner, err := workflows.Create(t.Context(), argoObject("Workflow"), metav1.CreateOptions{})
	must(t, err)
	pod := newPod(t, "p", shell("true"))
	pod.OwnerReferences = []metav1.OwnerReference{*metav1.NewControllerRef(owner, owner.GroupVersionKind())}
	f.submit(pod)
	f.succeeded("p")
	must(t, workflows.Delete(t.Context(), owner.GetName(), metav1.DeleteOptions{}))
	f.gone("p")
}

func TestNamespacesCanBeDeleted(t *testing.T) {
	f := shared(t)
	f.run("p", shell("true"))
	must(t, f.CoreV1().Namespaces().Delete(t.Context(), f.namespace, metav1.DeleteOptions{}))
	f.eventually("the namespace to go", func() bool {
		_, err := f.CoreV1().Namespaces().Get(t.Context(), f.namespace, metav1.GetOptions{})
		return apierrors.IsNotFound(err)
	})
}

const sleepingPod = `{shareProcessNamespace: true, containers: [{name: main, command: [sleep, "1000"]}]}`

func (f fixture) tryCreate(name string) error {
	_, err := f.CoreV1().Pods(f.namespace).Create(f.Context(), newPod(f, name, sleepingPod), metav1.CreateOptions{})
	return err
}

func (f fixture) createQuota(pods int) {
	quotas := f.CoreV1().ResourceQuotas(f.namespace)
	quota := parse[corev1.ResourceQuota](f, fmt.Sprintf(`{metadata: {name: q}, spec: {hard: {pods: %d}}}`, pods))
	f.ok(quotas.Create(f.Context(), quota, metav1.CreateOptions{}))
	f.eventually("the quota to be counted", func() bool {
		quota, err := quotas.Get(f.Context(), "q", metav1.GetOptions{})
		return err == nil && len(quota.Status.Used) > 0
	})
}

func (f fixture) createBudget(counted func(policyv1.PodDisruptionBudgetStatus) bool) {
	budgets := f.PolicyV1().PodDisruptionBudgets(f.namespace)
	f.ok(budgets.Create(f.Context(), parse[policyv1.PodDisruptionBudget](f, `{metadata: {name: b}, spec: {minAvailable: 1, selector: {}}}`), metav1.CreateOptions{}))
	f.eventually("the budget to be counted", func() bool {
		budget, err := budgets.Get(f.Context(), "b", metav1.GetOptions{})
		return err == nil && counted(budget.Status)
	})
}

func TestQuotaIsEnforcedAndReplenished(t *testing.T) {
	f := shared(t)
	f.createQuota(1)
	f.eventually("room for the first pod", func() bool { return f.tryCreate("first") == nil })
	f.await("first", "to be ready", isReady)
	contains(t, f.tryCreate("second"), "exceeded quota")
	must(t, f.CoreV1().Pods(f.namespace).Delete(t.Context(), "first", metav1.DeleteOptions{}))
	f.eventually("room for the second pod", func() bool { return f.tryCreate("second") == nil })
}

func TestEvictionObeysBudgets(t *testing.T) {
	f := shared(t)
	pod := newPod(t, "p", sleepingPod)
	pod.Finalizers = []string{"example.com/keep"}
	f.submit(pod)
	f.await("p", "to be ready", isReady)
	f.createBudget(func(status policyv1.PodDisruptionBudgetStatus) bool { return status.CurrentHealthy == 1 })
	evict := func() error {
		return f.CoreV1().Pods(f.namespace).EvictV1(t.Context(), &policyv1.Eviction{ObjectMeta: metav1.ObjectMeta{Name: "p"}})
	}
	contains(t, evict(), "would violate the pod's disruption budget")
	must(t, f.PolicyV1().PodDisruptionBudgets(f.namespace).Delete(t.Context(), "b", metav1.DeleteOptions{}))
	must(t, evict())
	equal(t, "the cause", conditionOf(f.finished("p"), corev1.DisruptionTarget).Reason, "EvictionByEvictionAPI")
}

func TestWebhooksAreCalled(t *testing.T) {
	f := shared(t)
	server := httptest.NewUnstartedServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		var review admissionv1.AdmissionReview
		if err := json.NewDecoder(r.Body).Decode(&review); err != nil {
			t.Error(err)
			return
		}
		review.Response = &admissionv1.AdmissionResponse{UID: review.Request.UID, Result: &metav1.Status{Message: "not today"}}
		_ = json.NewEncoder(w).Encode(review)
	}))
	server.TLS = &tls.Config{Certificates: []tls.Certificate{f.cluster.ServingCertificate()}}
	server.StartTLS()
	defer server.Close()
	config := parse[registrationv1.ValidatingWebhookConfiguration](t, fmt.Sprintf(`{metadata: {name: %s}, webhooks: [{name: refuse.example.com,
		sideEffects: None, admissionReviewVersions: [v1], clientConfig: {url: %q}, namespaceSelector: {matchLabels: {kubernetes.io/metadata.name: %[1]s}},
		rules: [{operations: [CREATE], apiGroups: [""], apiVersions: [v1], resources: [pods]}]}]}`, f.namespace, server.URL))
	config.Webhooks[0].ClientConfig.CABundle = f.cluster.RESTConfig().CAData
	f.ok(f.AdmissionregistrationV1().ValidatingWebhookConfigurations().Create(t.Context(), config, metav1.CreateOptions{}))
	f.eventually("a refusal", func() bool { return strings.Contains(fmt.Sprint(f.tryCreate("p")), "not today") })
}

// The quota's controller has pods in hand by the time that the budget's is built.
func TestControllersStartAfterOneAnother(t *testing.T) {
	t.Parallel()
	f := connect(t, start(t, local.Options{NoNode: true}))
	for i := range 50 {
		f.eventually("a pod", func() bool { return f.tryCreate(fmt.Sprint("p", i)) == nil })
	}
	f.createQuota(100)
	f.createBudget(func(status policyv1.PodDisruptionBudgetStatus) bool { return status.ObservedGeneration == 1 })
}
