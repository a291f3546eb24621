package deploy

import (
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
	"testing"

	appsv1 "k8s.io/api/apps/v1"
	autoscalingv2 "k8s.io/api/autoscaling/v2"
	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/serializer"
	"k8s.io/client-go/kubernetes/scheme"
	"sigs.k8s.io/yaml"

	"oarlock.dev/oarlock/internal/install"
)

// everything leaves no value as it is by default.
func everything(t *testing.T) (values Values) {
	// YAML would read these namespaces as a number and a boolean.
	must(t, yaml.Unmarshal([]byte(`{
  replicas: 5, shards: 32, registry: "example.com:5000/team/", imagePullPolicy: Always, imagePullSecrets: [{name: pull}],
  namespaced: true, managedNamespace: "123", argo: {namespace: "yes", configMap: settings, config: {instanceID: blue, parallelism: 9}},
  readPullSecrets: {names: [registry]}, networkPolicy: false, autoscaler: {enabled: true, maxReplicas: 6, cpuPercent: 50},
  args: ["--loglevel=debug"], env: [{name: NOTE, value: "a\n---\nb: {{ c }}"}], resources: {limits: {memory: 1Gi}, requests: {cpu: null}},
  nodeSelector: {pool: system}, tolerations: [{operator: Exists}], affinity: {nodeAffinity: {}}, priorityClassName: high,
  podLabels: {team: a}, podAnnotations: {note: "1"}, serviceAccountAnnotations: {role: b},
  commonLabels: {owner: "no"}, serviceAnnotations: {a: b}, assignedUserIDs: true, adopt: ["*", -c],
  podSecurityContext: {supplementalGroups: [5]}, securityContext: {readOnlyRootFilesystem: false},
  topologySpreadConstraints: [{topologyKey: rack, maxSkew: 2, whenUnsatisfiable: DoNotSchedule}],
  extraContainers: [{name: proxy, image: proxy}], extraInitContainers: [{name: first, image: first}],
  volumes: [{name: extra, emptyDir: {}}], volumeMounts: [{name: extra, mountPath: /extra}],
  serviceMonitor: {enabled: true, labels: {release: p}, interval: 15s, honorLabels: true, metricRelabelings: [{action: labeldrop, regex: pod}]},
  prometheusRule: {enabled: true, labels: {release: p}}, dashboard: {enabled: true, namespace: "on", annotations: {folder: f}},
  etcd: {endpoints: ["https://a:2379", "https://b:2379"], prefix: /team, tlsSecret: tls, authSecret: login}}`), &values))
	return values
}

// with returns the options of an installation that has these values.
func with(t *testing.T, text string) Options {
	t.Helper()
	var values Values
	must(t, yaml.Unmarshal([]byte(text), &values))
	return Options{Values: []Values{values}}
}

// objects decodes every document of a built-in kind, refusing unknown fields.
func objects[T runtime.Object](t *testing.T, o Options) []T {
	t.Helper()
	documents, err := o.documents()
	must(t, err)
	decoder := serializer.NewCodecFactory(scheme.Scheme, serializer.EnableStrict).UniversalDeserializer()
	var found []T
	for _, document := range documents {
		if strings.Contains(document, "\nkind: CustomResourceDefinition\n") || strings.HasPrefix(document, "apiVersion: monitoring.") {
			continue
		}
		object, _, err := decoder.Decode([]byte(document), nil, nil)
		if err != nil {
			t.Fatalf("%v in:\n%s", err, document)
		}
		if typed, ok := object.(T); ok {
			found = append(found, typed)
		}
	}
	return found
}

