package main

import (
	"bytes"
	"encoding/base64"
	"encoding/json"
	"encoding/pem"
	"fmt"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"testing"
	"time"

	admissionv1 "k8s.io/api/admission/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/kubernetes"
	"sigs.k8s.io/yaml"

	"oarlock.dev/oarlock/cmd/internal/doctor"
	"oarlock.dev/oarlock/deploy/local"
	"oarlock.dev/oarlock/internal/checkup"
)

// A patient is a real API server, with no replica, for doctor to look at.
type patient struct {
	*local.Cluster
	t       *testing.T
	kube    kubernetes.Interface
	dynamic dynamic.Interface
}

func newPatient(t *testing.T) *patient {
	t.Helper()
	cluster, err := local.Start(t.Context(), local.Options{BinDir: "../../bin", NoNode: true})
	must(t, err)
	t.Cleanup(func() { must(t, cluster.Stop()) })
	config := cluster.RESTConfig()
	config.QPS = -1
	p := &patient{cluster, t, kubernetes.NewForConfigOrDie(config), dynamic.NewForConfigOrDie(config)}
	p.awaitAccount("default")
	return p
}

func (p *patient) run(t *testing.T, name string, test func(t *testing.T, p *patient)) {
	t.Run(name, func(t *testing.T) { test(t, &patient{p.Cluster, t, p.kube, p.dynamic}) })
}

func (p *patient) await(what string, holds func() bool) {
	p.t.Helper()
	for deadline := time.Now().Add(testTimeout); !holds(); time.Sleep(50 * time.Millisecond) {
		if time.Now().After(deadline) {
			p.t.Fatal("gave up waiting for " + what)
		}
	}
}

func (p *patient) awaitAccount(namespace string) {
	p.await("the default service account", func() bool {
		_, err := p.kube.CoreV1().ServiceAccounts(namespace).Get(p.t.Context(), "default", metav1.GetOptions{})
		return err == nil
	})
}

// create makes an object of each YAML document.
func (p *patient) create(documents string) {
	p.t.Helper()
	for document := range strings.SplitSeq(documents, "\n---\n") {
		o := &unstructured.Unstructured{}
		must(p.t, yaml.Unmarshal([]byte(document), o))
		resource, _ := meta.UnsafeGuessKindToResource(o.GroupVersionKind())
		_, err := p.dynamic.Resource(resource).Namespace(o.GetNamespace()).Create(p.t.Context(), o, metav1.CreateOptions{})
		must(p.t, err)
	}
}

func (p *patient) namespaces(names ...string) {
	for _, name := range names {
		p.create("{apiVersion: v1, kind: Namespace, metadata: {name: " + name + "}}")
		p.awaitAccount(name)
	}
}

// workflow creates one that runs a container, with more fields in its spec.
func (p *patient) workflow(namespace, name, fields string) {
	p.create(fmt.Sprintf(`{apiVersion: argoproj.io/v1alpha1, kind: Workflow, metadata: {namespace: %s, name: %s},
  spec: {entrypoint: main, templates: [{name: main, container: {image: app, command: [run]}}], %s}}`, namespace, name, fields))
}

// policy refuses the pods of a namespace unless an expression holds, in which all stands for their containers.
func (p *patient) policy(namespace, expression string) {
	p.create(fmt.Sprintf(`apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata: {name: %[1]s}
spec:
  matchConstraints: {resourceRules: [{apiGroups: [""], apiVersions: [v1], operations: [CREATE], resources: [pods]}]}
  variables: [{name: all, expression: "object.spec.containers + object.spec.?initContainers.orValue([])"}]
  validations: [{expression: %[2]q, message: "the policy says no"}]
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata: {name: %[1]s}
spec:
  policyName: %[1]s
  validationActions: [Deny]
  matchResources: {namespaceSelector: {matchLabels: {kubernetes.io/metadata.name: %[1]s}}}`, namespace, expression))
}

