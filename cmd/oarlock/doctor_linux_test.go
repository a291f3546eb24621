package main

import (
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/tools/clientcmd"

	"oarlock.dev/oarlock/cmd/internal/doctor"
	"oarlock.dev/oarlock/internal/checkup"
)

const defaultClass = `{apiVersion: storage.k8s.io/v1, kind: StorageClass, provisioner: example.com/disk,
  metadata: {name: disk, annotations: {storageclass.kubernetes.io/is-default-class: "true"}}}`

// tunedArgo has a setting of each kind that doctor tells apart.
const tunedArgo = `apiVersion: apps/v1
kind: Deployment
metadata: {name: main, namespace: argo}
spec:
  selector: {matchLabels: {app: main}}
  template:
    metadata: {labels: {app: main}, annotations: {prometheus.io/scrape: "true", checksum/cm: abc}}
    spec:
      serviceAccountName: main
      nodeSelector: {kubernetes.io/os: linux, pool: system}
      containers:
      - name: controller
        image: example.com/workflow-controller:v3.7.18
        args: [--configmap, mine, --qps, "50", --executor-image, exec, --loglevel, $(LEVEL), --executor-plugins, --token, hunter2]
        envFrom: [{configMapRef: {name: variables}}, {secretRef: {name: tracing}, prefix: OTEL_}]
        env:
        - {name: LEADER_ELECTION_DISABLE, value: "true"}
        - {name: ARGO_NAMESPACE, valueFrom: {fieldRef: {fieldPath: metadata.namespace}}}
        - {name: ARGO_LOG_FORMAT, value: json}
        - {name: POD_NAMES, valueFrom: {configMapKeyRef: {name: more, key: names}}}
        - {name: GOMAXPROCS, value: "2"}
---
{apiVersion: v1, kind: ServiceAccount, metadata: {name: main, namespace: argo, annotations: {example.com/role: r, meta.helm.sh/release-name: a}}}
---
{apiVersion: v1, kind: ConfigMap, metadata: {name: variables, namespace: argo}, data: {LEVEL: warn, DEFAULT_REQUEUE_TIME: 2s, POD_NAMES: v2}}
---
{apiVersion: v1, kind: ConfigMap, metadata: {name: more, namespace: argo}, data: {names: v1}}
---
{apiVersion: v1, kind: Secret, metadata: {name: tracing, namespace: argo}, stringData: {HEADERS: hunter2}}
---
{apiVersion: v1, kind: ConfigMap, metadata: {name: mine, namespace: argo}, data: {parallelism: "9", podSpecLogStrategy: "{allPods: true}"}}`

const tunedValues = `argo:
  configMap: mine
  namespace: argo
  version: 3.7.18
args:
- --executor-plugins=true
- --log-format=json
- --loglevel=warn
env:
- name: LEVEL
  value: warn
- name: OTEL_HEADERS
  valueFrom:
    secretKeyRef:
      key: HEADERS
      name: tracing
- name: POD_NAMES
  value: v1
etcd:
  nodeSelector:
    pool: system
nodeSelector:
  pool: system
podAnnotations:
  prometheus.io/scrape: "true"
serviceAccountAnnotations:
  example.com/role: r
`

func TestDoctorBeforeAMoveFromArgo(t *testing.T) {
	p := newPatient(t)
	p.namespaces("argo", "clean")
	p.create(defaultClass + "\n---\n" + tunedArgo)
	p.workflow("clean", "w", "synchronization: {mutexes: [{name: own}]}")
	// In this order, the cluster is still clean for the first of them.
	p.run(t, "a clean cluster passes, and nothing is written", doctorWritesNothing)
	p.run(t, "values", doctorPrintsValues)
	p.run(t, "admission", doctorTriesPods)
	p.run(t, "locks", doctorNamesSharedLocks)
	p.run(t, "objects", doctorLints)
	p.run(t, "rights", doctorChecksRights)
	p.run(t, "several controllers", doctorAsksWhichArgo)
}

// serversOwn are the resources in which the API server writes of itself, some time after it starts.
var serversOwn = []string{
	"services", "endpoints", "endpointslices", "ipaddresses", "servicecidrs", "flowschemas", "prioritylevelconfigurations", "events",
}

