package conformance

import (
	"context"
	"encoding/json"
	"fmt"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	applycore "k8s.io/client-go/applyconfigurations/core/v1"

	"oarlock.dev/oarlock/controller/api"
	"oarlock.dev/oarlock/internal/dbtest"
	"oarlock.dev/oarlock/internal/install"
	"oarlock.dev/oarlock/test/internal/client"
	"oarlock.dev/oarlock/test/internal/invariants"
	"oarlock.dev/oarlock/test/internal/rig"
)

// A fault is a workflow that goes wrong, and what `oarlock why` must say of it.
type fault struct {
	name, settings string
	templates      []string
	// A fault that has waiting never ends by itself. afterwards is for when it has ended, and its pods are gone.
	waiting, afterwards []string
	ns                  *rig.Namespace
}

func container(script, fields string) string {
	return fmt.Sprintf("container: {image: busybox, command: [sh, -c, %q], %s}", script, fields)
}

// crosswise takes one mutex, and once it is resumed asks for another.
func crosswise(name, first, second, other string) *fault {
	return &fault{
		name: name, settings: "synchronization: {mutexes: [{name: " + first + "}]}",
		templates: []string{
			"{name: main, steps: [[{name: pause, template: pause}], [{name: work, template: work}]]}", "{name: pause, suspend: {}}",
			"{name: work, synchronization: {mutexes: [{name: " + second + "}]}, " + container("true", "") + "}",
		},
		waiting: []string{"a deadlock of 2 workflows", other + " holds Mutex/" + second, "waits for Mutex/" + first},
	}
}

func faults() []*fault {
	main := func(fields string) []string { return []string{"{name: main, " + fields + "}"} }
	both := func(name string, templates []string, said ...string) *fault {
		return &fault{name: name, templates: templates, waiting: said, afterwards: append([]string{"it never ran"}, said...)}
	}
	left := crosswise("left", "a", "b", "right")
	left.afterwards = []string{"it never ran", "Waiting for Mutex/b lock, held by right"}
	return []*fault{
		both("volume", main("volumes: [{name: v, configMap: {name: absent}}], "+container("true", "volumeMounts: [{name: v, mountPath: /v}]")),
			"FailedMount", `configmap "absent" not found`),
		both("image", main("container: {image: 'localhost:1/absent:1', command: ['true']}"), "localhost:1/absent:1", "connection refused"),
		both("quota", main(container("true", "")), "exceeded quota: none"),
		both("gate", main("podSpecPatch: '{schedulingGates: [{name: example.com/review}]}', "+container("true", "")), "example.com/review"),
		both("large", main(container("true", "resources: {requests: {cpu: 1000}}")), "Insufficient cpu"),
		{
			name: "memory", templates: main(container("echo allocating; tail /dev/zero", "resources: {limits: {memory: 32Mi}}")),
			afterwards: []string{"OOMKilled", "out of memory", "code 137, which stands for SIGKILL", "| allocating"},
		},
		{
			name: "disk",
			templates: main("volumes: [{name: v, emptyDir: {sizeLimit: 1Mi}}], " +
				container("head -c 9000000 /dev/zero >/v/f; sleep 1000", "volumeMounts: [{name: v, mountPath: /v}]")),
			afterwards: []string{"its pod was evicted", `EmptyDir volume "v" exceeds`},
		},
		{name: "drained", templates: []string{rig.Shell("main", "echo working; "+rig.Sleep)}, afterwards: []string{"its pod was evicted"}},
		left, crosswise("right", "b", "a", "left"),
	}
}

// TestWhyNamesTheTrueCause needs a real kubelet, since only that shows what a kubelet leaves out of a pod's status.
func TestWhyNamesTheTrueCause(t *testing.T) {
	if cluster.Embedded() {
		t.Skip("this needs a real kubelet: run `make conformance`")
	}
	ns, full, all := cluster.Namespace(t), cluster.Namespace(t), faults()
	archiveIn(t, dbtest.PostgreSQL(t), ns)
	forbidPods(t, full)
	for _, f := range all {
		if f.ns = ns; f.name == "quota" {
			f.ns = full
		}
		f.ns.Submit(f.name, "podGC: {strategy: OnPodCompletion}, "+f.settings, f.templates...)
	}
	createBrokenSchedule(t, ns)
	for _, name := range []string{"left", "right"} {
		ns.Await(name, "its first lock", func(wf invariants.Workflow) bool { return wf.Node("pause").Phase == api.Running })
	}
	ns.Do("left", client.Action{Verb: client.Resume})
	ns.Do("right", client.Action{Verb: client.Resume})
	evict(t, ns, "drained")

	for _, f := range all {
		awaitWhy(t, f.ns, f.waiting, f.name)
	}
	awaitWhy(t, ns, []string{"Broken", "Mars/Olympus"}, "cronworkflow/nightly")
	awaitWhy(t, ns, []string{"volume Running", "image Running", "gate Running", "large Running", "left Running", "nightly"}, "--stuck=4s")
	for _, f := range all {
		if f.waiting != nil && f.name != "right" {
			f.ns.Do(f.name, client.Action{Verb: client.Terminate})
		}
	}
	// A kubelet measures volumes only every minute or two, which is longer than one wait lasts.
	for end := time.Now().Add(2 * time.Minute); time.Now().Before(end) && !ns.Workflow("disk").Status.Phase.Finished(); {
		time.Sleep(time.Second)
	}
	for _, f := range all {
		f.ns.AwaitEnd(f.name)
	}
	forgetPods(t, ns)
	for _, f := range all {
		if said := awaitWhy(t, f.ns, f.afterwards, f.name); f.name == "disk" && strings.Contains(said, " | ") {
			t.Error("the kubelet's excuse for a log that it has removed is shown as the step's")
		}
		f.ns.Await(f.name, "the archive", func(wf invariants.Workflow) bool { return wf.Labels[api.LabelArchiving] == "Archived" })
		f.ns.Do(f.name, client.Action{Verb: client.Delete})
		awaitWhy(t, f.ns, append(f.afterwards, "from the archive"), f.name)
	}
}

