package config

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"regexp"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"sigs.k8s.io/yaml"
)

// Upkeep holds Argo's environment variables for what is kept, and how long. docs/retention.md names them.
type Upkeep struct {
	// CachePeriod is zero if the caches of memoized templates are never cleaned.
	CachePeriod, CacheIdle    time.Duration
	ArchivePeriod             time.Duration
	OffloadPeriod, OffloadTTL time.Duration
	AlwaysOffload             bool
	SkipEstimates             bool
}

// ReadUpkeep reads those variables. With a nil getenv, it gives the defaults.
func ReadUpkeep(getenv func(string) string) (Upkeep, error) {
	if getenv == nil {
		getenv = func(string) string { return "" }
	}
	var faults []error
	duration := func(name string, otherwise time.Duration) time.Duration {
		d, err := time.ParseDuration(cmp.Or(getenv(name), otherwise.String()))
		if err != nil || d < 0 {
			faults = append(faults, fmt.Errorf("%s: %q is not a duration, such as 5m", name, getenv(name)))
		}
		return d
	}
	u := Upkeep{
		CachePeriod: duration("CACHE_GC_PERIOD", 0), CacheIdle: duration("CACHE_GC_AFTER_NOT_HIT_DURATION", 30*time.Second),
		ArchivePeriod: duration("ARCHIVED_WORKFLOW_GC_PERIOD", 24*time.Hour),
		OffloadPeriod: duration("WORKFLOW_GC_PERIOD", 5*time.Minute), OffloadTTL: duration("OFFLOAD_NODE_STATUS_TTL", 5*time.Minute),
		AlwaysOffload: getenv("ALWAYS_OFFLOAD_NODE_STATUS") == "true", SkipEstimates: getenv("SKIP_WORKFLOW_DURATION_ESTIMATION") == "true",
	}
	return u, errors.Join(faults...)
}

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

// Persistence is the database of the archive, and of nodes that outgrow their workflow.
type Persistence struct {
	Database             `json:",inline"`
	NodeStatusOffLoad    bool                  `json:"nodeStatusOffLoad,omitempty"`
	Archive              bool                  `json:"archive,omitempty"`
	ArchiveLabelSelector *metav1.LabelSelector `json:"archiveLabelSelector,omitempty"`
	// ArchiveTTL is zero if the archive keeps workflows for ever.
	ArchiveTTL    Span   `json:"archiveTTL,omitempty"`
	ClusterName   string `json:"clusterName,omitempty"`
	SkipMigration bool   `json:"skipMigration,omitempty"`

	selector labels.Selector
}

// Archives reports whether a workflow with these labels goes into the archive. p may be nil.
func (p *Persistence) Archives(workflow labels.Set) bool {
	return p != nil && p.Archive && p.selector.Matches(workflow)
}

// Offloads reports whether nodes may be kept in the database. p may be nil.
func (p *Persistence) Offloads() bool { return p != nil && p.NodeStatusOffLoad }

// validTable keeps a table's name, which no statement can take as a parameter, from being anything else.
var validTable = regexp.MustCompile(`^[A-Za-z_][A-Za-z0-9_]*$`)

func (c *Config) setPersistence(value json.RawMessage) error {
	var p *Persistence
	if err := yaml.UnmarshalStrict(value, &p); err != nil || p == nil || !p.Archive && !p.NodeStatusOffLoad {
		return err
	}
	if err := p.Check(); err != nil {
		return err
	}
	if table := p.Server().TableName; !validTable.MatchString(table) {
		return fmt.Errorf("tableName is %q, and must be a plain name such as argo_workflows", table)
	}
	var err error
	if p.selector, err = metav1.LabelSelectorAsSelector(cmp.Or(p.ArchiveLabelSelector, &metav1.LabelSelector{})); err != nil {
		return fmt.Errorf("archiveLabelSelector: %w", err)
	}
	p.ClusterName = cmp.Or(p.ClusterName, "default")
	c.Persistence = p
	return nil
}
