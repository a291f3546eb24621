package config

import (
	"encoding/json"
	"errors"
	"maps"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/yaml"
)

// tolerated keys are Argo Server's, and are accepted without a warning.
var tolerated = []string{"links", "columns", "navColor", "sso"}

const oneExecutor = "it is for executors that Argo 3.4 removed"

// ignoredKeys would change what some version of Argo does, so each gives a warning with this reason.
var ignoredKeys = map[string]string{
	"kubeConfig":              "helpers use their pod's service account",
	"podSpecLogStrategy":      "pod specs are never logged",
	"telemetryConfig":         "Go's metrics are served with the others",
	"disableAgentPodCreation": "HTTP and plugin steps always run in pods that Oarlock makes",
	"initlessPod":             "use --image-volumes",

	// Argo 3.3's, which are still in manifests that were written for it.
	"containerRuntimeExecutor": oneExecutor, "containerRuntimeExecutors": oneExecutor,
	"dockerSockPath": oneExecutor, "kubeletInsecure": oneExecutor, "kubeletPort": oneExecutor,
}

func isSet(value json.RawMessage) bool {
	return !slices.Contains([]string{"null", "0", "false", `""`, "{}", "[]"}, string(value))
}

// A setter reads the value of one key.
type setter func(json.RawMessage) error

// setters has the keys that take effect.
func (c *Config) setters() map[string]setter {
	return map[string]setter{
		"workflowDefaults":         c.setWorkflowDefaults,
		"workflowRestrictions":     c.setRestrictions,
		"retentionPolicy":          c.setRetention,
		"metricsConfig":            c.setMetrics,
		"persistence":              c.setPersistence,
		"synchronization":          c.setSynchronization,
		"resourceRateLimit":        c.setRateLimit,
		"parallelism":              func(v json.RawMessage) error { return setCount(&c.Parallelism, v) },
		"namespaceParallelism":     func(v json.RawMessage) error { return setCount(&c.NamespaceParallelism, v) },
		"initialDelay":             func(v json.RawMessage) error { return setDuration(&c.InitialDelay, v) },
		"podGCDeleteDelayDuration": func(v json.RawMessage) error { return setDuration(&c.PodGCDeleteDelay, v) },
		"instanceID":               into(&c.InstanceID),
		"namespace":                into(&c.Namespace),
		"executor":                 into(&c.Executor),
		"mainContainer":            into(&c.MainContainer),
		"artifactRepository":       into(&c.ArtifactRepository),
		"artifactDrivers":          into(&c.ArtifactDrivers),
		"images":                   into(&c.Images),
		"nodeEvents":               into(&c.NodeEvents),
		"workflowEvents":           into(&c.WorkflowEvents),
		"failedPodRestart":         into(&c.FailedPodRestart),
		"podGCGracePeriodSeconds":  into(&c.PodGCGracePeriodSeconds),
	}
}

// into reads a value as YAML, so that a number is accepted where text is wanted, as in Argo.
func into(field any) setter {
	return func(value json.RawMessage) error { return yaml.UnmarshalStrict(value, field) }
}

func (c *Config) set(key string, value json.RawMessage) error {
	set, known := c.setters()[key]
	if !known {
		return errors.New("there is no such setting")
	}
	return set(value)
}

// spelling returns the key that is meant. Argo ignores case, so it takes instanceId for instanceID.
func spelling(written string) string {
	known := slices.Concat(tolerated, slices.Collect(maps.Keys(ignoredKeys)), slices.Collect(maps.Keys(new(Config).setters())))
	if i := slices.IndexFunc(known, func(key string) bool { return strings.EqualFold(key, written) }); i >= 0 {
		return known[i]
	}
	return written
}

// executorWarnings names what Argo would take from the executor setting, and our helpers do not. executor may be nil.
func executorWarnings(executor *corev1.Container) (warnings []string) {
	if executor == nil {
		return nil
	}
	if executor.Image != "" {
		warnings = append(warnings, "executor.image is ignored: pods use --helper-image")
	}
	if len(executor.Args) > 0 {
		warnings = append(warnings, "executor.args is ignored: the helpers take no flags")
	}
	return append(warnings, executorVariableWarnings(executor.Env)...)
}