// versions returns the resourceVersion of every object, except those that the API server keeps for itself.
func (p *patient) versions() map[string]string {
	lists, err := p.kube.Discovery().ServerPreferredResources()
	must(p.t, err)
	versions := map[string]string{}
	for _, list := range lists {
		group, err := schema.ParseGroupVersion(list.GroupVersion)
		must(p.t, err)
		for _, resource := range list.APIResources {
			if !slices.Contains(resource.Verbs, "watch") || slices.Contains(serversOwn, resource.Name) {
				continue
			}
			objects, err := p.dynamic.Resource(group.WithResource(resource.Name)).List(p.t.Context(), metav1.ListOptions{})
			must(p.t, err)
			for _, o := range objects.Items {
				// A new API server is still making its own objects.
				if o.GetNamespace() != metav1.NamespaceSystem && !strings.HasPrefix(o.GetName(), "system") {
					versions[checkup.Subject(resource.Kind, o.GetNamespace(), o.GetName())] = o.GetResourceVersion()
				}
			}
		}
	}
	return versions
}

func doctorWritesNothing(t *testing.T, p *patient) {
	before := p.versions()
	report := p.report()
	p.expectNoError(report)
	if !slices.Equal(report.Namespaces, []string{"clean"}) || report.Argo == nil || report.Argo.Version != "3.7.18" {
		t.Errorf("it checked %v, beside %+v", report.Namespaces, report.Argo)
	}
	if about := func(f checkup.Finding) bool { return strings.Contains(f.Subject, "clean") }; slices.ContainsFunc(report.Findings, about) {
		t.Errorf("got\n%s", doctor.FindingsText(report.Findings))
	}
	after := p.versions()
	for _, name := range slices.Concat(slices.Collect(maps.Keys(before)), slices.Collect(maps.Keys(after))) {
		if before[name] != after[name] {
			t.Errorf("%s went from version %q to %q", name, before[name], after[name])
		}
	}
}

func doctorPrintsValues(t *testing.T, p *patient) {
	if code, stdout, stderr := p.oarlock("doctor", "--values"); code != 0 || stdout != tunedValues || stderr != "" {
		t.Errorf("exit code %d, and\n%s%s", code, stdout, stderr)
	}
	report := p.report()
	for _, setting := range []string{"--qps", "--executor-image", "DEFAULT_REQUEUE_TIME", "LEADER_ELECTION_DISABLE", "GOMAXPROCS"} {
		p.expect(report, checkup.Note, "Deployment/argo/main", setting+" is left out")
	}
	p.expect(report, checkup.Note, "ConfigMap/argo/mine", "podSpecLogStrategy is ignored")
	p.expect(report, checkup.Warning, "ConfigMap/argo/mine", "applies parallelism to its own side")
	p.expect(report, checkup.Warning, "Deployment/argo/main", "metrics will lack")
	p.expect(report, checkup.Warning, "Secret/argo/tracing", "copy it to the namespace oarlock")
	for _, format := range []string{"text", "json"} {
		if _, stdout, _ := p.oarlock("doctor", "-o", format); strings.Contains(stdout, "hunter2") || !strings.Contains(stdout, "may be updated") {
			t.Errorf("it shows a secret, or not the limits of a dry run:\n%s", stdout)
		}
	}
	_, stdout, _ := p.oarlock("doctor", "--filter-values", "--image", "example.com/oarlock:1")
	if !strings.Contains(stdout, `#   controller.extraEnv has "ARGO_LOG_FORMAT", "POD_NAMES", "GOMAXPROCS"`+"\n") ||
		!strings.Contains(stdout, "image: example.com/oarlock:1") {
		t.Errorf("the filter's values are\n%s", stdout)
	}
	if code, _, stderr := p.oarlock("doctor", "--values", "--configmap", "missing"); code != exitBadInput || !strings.Contains(stderr, "does not exist") {
		t.Errorf("with a missing ConfigMap: exit code %d, and %s", code, stderr)
	}
	if _, stdout, _ := p.oarlock("lint", "--cluster"); !strings.Contains(stdout, "ConfigMap/argo/mine: warning: podSpecLogStrategy") ||
		strings.Contains(stdout, "Lease") {
		t.Errorf("lint says\n%s", stdout)
	}
	if _, stdout, _ := p.oarlock("lint", "--cluster", "-o", "github"); !strings.Contains(stdout, "::warning::ConfigMap/argo/mine: podSpecLog") {
		t.Errorf("lint says\n%s", stdout)
	}
}

