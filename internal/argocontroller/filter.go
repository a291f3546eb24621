package argocontroller

import (
	"encoding/json"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/intstr"
	"sigs.k8s.io/yaml"
)

const (
	// FilterName names the filter's container, and the volume that it shares with the controller.
	FilterName = "oarlock-filter"
	// FilterFolder is where both mount that volume.
	FilterFolder = "/var/run/" + FilterName
	// FilterKubeconfig is the file with which the filter leads the controller to itself.
	FilterKubeconfig = FilterFolder + "/kubeconfig"
	// FilterProbePort answers once that file is written.
	FilterProbePort = 6061
)

// A Filter is the sidecar that keeps Oarlock's namespaces from Argo's controller.
type Filter struct {
	// Image is Oarlock's.
	Image string
	// InstanceID is that of Argo's ConfigMap.
	InstanceID string
}

// Filtered reports whether the controller's spec has the filter, and sends the controller's requests through it.
func (c Controller) Filtered() bool {
	container, flags := c.Container(), c.Flags()
	return slices.ContainsFunc(c.Pod.InitContainers, func(init corev1.Container) bool { return init.Name == FilterName }) &&
		slices.ContainsFunc(container.VolumeMounts, func(m corev1.VolumeMount) bool { return m.MountPath == FilterFolder }) &&
		c.Variable("KUBECONFIG") == FilterKubeconfig && flags["kubeconfig"]+flags["server"] == ""
}

// Container returns the sidecar. It is a native one, as the controller must not start before its kubeconfig exists:
// the controller would then go to the API server by itself.
func (f Filter) Container() corev1.Container {
	command := []string{"oarlock-controller", "filter"}
	if f.InstanceID != "" {
		command = append(command, "--instance-id="+f.InstanceID)
	}
	return corev1.Container{
		Name: FilterName, Image: f.Image, Command: command, RestartPolicy: new(corev1.ContainerRestartPolicyAlways),
		Env: []corev1.EnvVar{
			{Name: "POD_NAME", ValueFrom: &corev1.EnvVarSource{FieldRef: &corev1.ObjectFieldSelector{FieldPath: "metadata.name"}}},
		},
		VolumeMounts: filterMounts(),
		StartupProbe: &corev1.Probe{
			ProbeHandler:  corev1.ProbeHandler{HTTPGet: &corev1.HTTPGetAction{Path: "/healthz", Port: intstr.FromInt32(FilterProbePort)}},
			PeriodSeconds: 1, FailureThreshold: 60,
		},
		Resources: corev1.ResourceRequirements{
			Requests: corev1.ResourceList{corev1.ResourceCPU: resource.MustParse("50m"), corev1.ResourceMemory: resource.MustParse("64Mi")},
		},
		SecurityContext: &corev1.SecurityContext{
			RunAsNonRoot: new(true), AllowPrivilegeEscalation: new(false), ReadOnlyRootFilesystem: new(true),
			Capabilities:   &corev1.Capabilities{Drop: []corev1.Capability{"ALL"}},
			SeccompProfile: &corev1.SeccompProfile{Type: corev1.SeccompProfileTypeRuntimeDefault},
		},
	}
}

// Trial returns a pod in which the filter only checks its permissions, with the account, pull secrets and placement of a controller.
func (f Filter) Trial(c Controller) *corev1.Pod {
	container, theirs := f.Container(), c.Pod
	container.Command = append(container.Command, "--check")
	container.RestartPolicy, container.StartupProbe, container.VolumeMounts = nil, nil, nil
	container.TerminationMessagePolicy = corev1.TerminationMessageFallbackToLogsOnError
	return &corev1.Pod{
		ObjectMeta: metav1.ObjectMeta{GenerateName: FilterName + "-trial-", Namespace: c.Namespace},
		Spec: corev1.PodSpec{
			Containers: []corev1.Container{container}, RestartPolicy: corev1.RestartPolicyNever, ActiveDeadlineSeconds: new(int64(300)),
			ServiceAccountName: theirs.ServiceAccountName, ImagePullSecrets: theirs.ImagePullSecrets, SecurityContext: theirs.SecurityContext,
			NodeSelector: theirs.NodeSelector, Tolerations: theirs.Tolerations,
		},
	}
}

func filterMounts() []corev1.VolumeMount {
	return []corev1.VolumeMount{{Name: FilterName, MountPath: FilterFolder}}
}

func filterVolumes() []corev1.Volume {
	return []corev1.Volume{{Name: FilterName, VolumeSource: corev1.VolumeSource{EmptyDir: &corev1.EmptyDirVolumeSource{}}}}
}

func filterVariables() []corev1.EnvVar {
	return []corev1.EnvVar{{Name: "KUBECONFIG", Value: FilterKubeconfig}, {Name: offloadPeriod, Value: never}}
}

// Argo deletes the offloaded nodes of every workflow that it cannot see. So that is turned off, and Oarlock does it for both.
const offloadPeriod, never = "WORKFLOW_GC_PERIOD", "876000h"

// SparesOffloadedNodes reports whether the controller's spec turns the deletion of offloaded nodes off.
func (c Controller) SparesOffloadedNodes() bool { return c.Variable(offloadPeriod) == never }

// Patch returns the strategic merge patch that adds the filter to a controller's Deployment or StatefulSet.
// It only adds items to lists that merge by name, so a later `helm upgrade` or `kubectl apply` of Argo leaves them there.
func (f Filter) Patch(c Controller) []byte {
	var patch struct {
		Spec struct {
			Template corev1.PodTemplateSpec `json:"template"`
		} `json:"spec"`
	}
	patch.Spec.Template.Spec = corev1.PodSpec{
		InitContainers: []corev1.Container{f.Container()},
		Containers:     []corev1.Container{{Name: c.Container().Name, Env: filterVariables(), VolumeMounts: filterMounts()}},
		Volumes:        filterVolumes(),
	}
	text, _ := json.Marshal(patch) // Kubernetes' own types always encode.
	return text
}

// HelmValues returns the values of Argo's Helm chart that add the filter, as YAML.
func (f Filter) HelmValues() []byte {
	type controller struct {
		InitContainers []corev1.Container   `json:"extraInitContainers"`
		Env            []corev1.EnvVar      `json:"extraEnv"`
		VolumeMounts   []corev1.VolumeMount `json:"volumeMounts"`
		Volumes        []corev1.Volume      `json:"volumes"`
	}
	values := controller{[]corev1.Container{f.Container()}, filterVariables(), filterMounts(), filterVolumes()}
	text, _ := yaml.Marshal(map[string]controller{"controller": values}) // As in Patch.
	return text
}
