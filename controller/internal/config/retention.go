package config

import (
	"encoding/json"
	"errors"

	"sigs.k8s.io/yaml"
)

// Retention says how many finished workflows of each phase are kept. As in Argo, a count that is left out is zero.
type Retention struct {
	Completed int `json:"completed"`
	Failed    int `json:"failed"`
	Errored   int `json:"errored"`
}

func (c *Config) setRetention(value json.RawMessage) error {
	// An empty policy, as a chart's default may be, must not delete everything.
	if string(value) == "{}" {
		return nil
	}
	if err := yaml.UnmarshalStrict(value, &c.Retention); err != nil {
		return err
	}
	if r := c.Retention; r != nil && min(r.Completed, r.Failed, r.Errored) < 0 {
		return errors.New("a count cannot be negative")
	}
	return nil
}
