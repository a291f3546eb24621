package config

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"strings"
	"time"

	"sigs.k8s.io/yaml"
)

// Synchronization is the database through which installations share locks.
type Synchronization struct {
	Database `json:",inline"`
	// ControllerName tells this installation's rows from the others'.
	ControllerName string `json:"controllerName"`
	SkipMigration  bool   `json:"skipMigration,omitempty"`

	LimitTableName      string `json:"limitTableName,omitempty"`
	StateTableName      string `json:"stateTableName,omitempty"`
	ControllerTableName string `json:"controllerTableName,omitempty"`
	LockTableName       string `json:"lockTableName,omitempty"`

	PollSeconds               int32 `json:"pollSeconds,omitempty"`
	HeartbeatSeconds          int32 `json:"heartbeatSeconds,omitempty"`
	InactiveControllerSeconds int32 `json:"inactiveControllerSeconds,omitempty"`

	// These are accepted and have no effect. EnableAPI is Argo Server's. A limit needs no cache,
	// since it is read only to grant a permit, or for the workflow at the head of a queue.
	EnableAPI                  bool  `json:"enableAPI,omitempty"`
	SemaphoreLimitCacheSeconds int64 `json:"semaphoreLimitCacheSeconds,omitempty"`
}

// Period is how often the installation writes its heartbeat, and brings its rows up to date.
func (s *Synchronization) Period() time.Duration {
	return time.Duration(min(s.PollSeconds, s.HeartbeatSeconds)) * time.Second
}

// setSynchronization accepts even a server that cannot be used, since only workflows with a database lock suffer from that.
func (c *Config) setSynchronization(value json.RawMessage) error {
	var s *Synchronization
	if err := yaml.UnmarshalStrict(value, &s); err != nil || s == nil || s.Server() == nil {
		return err
	}
	if min(s.PollSeconds, s.HeartbeatSeconds, s.InactiveControllerSeconds) < 0 {
		return errors.New("a number of seconds cannot be negative")
	}
	s.PollSeconds, s.HeartbeatSeconds = cmp.Or(s.PollSeconds, 10), cmp.Or(s.HeartbeatSeconds, 60)
	s.InactiveControllerSeconds = cmp.Or(s.InactiveControllerSeconds, 600)
	for _, table := range []struct {
		of   string
		name *string
	}{{"limit", &s.LimitTableName}, {"state", &s.StateTableName}, {"controller", &s.ControllerTableName}, {"lock", &s.LockTableName}} {
		*table.name = cmp.Or(*table.name, "sync_"+table.of)
		// It may be SCHEMA.TABLE.
		if !validTable.MatchString(strings.Replace(*table.name, ".", "_", 1)) {
			return fmt.Errorf("%sTableName is %q, and must be a plain name such as sync_%[1]s", table.of, *table.name)
		}
	}
	c.Synchronization = s
	return nil
}