func doctorTriesPods(t *testing.T, p *patient) {
	const user = "c.?securityContext.?runAsUser"
	p.namespaces("stripped", "ungated", "ranged", "rootless", "closed", "restricted", "assigned")
	p.webhook("stripped", `[{"op": "remove", "path": "/spec/schedulingGates"}]`)
	p.policy("ungated", "!has(object.spec.schedulingGates)")
	p.policy("ranged", "variables.all.all(c, !has(c.securityContext) || "+user+".orValue(0) >= 100000)")
	p.policy("rootless", "variables.all.all(c, "+user+".orValue(1) != 0)")
	p.policy("closed", "false")

	p.expect(p.reportOnce("Namespace/stripped", "stripped"), checkup.Error, "Namespace/stripped", "removes a pod's scheduling gate")
	p.expect(p.reportOnce("says no", "ungated"), checkup.Error, "Namespace/ungated", "Argo's are admitted", "allow the scheduling gate")
	report := p.reportOnce("with outputs would be refused", "ranged")
	p.expect(report, checkup.Error, "Namespace/ranged", "with outputs", "runAsUser 8737", "executor.securityContext")
	p.expect(report, checkup.Error, "Namespace/ranged", "with artifacts", "runAsUser 0", "executor.securityContext")

	// The remedy works.
	p.create(`{apiVersion: v1, kind: ConfigMap, metadata: {name: remedy, namespace: argo}, data: {executor: "securityContext: {runAsUser: 100001}"}}`)
	p.expectNoError(p.report("ranged", "--configmap", "remedy"))

	report = p.reportOnce("says no", "rootless")
	p.expect(report, checkup.Warning, "Namespace/rootless", "with artifacts", "runAsUser 0", "fall back", "executor.securityContext")
	p.expectNoError(report)
	report = p.reportOnce("says no", "closed")
	p.expect(report, checkup.Warning, "Namespace/closed", "as Argo's would be")
	p.expectNoError(report)

	// Neither is a fault: one admits only hardened steps, under either controller, and the other gives out the users.
	_, err := p.kube.CoreV1().Namespaces().Patch(t.Context(), "restricted", "application/merge-patch+json",
		[]byte(`{"metadata": {"labels": {"pod-security.kubernetes.io/enforce": "restricted"}}}`), metav1.PatchOptions{})
	must(t, err)
	p.webhook("assigned", `[{"op": "add", "path": "/spec/securityContext", "value": {"runAsUser": 100001}}]`)
	p.policy("assigned", "variables.all.all(c, "+user+".orValue(100001) == 100001)")
	for _, namespace := range []string{"restricted", "assigned"} {
		p.await("the policy of "+namespace, func() bool {
			root := corev1.Container{Name: "c", Image: "app", SecurityContext: &corev1.SecurityContext{RunAsUser: new(int64(0))}}
			pod := &corev1.Pod{ObjectMeta: metav1.ObjectMeta{Name: "probe"}, Spec: corev1.PodSpec{Containers: []corev1.Container{root}}}
			_, err := p.kube.CoreV1().Pods(namespace).Create(t.Context(), pod, metav1.CreateOptions{DryRun: []string{metav1.DryRunAll}})
			return apierrors.IsForbidden(err) || apierrors.IsInvalid(err)
		})
		p.await("no finding of "+namespace, func() bool {
			return !strings.Contains(doctor.FindingsText(p.report(namespace).Findings), "Namespace/")
		})
	}
}

