package config

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"sigs.k8s.io/yaml"
)

// Persistence is the database of the archive, and of nodes that outgrow their workflow.
type Persistence struct {
	Database             `json:",inline"`
	NodeStatusOffLoad    bool                  `json:"nodeStatusOffLoad,omitempty"`
	Archive              bool                  `json:"archive,omitempty"`
	ArchiveLabelSelector *metav1.LabelSelector `json:"archiveLabelSelector,omitempty"`
	// ArchiveTTL is zero if the archive keeps workflows for ever.
	ArchiveTTL    Duration `json:"archiveTTL,omitempty"`
	ClusterName   string   `json:"clusterName,omitempty"`
	SkipMigration bool     `json:"skipMigration,omitempty"`

	selector labels.Selector
}

// Archives reports whether a workflow with these labels goes into the archive. p may be nil.
func (p *Persistence) Archives(workflow labels.Set) bool {
	return p != nil && p.Archive && p.selector.Matches(workflow)
}

// Offloads reports whether nodes may be kept in the database. p may be nil.
func (p *Persistence) Offloads() bool { return p != nil && p.NodeStatusOffLoad }

// warnings names a login that Argo supports and Oarlock does not. It stops no replica, since only
// the archive and offloaded workflows have to wait for the database. p may be nil.
func (p *Persistence) warnings() []string {
	if p == nil || p.Check() == nil {
		return nil
	}
	return []string{fmt.Sprintf("persistence: %v", p.Check())}
}

func (c *Config) setPersistence(value json.RawMessage) error {
	var p *Persistence
	if err := yaml.UnmarshalStrict(value, &p); err != nil || p == nil || !p.Archive && !p.NodeStatusOffLoad {
		return err
	}
	if err := p.Check(); err != nil && !errors.Is(err, errCloudToken) {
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