// awaitWhy waits until `oarlock why` says all the parts. They leave the namespace out of names.
func awaitWhy(t *testing.T, ns *rig.Namespace, parts []string, arg string) (said string) {
	t.Helper()
	defer func() { t.Logf("oarlock why %s\n%s", arg, said) }()
	rig.Await(t, fmt.Sprintf("why %s to say %q", arg, parts), func() bool {
		said = strings.ReplaceAll(cluster.Oarlock(t, "why", "-n", ns.Name, arg), ns.Name+"/", "")
		for _, part := range parts {
			if !strings.Contains(said, part) {
				return false
			}
		}
		return true
	})
	return said
}

// archiveIn has the replicas archive workflows in a new database, until the test ends.
func archiveIn(t *testing.T, server *dbtest.Server, probes *rig.Namespace) {
	server.Create("archive")
	core, options := cluster.Kube.CoreV1(), metav1.ApplyOptions{FieldManager: "test"}
	_, err := core.Secrets(install.DefaultNamespace).Apply(t.Context(), applycore.Secret("database", install.DefaultNamespace).
		WithStringData(map[string]string{"username": dbtest.User, "password": dbtest.Password}), options)
	rig.Check(t, err)
	set := func(data map[string]string) {
		settings := applycore.ConfigMap("workflow-controller-configmap", install.DefaultNamespace).WithData(data)
		_, err := core.ConfigMaps(install.DefaultNamespace).Apply(context.Background(), settings, options)
		rig.Check(t, err)
	}
	t.Cleanup(func() { set(nil) })
	set(map[string]string{"persistence": "{archive: true, " + server.Settings("archive", "database") + "}\n"})
	probe, agreed := probes.Object("", "", "{name: main, suspend: {duration: '0'}}"), map[string]bool{}
	probe.SetGenerateName("probe-")
	rig.Await(t, "every replica to archive", func() bool {
		if wf := probes.AwaitEnd(probes.Create(probe)); wf.Labels[api.LabelArchiving] != "" {
			agreed[wf.Annotations[api.AnnotationReplica]] = true
		}
		for _, owner := range cluster.Owners(t) {
			if !agreed[owner.Replica] {
				return false
			}
		}
		return true
	})
}

func forbidPods(t *testing.T, ns *rig.Namespace) {
	_, err := cluster.Kube.CoreV1().ResourceQuotas(ns.Name).Create(t.Context(), &corev1.ResourceQuota{
		ObjectMeta: metav1.ObjectMeta{Name: "none"},
		Spec:       corev1.ResourceQuotaSpec{Hard: corev1.ResourceList{corev1.ResourcePods: resource.MustParse("0")}},
	}, metav1.CreateOptions{})
	rig.Check(t, err)
	rig.Await(t, "the quota", func() bool { return apierrors.IsForbidden(ns.Probe()) })
}

func createBrokenSchedule(t *testing.T, ns *rig.Namespace) {
	cron := &unstructured.Unstructured{}
	rig.Check(t, json.Unmarshal([]byte(`{"apiVersion": "`+api.APIVersion+`", "kind": "CronWorkflow", "metadata": {"name": "nightly"},
		"spec": {"schedules": ["0 3 * * *"], "timezone": "Mars/Olympus",
		"workflowSpec": {"entrypoint": "main", "templates": [{"name": "main", "suspend": {}}]}}}`), cron))
	_, err := cluster.Dynamic.Resource(client.Resource("cronworkflows")).Namespace(ns.Name).Create(t.Context(), cron, metav1.CreateOptions{})
	rig.Check(t, err)
}

// evict does to a running workflow's pod what `kubectl drain` does.
func evict(t *testing.T, ns *rig.Namespace, name string) {
	ns.Await(name, "its step to run", func(invariants.Workflow) bool { return ns.Alive(name, "main") })
	rig.Check(t, ns.PodAPI.EvictV1(t.Context(), &policyv1.Eviction{ObjectMeta: metav1.ObjectMeta{Name: name, Namespace: ns.Name}}))
}

// forgetPods waits until a namespace has no pods, and then deletes its Events, as an hour would.
func forgetPods(t *testing.T, ns *rig.Namespace) {
	rig.Await(t, "the pods to be gone", func() bool {
		pods, err := ns.PodAPI.List(t.Context(), metav1.ListOptions{})
		return err == nil && len(pods.Items) == 0
	})
	rig.Check(t, cluster.Kube.CoreV1().Events(ns.Name).DeleteCollection(t.Context(), metav1.DeleteOptions{}, metav1.ListOptions{}))
}