func doctorNamesSharedLocks(t *testing.T, p *patient) {
	p.namespaces("a", "b", "c")
	p.workflow("a", "train", "synchronization: {mutexes: [{name: gpu, namespace: b}]}")
	p.workflow("c", "load", "synchronization: {mutexes: [{name: rows, namespace: a}]}")
	p.expect(p.report("b"), checkup.Error, "Lock/b/Mutex/gpu", "Workflow/a/train", "together: a b c")
	report := p.report("a", "b")
	p.expect(report, checkup.Error, "Lock/a/Mutex/rows", "Workflow/c/load", "together: a b c")
	if strings.Contains(doctor.FindingsText(report.Findings), "gpu") {
		t.Errorf("a lock on one side is named:\n%s", doctor.FindingsText(report.Findings))
	}
	p.expectNoError(p.report("a", "b", "c"))
	p.expectNoError(p.report("clean"))
	report = p.report()
	p.expect(report, checkup.Warning, "Lock/b/Mutex/gpu", "together: a b c")
	p.expectNoError(report)
}

func doctorLints(t *testing.T, p *patient) {
	p.namespaces("faulty")
	p.create(`{apiVersion: v1, kind: ServiceAccount, metadata: {name: mute, namespace: faulty}}`)
	p.workflow("faulty", "w", `serviceAccountName: mute, onExit: absent, synchronization: {mutexes: [{name: "\e[2J\nerror: x", namespace: b}]}`)
	report := p.report("faulty", "nowhere")
	p.expect(report, checkup.Error, "Workflow/faulty/w", "spec.onExit")
	p.expect(report, checkup.Error, "Namespace/nowhere", "no such namespace")
	p.expect(report, checkup.Warning, "ServiceAccount/faulty/mute", "workflowtaskresults")
	if _, stdout, _ := p.oarlock("doctor", "faulty"); !strings.Contains(stdout, `Lock/b/Mutex/\x1b[2J\nerror: x`) || strings.Contains(stdout, "\x1b") {
		t.Errorf("a lock's name is not kept as text: %q", stdout)
	}
}

func doctorChecksRights(t *testing.T, p *patient) {
	p.create(`{apiVersion: rbac.authorization.k8s.io/v1, kind: ClusterRole, metadata: {name: reader},
  rules: [{apiGroups: ["", apps], resources: [configmaps, deployments, statefulsets], verbs: [get, list]}]}
---
{apiVersion: rbac.authorization.k8s.io/v1, kind: RoleBinding, metadata: {name: reader, namespace: argo},
  roleRef: {kind: ClusterRole, name: reader}, subjects: [{kind: User, name: reader}]}`)
	kubeconfig, err := clientcmd.LoadFromFile(p.Kubeconfig())
	must(t, err)
	for _, user := range kubeconfig.AuthInfos {
		user.Impersonate = "reader"
	}
	file := filepath.Join(t.TempDir(), "kubeconfig")
	must(t, clientcmd.WriteToFile(*kubeconfig, file))
	if code, _, stderr := p.oarlock("doctor", "--kubeconfig", file); code != exitBadInput || !strings.Contains(stderr, "--argo-namespace") {
		t.Errorf("exit code %d, and %s", code, stderr)
	}
	args := []string{"clean", "--kubeconfig", file, "--argo-namespace", "argo"}
	p.await("the binding", func() bool {
		code, _, _ := p.oarlock("doctor", append(args, "--values")...)
		return code == 0
	})
	report := p.report(args...)
	p.expect(report, checkup.Error, "Your rights", "could not install", "create clusterroles")
	p.expect(report, checkup.Error, "Your rights", "oarlock adopt", "patch deployments in argo")
	p.expect(report, checkup.Warning, "Namespace/clean", "were not checked")
	p.expect(report, checkup.Warning, "Secret/argo/tracing", "which the values lack")
}

func doctorAsksWhichArgo(t *testing.T, p *patient) {
	p.create(`{apiVersion: apps/v1, kind: Deployment, metadata: {name: own, namespace: a}, spec: {selector: {matchLabels: {a: b}},
  template: {metadata: {labels: {a: b}}, spec: {containers: [{name: c, image: "workflow-controller:v3.3.9", args: [--namespaced],
  env: [{name: CACHE_GC_PERIOD, value: often}]}]}}}}`)
	code, _, stderr := p.oarlock("doctor")
	if code != exitBadInput || !strings.Contains(stderr, "--argo-namespace a --argo-name own") || !strings.Contains(stderr, "--argo-name main") {
		t.Errorf("exit code %d, and %s", code, stderr)
	}
	report := p.report("a", "b", "--argo-name", "own")
	p.expect(report, checkup.Error, "Deployment/a/own", "Argo 3.3.9")
	p.expect(report, checkup.Error, "Deployment/a/own", "CACHE_GC_PERIOD")
	p.expect(report, checkup.Error, "ConfigMap/a/workflow-controller-configmap", "does not exist")
	p.expect(report, checkup.Error, "Namespace/b", "runs only the namespace a")
	if report.Values["namespaced"] != true || report.Values["managedNamespace"] != "a" {
		t.Errorf("the values are %v", report.Values)
	}
}

