package config

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/yaml"

	"oarlock.dev/oarlock/controller/api/storage"
)

// Argo's defaults.
const (
	defaultPodGCDeleteDelay = 5 * time.Second
	defaultMaxRestarts      = 3
)

// wholeKey holds every setting, in the ConfigMap's older form.
const wholeKey = "config"

// tolerated keys ask nothing of this controller. They are Argo Server's, or
// matter only to features that a workflow is refused for by name, or tune parts
// of Argo's pods that ours do not have.
var tolerated = []string{
	"links", "columns", "navColor", "sso",
	"artifactDrivers", "disableAgentPodCreation",
	"initlessPod",
	// Argo itself ignores this one.
	"telemetryConfig",
}

// notCarriedOut keys would change what Argo does, so each gives a warning.
var notCarriedOut = []string{
	"kubeConfig", "podSpecLogStrategy",
}

// Parse reads the ConfigMap's data, which is nil if there is no ConfigMap. Like
// Argo it refuses a key or field that it does not know. Each warning names a key
// that is set and not carried out.
func Parse(data map[string]string, s Settings) (cfg *Config, warnings []string, err error) {
	values, err := split(data)
	if err != nil {
		return nil, nil, err
	}
	cfg = &Config{
		Settings:         s,
		NodeEvents:       NodeEvents{Enabled: true},
		WorkflowEvents:   WorkflowEvents{Enabled: true},
		FailedPodRestart: FailedPodRestart{MaxRestarts: defaultMaxRestarts},
		Metrics:          defaultMetrics,
		PodGCDeleteDelay: defaultPodGCDeleteDelay,
	}
	var faults []error
	for _, key := range slices.Sorted(maps.Keys(values)) {
		value := values[key]
		switch {
		case slices.Contains(notCarriedOut, key):
			if !slices.Contains([]string{"null", "0", "{}"}, string(value)) {
				warnings = append(warnings, key+" is set, but Oarlock does not carry it out")
			}
		case !slices.Contains(tolerated, key):
			if err := cfg.set(key, value); err != nil {
				faults = append(faults, fmt.Errorf("%s: %w", key, err))
			}
		}
	}
	if len(faults) > 0 {
		return nil, nil, errors.Join(faults...)
	}
	cfg.fallBack()
	return cfg, warnings, nil
}

// split returns each setting as JSON, from either form of the ConfigMap.
func split(data map[string]string) (map[string]json.RawMessage, error) {
	values := make(map[string]json.RawMessage, len(data))
	if whole, ok := data[wholeKey]; ok {
		if len(data) > 1 {
			return nil, fmt.Errorf("%s: this key holds every setting, so there can be no other beside it", wholeKey)
		}
		if err := yaml.UnmarshalStrict([]byte(whole), &values); err != nil {
			return nil, fmt.Errorf("%s: %w", wholeKey, err)
		}
		return values, nil
	}
	for _, key := range slices.Sorted(maps.Keys(data)) {
		value, err := yaml.YAMLToJSONStrict([]byte(data[key]))
		if err != nil && !slices.Contains(tolerated, key) {
			return nil, fmt.Errorf("%s: %w", key, err)
		}
		values[key] = value
	}
	return values, nil
}

// fallBack gives a repository that names no store the one of the settings.
func (c *Config) fallBack() {
	own := cmp.Or(c.ArtifactRepository, &storage.Repository{})
	if c.FallbackRepository != nil && own.Location() == nil && own.Plugin == nil {
		c.ArtifactRepository = new(*c.FallbackRepository)
		c.ArtifactRepository.ArchiveLogs = cmp.Or(own.ArchiveLogs, c.FallbackRepository.ArchiveLogs)
	}
}

func (c *Config) set(key string, value json.RawMessage) error {
	switch key {
	case "workflowDefaults":
		return c.setWorkflowDefaults(value)
	case "workflowRestrictions":
		return c.setRestrictions(value)
	case "retentionPolicy":
		return c.setRetention(value)
	case "metricsConfig":
		return c.setMetrics(value)
	case "persistence":
		return c.setPersistence(value)
	case "synchronization":
		return c.setSynchronization(value)
	case "parallelism":
		return setCount(&c.Parallelism, value)
	case "namespaceParallelism":
		return setCount(&c.NamespaceParallelism, value)
	case "resourceRateLimit":
		return c.setRateLimit(value)
	case "initialDelay":
		return setDuration(&c.InitialDelay, value)
	case "podGCDeleteDelayDuration":
		return setDuration(&c.PodGCDeleteDelay, value)
	}
	field, ok := map[string]any{
		"instanceID":              &c.InstanceID,
		"namespace":               &c.Namespace,
		"executor":                &c.Executor,
		"mainContainer":           &c.MainContainer,
		"artifactRepository":      &c.ArtifactRepository,
		"images":                  &c.Images,
		"nodeEvents":              &c.NodeEvents,
		"workflowEvents":          &c.WorkflowEvents,
		"failedPodRestart":        &c.FailedPodRestart,
		"podGCGracePeriodSeconds": &c.PodGCGracePeriodSeconds,
	}[key]
	if !ok {
		return errors.New("there is no such setting")
	}
	// Read as YAML, a number is accepted where text is wanted, as in Argo.
	return yaml.UnmarshalStrict(value, field)
}

// setWorkflowDefaults checks only the outline: the spec is validated with each workflow.
func (c *Config) setWorkflowDefaults(value json.RawMessage) error {
	var outline struct {
		metav1.TypeMeta   `json:",inline"`
		metav1.ObjectMeta `json:"metadata"`
		Spec              map[string]json.RawMessage `json:"spec"`
		Status            json.RawMessage            `json:"status"`
	}
	if err := yaml.UnmarshalStrict(value, &outline); err != nil || bytes.Equal(value, []byte("null")) {
		return err
	}
	var err error
	c.WorkflowDefaults, err = json.Marshal(struct {
		Metadata metav1.ObjectMeta          `json:"metadata,omitzero"`
		Spec     map[string]json.RawMessage `json:"spec,omitempty"`
	}{outline.ObjectMeta, outline.Spec})
	return err
}

func (c *Config) setRestrictions(value json.RawMessage) error {
	var r struct {
		TemplateReferencing string `json:"templateReferencing"`
	}
	if err := yaml.UnmarshalStrict(value, &r); err != nil {
		return err
	}
	c.TemplateReferencing = r.TemplateReferencing
	if !slices.Contains([]string{"", ReferencingStrict, ReferencingSecure}, r.TemplateReferencing) {
		// A misspelt security control must not pass for none.
		return fmt.Errorf("templateReferencing is %q, and must be %s or %s", r.TemplateReferencing, ReferencingStrict, ReferencingSecure)
	}
	return nil
}
