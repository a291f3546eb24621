package doctor

import (
	"cmp"
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/yaml"

	"oarlock.dev/oarlock/deploy"
	"oarlock.dev/oarlock/internal/argocontroller"
	"oarlock.dev/oarlock/internal/checkup"
)

// values are those of the chart's that doctor can work out.
type values struct {
	Image string `json:"image,omitempty"`
	Argo  struct {
		Namespace string `json:"namespace,omitempty"`
		Version   string `json:"version,omitempty"`
		ConfigMap string `json:"configMap,omitempty"`
	} `json:"argo,omitzero"`
	Namespaced       bool            `json:"namespaced,omitempty"`
	ManagedNamespace string          `json:"managedNamespace,omitempty"`
	Args             []string        `json:"args,omitempty"`
	Env              []corev1.EnvVar `json:"env,omitempty"`
	placement
	ImagePullSecrets          []corev1.LocalObjectReference `json:"imagePullSecrets,omitempty"`
	PodAnnotations            map[string]string             `json:"podAnnotations,omitempty"`
	ServiceAccountAnnotations map[string]string             `json:"serviceAccountAnnotations,omitempty"`
	Etcd                      etcdValues                    `json:"etcd,omitzero"`
}

type etcdValues struct {
	Endpoints    []string `json:"endpoints,omitempty"`
	StorageClass string   `json:"storageClass,omitempty"`
	placement
}

type placement struct {
	NodeSelector      map[string]string   `json:"nodeSelector,omitempty"`
	Tolerations       []corev1.Toleration `json:"tolerations,omitempty"`
	Affinity          *corev1.Affinity    `json:"affinity,omitempty"`
	PriorityClassName string              `json:"priorityClassName,omitempty"`
}

// forChart returns the values as the chart takes them, once its schema has accepted them.
func (v values) forChart() (plain deploy.Values, _ error) {
	text, err := json.Marshal(v)
	if err == nil {
		err = json.Unmarshal(text, &plain)
	}
	if err == nil {
		err = deploy.CheckValues(plain)
	}
	if err != nil {
		return nil, fmt.Errorf("the chart would refuse these values: %w", err)
	}
	return plain, nil
}

// Values returns the chart's values for an equal Oarlock, as YAML.
func (p *Plan) Values() ([]byte, error) {
	plain, err := p.values.forChart()
	if err != nil {
		return nil, err
	}
	return yaml.Marshal(plain)
}

// A translation turns Argo's settings into values, and names what it leaves out.
type translation struct {
	*argo
	values   values
	findings checkup.Findings
	// secrets are those that the values refer to.
	secrets map[string]bool
}

// equalValues returns what carries over from the controller to an installation in namespace, apart from the values under argo.
func (a *argo) equalValues(namespace string, settings checkup.Settings, accountAnnotations map[string]string) (values, checkup.Findings) {
	t := &translation{argo: a, secrets: map[string]bool{}}
	if a.ManagedNamespace() != "" {
		t.values.Namespaced, t.values.ManagedNamespace = true, cmp.Or(a.Flag("managed-namespace"), a.Flag("namespace"), a.Namespace)
	}
	t.takeFlags()
	t.takeVariables(settings)
	t.takePod()
	t.takeIdentity(namespace, accountAnnotations)
	if namespace != a.Namespace {
		for _, name := range slices.Sorted(maps.Keys(t.secrets)) {
			t.findings.Add(checkup.Warning, checkup.Subject("Secret", a.Namespace, name),
				"the values refer to it, and a pod can use only the Secrets of its own namespace", "copy it to the namespace "+namespace)
		}
	}
	return t.values, t.findings
}

// leaveOut notes a setting that the values lack, and do not need.
func (t *translation) leaveOut(setting, reason string) {
	t.findings.Add(checkup.Note, t.subject(), setting+" is left out: "+reason, "none is needed")
}

func (t *translation) takePod() {
	spec := t.Pod
	place := placement{Tolerations: spec.Tolerations, PriorityClassName: spec.PriorityClassName}
	// The chart asks for Linux by itself.
	place.NodeSelector = keep(spec.NodeSelector, func(key string) bool { return key != corev1.LabelOSStable })
	// Affinity to other pods selects them by Argo's labels.
	if spec.Affinity != nil && spec.Affinity.NodeAffinity != nil {
		place.Affinity = &corev1.Affinity{NodeAffinity: spec.Affinity.NodeAffinity}
	}
	t.values.placement, t.values.Etcd.placement, t.values.ImagePullSecrets = place, place, spec.ImagePullSecrets
	for _, secret := range spec.ImagePullSecrets {
		t.secrets[secret.Name] = true
	}
	if resources := t.Container().Resources; len(resources.Requests)+len(resources.Limits) > 0 {
		t.leaveOut("resources", "each replica has only a share of the workflows")
	}
	var others []string
	for _, c := range slices.Concat(spec.InitContainers, spec.Containers) {
		if c.Name != t.Container().Name && c.Name != argocontroller.FilterName {
			others = append(others, "the container "+c.Name)
		}
	}
	for _, m := range t.Container().VolumeMounts {
		// A bare pod has had its token added.
		if m.Name != argocontroller.FilterName && !strings.HasPrefix(m.Name, "kube-api-access-") {
			others = append(others, "the volume at "+m.MountPath)
		}
	}
	if len(others) > 0 {
		t.findings.Add(checkup.Warning, t.subject(), "the values lack "+checkup.Some(others),
			"if the replicas need them, as they do a database's proxy or certificate, add them as extra containers and volumes")
	}
}

// toolPrefixes start the annotations that deployment tools and Kubernetes keep for themselves.
var toolPrefixes = []string{
	"kubectl.kubernetes.io/", "kubernetes.io/", "meta.helm.sh/", "helm.sh/", "checksum/", "argocd.argoproj.io/", "kapp.k14s.io/",
	"kustomize.toolkit.fluxcd.io/", "openshift.io/", "oarlock.dev/",
}

func isUsers(annotation string) bool {
	return !slices.ContainsFunc(toolPrefixes, func(prefix string) bool { return strings.HasPrefix(annotation, prefix) })
}

// takeIdentity takes the annotations by which a cloud or Prometheus knows the controller.
func (t *translation) takeIdentity(namespace string, accountAnnotations map[string]string) {
	carried := func(key string) bool {
		return strings.HasPrefix(key, "prometheus.io/") || key == "iam.amazonaws.com/role"
	}
	t.values.PodAnnotations = keep(t.Annotations, carried)
	if rest := keep(t.Annotations, func(key string) bool { return isUsers(key) && !carried(key) }); len(rest) > 0 {
		t.findings.Add(checkup.Note, t.subject(), "the values lack the pod's annotations "+checkup.Some(slices.Sorted(maps.Keys(rest))),
			"add those that the replicas need to podAnnotations")
	}
	if t.values.ServiceAccountAnnotations = keep(accountAnnotations, isUsers); len(t.values.ServiceAccountAnnotations) > 0 {
		t.findings.Add(checkup.Warning, checkup.Subject("ServiceAccount", t.Namespace, cmp.Or(t.Pod.ServiceAccountName, "default")),
			"its annotations carry over, but a cloud identity that they name trusts only this account",
			"have it trust the service account "+namespace+"/oarlock-controller too")
	}
}

// keep returns the entries whose keys are wanted, or nil if there are none.
func keep(all map[string]string, wanted func(key string) bool) map[string]string {
	kept := maps.Clone(all)
	maps.DeleteFunc(kept, func(key, _ string) bool { return !wanted(key) })
	if len(kept) == 0 {
		return nil
	}
	return kept
}