func TestValuesReachTheObjects(t *testing.T) {
	o := Options{Namespace: "no", Values: []Values{everything(t)}}
	deployment := objects[*appsv1.Deployment](t, o)[0]
	container := deployment.Spec.Template.Spec.Containers[0]
	if deployment.Namespace != "no" || deployment.Spec.Replicas != nil || container.Image != "example.com:5000/team/oarlock:dev" {
		t.Errorf("got %v of %s in %s", deployment.Spec.Replicas, container.Image, deployment.Namespace)
	}
	for _, want := range []string{
		"--namespaced", "--managed-namespace=123", "--argo-namespace=yes", "--configmap=settings", "--loglevel=debug",
		"--etcd-endpoints=https://a:2379,https://b:2379", "--etcd-prefix=/team", "--etcd-key=/etcd/tls/tls.key", "--etcd-password-file=/etcd/auth/password",
	} {
		if !slices.Contains(container.Args, want) {
			t.Errorf("%s is not among %q", want, container.Args)
		}
	}
	if got := container.Env[len(container.Env)-1].Value; got != "a\n---\nb: {{ c }}" || len(container.VolumeMounts) != 3 {
		t.Errorf("got the variable %q and the mounts %v", got, container.VolumeMounts)
	}
	if scaler := objects[*autoscalingv2.HorizontalPodAutoscaler](t, o)[0].Spec; *scaler.MinReplicas != 5 || scaler.MaxReplicas != 6 {
		t.Errorf("the autoscaler has %+v", scaler)
	}
	configMaps := objects[*corev1.ConfigMap](t, o)
	if record := configMaps[0]; record.Name != install.ConfigMap || record.Data[install.ShardsKey] != "32" {
		t.Errorf("ConfigMap %s records %v", record.Name, record.Data)
	}
	if argo := configMaps[1]; argo.Namespace != "yes" || argo.Data["config"] != "instanceID: blue\nparallelism: 9" {
		t.Errorf("Argo's ConfigMap is %+v", argo)
	}
	if role := objects[*rbacv1.Role](t, o)[0]; role.Namespace != "123" || len(role.Rules) != len(slices.Concat(
		install.Rules(install.Managed), install.Rules(install.PodEvents), install.Rules(install.LastLines))) {
		t.Errorf("the workflows' Role is %+v", role)
	}
	for name := range rendered(t, o) {
		switch kind, _, _ := strings.Cut(name, " "); kind {
		case "ClusterRole", "ClusterRoleBinding", "FlowSchema", "PriorityClass", "ValidatingAdmissionPolicy", "StatefulSet", "NetworkPolicy":
			t.Errorf("a namespaced installation with its own etcd has %s", name)
		}
	}
}

func TestPullSecretsAreReadOnlyOnRequest(t *testing.T) {
	for values, want := range map[string]string{
		"{}":                                 "",
		"readPullSecrets: {names: [a, '1']}": "[get] [a 1]",
		"readPullSecrets: {all: true, names: [a]}": "[get] []",
	} {
		var parsed Values
		must(t, yaml.Unmarshal([]byte(values), &parsed))
		var got string
		for _, role := range objects[*rbacv1.ClusterRole](t, Options{Values: []Values{parsed}}) {
			for _, rule := range role.Rules {
				if slices.Contains(rule.Resources, "secrets") {
					got += fmt.Sprint(rule.Verbs, rule.ResourceNames)
				}
			}
		}
		if got != want {
			t.Errorf("%s grants %q, want %q", values, got, want)
		}
	}
}

func TestAdoptedNamespacesAreDeclaredOnlyByAList(t *testing.T) {
	for text, want := range map[string]map[string]string{
		"adopt: null":      nil,
		"adopt: []":        {"oarlock.dev/declared-namespaces": ""},
		`adopt: [""]`:      {"oarlock.dev/declared-namespaces": ""},
		`adopt: [a, "1"]`:  {"oarlock.dev/declared-namespaces": "a 1"},
		`adopt: ["*", -c]`: {"oarlock.dev/declared-namespaces": "* -c"},
	} {
		if got := objects[*corev1.ConfigMap](t, with(t, text))[0].Annotations; !maps.Equal(got, want) {
			t.Errorf("with %s, the annotations are %q", text, got)
		}
	}
}

func TestTheDefaultsAreThoseOfTheCode(t *testing.T) {
	replicas := *objects[*appsv1.Deployment](t, Options{})[0].Spec.Replicas
	shards := objects[*corev1.ConfigMap](t, Options{})[0].Data[install.ShardsKey]
	if replicas != install.DefaultReplicas || shards != strconv.Itoa(install.DefaultShards) {
		t.Errorf("the chart has %d replicas and %s shards", replicas, shards)
	}
}

