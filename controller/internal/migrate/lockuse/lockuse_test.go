package lockuse

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/rest"
	"sigs.k8s.io/yaml"

	"oarlock.dev/oarlock/controller/api"
	"oarlock.dev/oarlock/controller/internal/clustertest"
	"oarlock.dev/oarlock/controller/internal/store"
)

func TestMain(m *testing.M) { clustertest.Run(m) }

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

// create makes a namespace, and in it one object for each document.
func create(t *testing.T, namespace, documents string) *store.Kube {
	t.Helper()
	kube := must(store.NewCommandKube(clustertest.SharedConfig()))
	must(kube.Core().Namespaces().Create(t.Context(), &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: namespace}}, metav1.CreateOptions{}))
	client := dynamic.NewForConfigOrDie(clustertest.SharedConfig())
	for document := range strings.SplitSeq(documents, "\n---\n") {
		o := &unstructured.Unstructured{}
		if err := yaml.Unmarshal([]byte("apiVersion: argoproj.io/v1alpha1\n"+document), o); err != nil {
			t.Fatal(err)
		}
		if o.GetKind() != "ClusterWorkflowTemplate" {
			o.SetNamespace(namespace)
		}
		resource := schema.GroupVersionResource{Group: api.Group, Version: api.Version, Resource: strings.ToLower(o.GetKind()) + "s"}
		must(client.Resource(resource).Namespace(o.GetNamespace()).Create(t.Context(), o, metav1.CreateOptions{}))
	}
	return kube
}

func expect(t *testing.T, uses []Use, want ...string) {
	t.Helper()
	var got []string
	for _, u := range uses {
		got = append(got, u.Name()+" "+u.User)
	}
	if !slices.Equal(got, want) {
		t.Errorf("got\n  %s\nwant\n  %s", strings.Join(got, "\n  "), strings.Join(want, "\n  "))
	}
}

func TestSurveyFindsLocksWhereverTheyAreWritten(t *testing.T) {
	kube := create(t, "a", `
kind: Workflow
metadata: {name: w}
spec:
  arguments: {parameters: [{name: home, value: b}, {name: late, valueFrom: {configMapKeyRef: {name: c, key: k}}}]}
  synchronization: {mutex: {name: "of-{{workflow.name}}", namespace: "{{ workflow.parameters.home }}"}}
  templateDefaults: {synchronization: {semaphores: [{database: {key: rows}, namespace: "{{workflow.namespace}}"}]}}
  templates:
  - script: {source: '"synchronization": {"mutex": {"name": "text"}}'}
  - steps: [[{inline: {synchronization: {mutexes: [{name: "gpu-{{item}}", namespace: "{{workflow.parameters.late}}"}]}}}]]
status:
  storedTemplates: {t: {synchronization: {semaphore: {namespace: c, configMapKeyRef: {name: limits, key: k}}}}}
  synchronization: {mutex: {waiting: [{mutex: d/Database/awaited}]}, semaphore: {holding: [{semaphore: /Parallelism/}]}}
---
kind: Workflow
metadata: {name: finished, labels: {workflows.argoproj.io/completed: "true"}}
spec: {synchronization: {mutex: {name: m}}}
---
kind: Workflow
metadata: {name: foreign, labels: {workflows.argoproj.io/controller-instanceid: other}}
spec: {synchronization: {mutex: {name: m}}}
---
kind: CronWorkflow
metadata: {name: c}
spec:
  workflowSpec:
    arguments: {parameters: [{name: x, value: b}]}
    synchronization: {mutexes: [{name: "of-{{workflow.parameters.x}}", namespace: "{{workflow.parameters.x}}"}]}`)
	uses := must(Survey(t.Context(), kube, "a", "", nil))
	expect(t, uses, "a/Database/rows Workflow/a/w", "a/Mutex/gpu-* Workflow/a/w", "b/Mutex/of-* CronWorkflow/a/c",
		"b/Mutex/of-w Workflow/a/w", "c/ConfigMap/limits/k Workflow/a/w", "d/Database/awaited Workflow/a/w")
	expect(t, Crossing(uses, func(namespace string) bool { return namespace <= "b" }),
		"c/ConfigMap/limits/k Workflow/a/w", "d/Database/awaited Workflow/a/w")
	for i, u := range uses {
		for j, other := range uses {
			if want := i == j || u.Home() == "b" && other.Home() == "b"; u.Overlaps(other) != want {
				t.Errorf("%s overlaps %s: got %t", u.Name(), other.Name(), !want)
			}
		}
	}
}

func TestReferencesAreFollowedOnlyAsFarAsTheyLead(t *testing.T) {
	kube := create(t, "refs", `
kind: ClusterWorkflowTemplate
metadata: {name: library}
spec:
  synchronization: {mutex: {name: not-called}}
  templates:
  - {name: first, dag: {tasks: [{hooks: {exit: {template: second}}}, {templateRef: {name: missing, template: x}}]}}
  - {name: second, synchronization: {mutex: {name: called}}, steps: [[{template: first}, {templateRef: {name: base, template: main}}]]}
  - {name: third, synchronization: {mutex: {name: not-called}}}
---
kind: WorkflowTemplate
metadata: {name: base}
spec:
  arguments: {parameters: [{name: home, value: usual}]}
  synchronization: {mutex: {name: whole, namespace: "{{workflow.parameters.home}}"}}
  templates: [{name: main, steps: [[{templateRef: {name: library, template: first, clusterScope: true}}]]}]
---
kind: Workflow
metadata: {name: w}
spec: {workflowTemplateRef: {name: base}, arguments: {parameters: [{name: home, value: given}]}}
---
kind: Workflow
metadata: {name: plain}
spec: {}`)
	expect(t, must(Survey(t.Context(), kube, "refs", "", []byte(`{"spec": {"synchronization": {"mutex": {"name": "all", "namespace": "z"}}}}`))),
		"given/Mutex/whole Workflow/refs/w", "refs/Mutex/called Workflow/refs/w", "refs/Mutex/called WorkflowTemplate/refs/base",
		"usual/Mutex/whole WorkflowTemplate/refs/base",
		"z/Mutex/all Workflow/refs/plain", "z/Mutex/all Workflow/refs/w", "z/Mutex/all WorkflowTemplate/refs/base")

	stranger := clustertest.SharedConfig()
	stranger.Impersonate = rest.ImpersonationConfig{UserName: "stranger"}
	wf := must(kube.Get(t.Context(), store.Workflows, "refs", "w"))
	if _, err := NewFinder(must(store.NewCommandKube(stranger)), nil).Of(t.Context(), api.KindWorkflow, wf); !apierrors.IsForbidden(err) {
		t.Errorf("a template that may not be read gives %v", err)
	}
}

func TestOneObjectCausesOnlySoManyRequests(t *testing.T) {
	var steps []string
	for i := range maxLibraries + 1 {
		steps = append(steps, fmt.Sprintf("{templateRef: {name: t%d, template: x}}", i))
	}
	kube := create(t, "wide", "kind: Workflow\nmetadata: {name: w}\nspec: {templates: [{steps: [["+strings.Join(steps, ",")+"]]}]}")
	finder := NewFinder(kube, nil)
	_, err := finder.Of(t.Context(), api.KindWorkflow, must(kube.Get(t.Context(), store.Workflows, "wide", "w")))
	if err != nil || len(finder.libraries) != maxLibraries {
		t.Errorf("it read %d templates: %v", len(finder.libraries), err)
	}
}
