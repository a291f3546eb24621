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

// Parse reads the ConfigMap's data, which is nil if there is no ConfigMap. It refuses
// a key or field that no version of Argo knows. Each warning names a setting that
// has no effect here.
func Parse(data map[string]string, s Settings) (cfg *Config, warnings []string, err error) {
	values, err := settingsIn(data)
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
	cfg.Metrics.Secure = !s.Argo.OldMetrics
	var faults []error
	for _, written := range slices.Sorted(maps.Keys(values)) {
		key, value := spelling(written), values[written]
		reason, ignored := ignoredKeys[key]
		switch {
		case ignored && isSet(value):
			warnings = append(warnings, key+" is ignored: "+reason)
		case ignored, slices.Contains(tolerated, key):
		default:
			if err := cfg.set(key, value); err != nil {
				faults = append(faults, fmt.Errorf("%s: %w", written, err))
			}
		}
	}
	if len(faults) > 0 {
		return nil, nil, errors.Join(faults...)
	}
	cfg.fallBack()
	return cfg, slices.Concat(warnings, executorWarnings(cfg.Executor), cfg.Persistence.warnings()), nil
}

// ParseArchive is Parse for a reader of the archive. It sets only Persistence and InstanceID, so a fault in another
// setting does not matter.
func ParseArchive(data map[string]string, argoNamespace string) (*Config, error) {
	values, err := settingsIn(data)
	if err != nil {
		return nil, err
	}
	cfg := &Config{Settings: Settings{ArgoNamespace: argoNamespace}}
	for written, value := range values {
		if key := spelling(written); key == "persistence" || key == "instanceID" {
			if err := cfg.set(key, value); err != nil {
				return nil, fmt.Errorf("%s: %w", written, err)
			}
		}
	}
	return cfg, nil
}

// settingsIn returns each setting as JSON, from either form of the ConfigMap.
func settingsIn(data map[string]string) (map[string]json.RawMessage, error) {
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
		if err != nil && !slices.Contains(tolerated, spelling(key)) {
			return nil, fmt.Errorf("%s: %w", key, err)
		}
		values[key] = value
	}
	return values, nil
}

// fallBack uses the repository of --artifact-repository if the ConfigMap names no store. The ConfigMap's archiveLogs still wins.
func (c *Config) fallBack() {
	own := cmp.Or(c.ArtifactRepository, &storage.Repository{})
	if c.FallbackRepository != nil && own.Location() == nil && own.Plugin == nil {
		c.ArtifactRepository = new(*c.FallbackRepository)
		c.ArtifactRepository.ArchiveLogs = cmp.Or(own.ArchiveLogs, c.FallbackRepository.ArchiveLogs)
	}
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