func TestCRDsThatTheClusterHasAreLeftOut(t *testing.T) {
	const workflows, crons = "CustomResourceDefinition /workflows.argoproj.io", "CustomResourceDefinition /cronworkflows.argoproj.io"
	got := rendered(t, Options{Served: []string{"argoproj.io/v1alpha1/Workflow"}})
	if got[workflows] != nil || got[crons] == nil {
		t.Errorf("got %q", slices.Sorted(maps.Keys(got)))
	}
}

func TestClusterWideRulesExcludeSecretsAndExec(t *testing.T) {
	for _, rule := range objects[*rbacv1.ClusterRole](t, Options{})[0].Rules {
		for _, banned := range []string{"secrets", "pods/exec", "*"} {
			if slices.Contains(rule.Resources, banned) {
				t.Errorf("granted: %v", rule)
			}
		}
	}
}

func TestBadOptions(t *testing.T) {
	if _, err := Manifests(Options{Namespace: "a\nb"}); err == nil || !strings.Contains(err.Error(), `namespace "a\nb"`) {
		t.Errorf("got %v", err)
	}
	for want, values := range map[string]Values{
		"argo.namespace should match":         {"argo": Values{"namespace": "Argo"}},
		"registry should match":               {"registry": "https://example.com"},
		"shards should be one of":             {"shards": 12},
		"replicas should be greater":          {"replicas": 0},
		"etcd.endpoint is a forbidden":        {"etcd": Values{"endpoint": "https://a"}},
		"replicas must be of type integer":    {"replicas": "three"},
		"managedNamespace is for a namespace": {"managedNamespace": "team"},
		"etcd.tlsSecret and etcd.authSecret":  {"etcd": Values{"tlsSecret": "tls"}},
		"adopt[0] should match":               {"adopt": []string{"team a"}},
		`adopt has the exception "-b"`:        {"adopt": []string{"a", "-b"}},
		"autoscaler.maxReplicas is less":      {"autoscaler": Values{"enabled": true, "maxReplicas": 2}},
	} {
		if _, err := Manifests(Options{Values: []Values{values}}); err == nil || !strings.HasPrefix(err.Error(), want) {
			t.Errorf("%v: got %v, want %s", values, err, want)
		}
	}
}

func TestEtcdIsLeftOutOfBackups(t *testing.T) {
	const excluded = "velero.io/exclude-from-backup"
	set := objects[*appsv1.StatefulSet](t, Options{})[0].Spec
	// An upgrade that changed the claim template would be refused.
	if set.Template.Labels[excluded] != "true" || len(set.VolumeClaimTemplates[0].Labels) > 0 {
		t.Errorf("the pods have the labels %v, and the claims %v", set.Template.Labels, set.VolumeClaimTemplates[0].Labels)
	}
	var values Values
	must(t, yaml.Unmarshal([]byte(`etcd: {claimLabels: {`+excluded+`: "true"}}`), &values))
	if claim := objects[*appsv1.StatefulSet](t, Options{Values: []Values{values}})[0].Spec.VolumeClaimTemplates[0]; claim.Labels[excluded] != "true" {
		t.Errorf("the claims have the labels %v", claim.Labels)
	}
}

func TestAReleaseNamesItsImageUnlessTheValuesNameAnother(t *testing.T) {
	defer func() { install.Registry = "" }()
	install.Registry = "example.com/team"
	for want, values := range map[string]Values{
		"example.com/team/oarlock:dev":   nil,
		"example.com/mirror/oarlock:dev": {"registry": "example.com/mirror"},
		"example.com/own:1":              {"image": "example.com/own:1"},
	} {
		deployment := objects[*appsv1.Deployment](t, Options{Values: []Values{values}})[0]
		if got := deployment.Spec.Template.Spec.Containers[0].Image; got != want {
			t.Errorf("%v gives %s, want %s", values, got, want)
		}
	}
}