// webhook applies a JSON patch to the pods of a namespace that have a scheduling gate.
func (p *patient) webhook(namespace, patch string) {
	server := httptest.NewTLSServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		var review admissionv1.AdmissionReview
		if err := json.NewDecoder(r.Body).Decode(&review); err != nil {
			http.Error(w, err.Error(), http.StatusBadRequest)
			return
		}
		review.Response = &admissionv1.AdmissionResponse{UID: review.Request.UID, Allowed: true}
		if bytes.Contains(review.Request.Object.Raw, []byte(`"schedulingGates"`)) {
			review.Response.Patch, review.Response.PatchType = []byte(patch), new(admissionv1.PatchTypeJSONPatch)
		}
		_ = json.NewEncoder(w).Encode(review) // The API server reports a reply that it did not get.
	}))
	p.t.Cleanup(server.Close)
	authority := pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: server.Certificate().Raw})
	p.create(fmt.Sprintf(`apiVersion: admissionregistration.k8s.io/v1
kind: MutatingWebhookConfiguration
metadata: {name: %[1]s}
webhooks:
- name: old.example.com
  sideEffects: None
  admissionReviewVersions: [v1]
  clientConfig: {url: %q, caBundle: %s}
  namespaceSelector: {matchLabels: {kubernetes.io/metadata.name: %[1]s}}
  rules: [{apiGroups: [""], apiVersions: [v1], operations: [CREATE], resources: [pods]}]`,
		namespace, server.URL, base64.StdEncoding.EncodeToString(authority)))
}

// oarlock runs a command on the cluster, as its administrator unless the arguments name another kubeconfig.
func (p *patient) oarlock(command string, args ...string) (code int, stdout, stderr string) {
	var out, errs bytes.Buffer
	root := newRoot()
	root.SetArgs(append([]string{command, "--kubeconfig", p.Kubeconfig()}, args...))
	root.SetOut(&out)
	root.SetErr(&errs)
	return execute(p.t.Context(), root), out.String(), errs.String()
}

// report runs doctor, and checks its exit code and that each finding is whole.
func (p *patient) report(args ...string) (report doctor.Report) {
	p.t.Helper()
	code, stdout, stderr := p.oarlock("doctor", append(args, "-o", "json")...)
	if err := json.Unmarshal([]byte(stdout), &report); err != nil {
		p.t.Fatalf("exit code %d: %v\n%s", code, err, stderr)
	}
	if want := map[bool]int{true: exitBadInput}[report.Findings.Failed()]; code != want {
		p.t.Errorf("the exit code is %d, and not %d, for\n%s", code, want, doctor.FindingsText(report.Findings))
	}
	for _, f := range report.Findings {
		if f.Severity == "" || f.Subject == "" || f.Cause == "" || f.Remedy == "" {
			p.t.Errorf("a finding lacks a part: %+v", f)
		}
	}
	return report
}

// reportOnce waits for a finding that has some words, since a new policy takes a moment to come into force.
func (p *patient) reportOnce(words string, args ...string) doctor.Report {
	p.t.Helper()
	p.await(words, func() bool { return strings.Contains(doctor.FindingsText(p.report(args...).Findings), words) })
	// It may have come into force between two of that report's dry runs.
	return p.report(args...)
}

// expect checks that there is a finding of a subject, whose cause and remedy have some words.
func (p *patient) expect(report doctor.Report, severity checkup.Severity, subject string, words ...string) {
	p.t.Helper()
	if !slices.ContainsFunc(report.Findings, func(f checkup.Finding) bool {
		lacks := func(word string) bool { return !strings.Contains(f.Cause+" "+f.Remedy, word) }
		return f.Severity == severity && f.Subject == subject && !slices.ContainsFunc(words, lacks)
	}) {
		p.t.Errorf("no %s of %s has %q among\n%s", severity, subject, words, doctor.FindingsText(report.Findings))
	}
}

func (p *patient) expectNoError(report doctor.Report) {
	p.t.Helper()
	if report.Findings.Failed() {
		p.t.Errorf("got\n%s", doctor.FindingsText(report.Findings))
	}
}
