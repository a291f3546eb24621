// Package argocontroller finds Argo's workflow-controller in a cluster, however it was installed, and reads its settings
// from its pod's spec. It also says how Oarlock's filter is added to that spec.
//
// Anyone who may create a Deployment can make one that looks like Argo's. So trust only what is found in Argo's namespace.
package argocontroller

import (
	"cmp"
	"path"
	"regexp"
	"slices"
	"strconv"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"oarlock.dev/oarlock/internal/install"
)

// The kinds of object that a Controller can be.
const (
	Deployment  = "Deployment"
	StatefulSet = "StatefulSet"
	Pod         = "Pod"
)

var (
	// programName matches the names under which Argo and its repackagers ship the controller, as a program or as an image.
	programName = regexp.MustCompile(`^(argo-)?workflows?-?controller(-fips|-rhel\d+)?$`)
	versionTag  = regexp.MustCompile(`^v?(\d+\.\d+(\.\d+)?)`)
	reference   = regexp.MustCompile(`\$\(\w+\)`)
)

// A Controller is a workload or a pod that runs Argo's controller.
type Controller struct {
	Kind, Namespace, Name string
	// Replicas is how many pods a workload wants. For a pod it is 1, or 0 once the controller has ended for good.
	Replicas int32
	Pod      corev1.PodSpec
	// Annotations are those of the pod, or of the pod template.
	Annotations map[string]string
}

// String returns, for example, "Deployment argo/workflow-controller".
func (c Controller) String() string { return c.Kind + " " + c.Namespace + "/" + c.Name }

func isController(c corev1.Container) bool {
	repository, _ := splitImage(c.Image)
	program := ""
	if len(c.Command) > 0 {
		program = path.Base(c.Command[0])
	}
	// A renamed image with a wrapper script still has this variable. A replica's values may have been copied from Argo's.
	elects := slices.ContainsFunc(c.Env, func(v corev1.EnvVar) bool { return v.Name == "LEADER_ELECTION_IDENTITY" })
	return program != "oarlock-controller" && (programName.MatchString(program) || programName.MatchString(repository) || elects)
}

// splitImage returns the last part of an image's repository, and its tag.
func splitImage(image string) (repository, tag string) {
	image, _, _ = strings.Cut(image, "@")
	repository, tag, _ = strings.Cut(path.Base(image), ":")
	return repository, tag
}

// Container returns the container that runs the controller.
func (c Controller) Container() corev1.Container {
	if i := slices.IndexFunc(c.Pod.Containers, isController); i >= 0 {
		return c.Pod.Containers[i]
	}
	return corev1.Container{}
}

// Version returns the version in the image's tag, such as "3.7.18", or "" if the tag tells none.
func (c Controller) Version() string {
	_, tag := splitImage(c.Container().Image)
	if match := versionTag.FindStringSubmatch(tag); match != nil {
		return match[1]
	}
	return ""
}

// Variable returns a variable of the controller's container. One that is read from a ConfigMap or a Secret is "".
func (c Controller) Variable(name string) string { return variable(c.Container(), c.Namespace, name) }

func variable(container corev1.Container, namespace, name string) (value string) {
	for _, v := range container.Env {
		if v.Name != name {
			continue
		}
		value = v.Value
		if from := v.ValueFrom; from != nil && from.FieldRef != nil && from.FieldRef.FieldPath == "metadata.namespace" {
			value = namespace
		}
	}
	return value
}

// Expand replaces each $(NAME) in an argument of a container in a namespace, as far as the container's spec tells the value.
func Expand(container corev1.Container, namespace, argument string) string {
	return reference.ReplaceAllStringFunc(argument, func(ref string) string {
		return cmp.Or(variable(container, namespace, ref[2:len(ref)-1]), ref)
	})
}

// switches are the flags that take no value.
var switches = []string{"namespaced", "executor-plugins", "workflow-level-executor-plugins", "insecure-skip-tls-verify", "disable-compression"}

// Flags returns the flags on the controller's command line, by their long names.
func (c Controller) Flags() map[string]string {
	container, flags := c.Container(), map[string]string{}
	words := slices.Concat(container.Command, container.Args)
	for i := 0; i < len(words); i++ {
		if !strings.HasPrefix(words[i], "-") {
			continue
		}
		name, value, joined := strings.Cut(strings.TrimLeft(words[i], "-"), "=")
		switch {
		case joined:
		case slices.Contains(switches, name):
			value = "true"
		case i+1 < len(words):
			i++
			value = words[i]
		}
		if name == "n" {
			name = "namespace"
		}
		flags[name] = Expand(container, c.Namespace, value)
	}
	return flags
}

// Flag returns a flag's value, which Argo also takes from a variable: --log-format from ARGO_LOG_FORMAT.
func (c Controller) Flag(name string) string {
	return cmp.Or(c.Flags()[name], c.Variable("ARGO_"+strings.ToUpper(strings.ReplaceAll(name, "-", "_"))))
}

// ConfigMap returns the name of the controller's ConfigMap.
func (c Controller) ConfigMap() string { return cmp.Or(c.Flag("configmap"), install.ArgoConfigMap) }

// ManagedNamespace returns the only namespace that the controller's flags let it run, or "" for all.
func (c Controller) ManagedNamespace() string {
	if namespaced, _ := strconv.ParseBool(c.Flag("namespaced")); !namespaced {
		return ""
	}
	return cmp.Or(c.Flag("managed-namespace"), c.Namespace)
}

// LeaderElection reports whether the controller is sure to wait for its leader Lease.
func (c Controller) LeaderElection() bool {
	return !slices.ContainsFunc(c.Container().Env, func(v corev1.EnvVar) bool {
		return v.Name == "LEADER_ELECTION_DISABLE" && (v.Value == "true" || v.ValueFrom != nil)
	})
}