func TestDoctorOnAClusterWithNoArgo(t *testing.T) {
	p := newPatient(t)
	crds := p.dynamic.Resource(schema.GroupVersionResource{Group: "apiextensions.k8s.io", Version: "v1", Resource: "customresourcedefinitions"})
	must(t, crds.DeleteCollection(t.Context(), metav1.DeleteOptions{}, metav1.ListOptions{}))
	p.await("the CRDs to go", func() bool {
		list, err := crds.List(t.Context(), metav1.ListOptions{})
		return err == nil && len(list.Items) == 0
	})

	const etcd = "StatefulSet/oarlock/oarlock-etcd"
	p.expect(p.report(), checkup.Error, etcd, "no default storage class", "--etcd-endpoints")
	p.expect(p.report("--storage-class", "fast"), checkup.Error, etcd, "no storage class fast")
	if report := p.report("--etcd-endpoints", "https://etcd.example.com:2379"); len(report.Findings) > 0 || report.Argo != nil {
		t.Errorf("got %+v, and\n%s", report.Argo, doctor.FindingsText(report.Findings))
	}
	volume := func(name, size string) {
		p.create(fmt.Sprintf(`{apiVersion: v1, kind: PersistentVolume, metadata: {name: %s},
  spec: {capacity: {storage: %s}, accessModes: [ReadWriteOnce], hostPath: {path: /%[1]s}}}`, name, size))
	}
	volume("a", "2Gi")
	volume("b", "9Gi")
	volume("small", "1Gi")
	p.expect(p.report(), checkup.Error, etcd, "2 of the 3")
	values := filepath.Join(t.TempDir(), "values.yaml")
	must(t, os.WriteFile(values, []byte("etcd: {storage: 1Gi}"), 0o600))
	p.expectNoError(p.report("--values-file", values))
	p.create(defaultClass)
	p.expectNoError(p.report())

	// Another namespace stands in for one that does not exist yet.
	p.expectNoError(p.report("-n", "ours"))
	p.policy("default", "!object.spec.containers.exists(c, c.name == 'etcd')")
	p.expect(p.reportOnce("says no", "-n", "ours"), checkup.Warning, "StatefulSet/ours/oarlock-etcd", "create the namespace ours")

	p.namespaces("ours")
	p.policy("ours", "variables.all.all(c, c.image.startsWith('example.com/'))")
	report := p.reportOnce("says no", "-n", "ours", "--image", "example.com/oarlock:1")
	p.expect(report, checkup.Error, "StatefulSet/ours/oarlock-etcd", "says no", "--values-file")
	if strings.Contains(doctor.FindingsText(report.Findings), "Deployment/") {
		t.Errorf("the replicas' image is allowed, yet\n%s", doctor.FindingsText(report.Findings))
	}
}

func TestDoctorRefusesBadFlagsBeforeItAsksACluster(t *testing.T) {
	for want, args := range map[string][]string{
		"needs --image":           {"--filter-values"},
		"different charts":        {"--values", "--filter-values"},
		"neither -o json":         {"--values", "-o", "json"},
		"not the name of a names": {"Team_A"},
		"argo.configMap":          {"--configmap", "../x"},
		"for the bundled etcd":    {"--storage-class", "a", "--etcd-endpoints", "https://etcd.example.com"},
	} {
		var out strings.Builder
		root := newRoot()
		root.SetArgs(append([]string{"doctor", "--kubeconfig", filepath.Join(t.TempDir(), "missing")}, args...))
		root.SetErr(&out)
		if code := execute(t.Context(), root); code != exitBadInput || !strings.Contains(out.String(), want) {
			t.Errorf("%v: exit code %d, and %s", args, code, &out)
		}
	}
}
