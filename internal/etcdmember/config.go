package etcdmember

import (
	"errors"
	"fmt"
	"path/filepath"
	"slices"

	"go.etcd.io/etcd/client/pkg/v3/transport"
	"go.etcd.io/etcd/client/pkg/v3/types"
	"sigs.k8s.io/yaml"
)

// config is what this package reads of etcd's configuration file.
type config struct {
	Name           string   `json:"name"`
	DataDir        string   `json:"data-dir"`
	InitialCluster string   `json:"initial-cluster"`
	ListenPeerURL  string   `json:"listen-peer-urls"`
	Security       security `json:"peer-transport-security"`
}

// security names the one certificate that serves members and clients alike.
type security struct {
	CertFile      string `json:"cert-file"`
	KeyFile       string `json:"key-file"`
	TrustedCAFile string `json:"trusted-ca-file"`
}

func (s security) info() transport.TLSInfo {
	return transport.TLSInfo{CertFile: s.CertFile, KeyFile: s.KeyFile, TrustedCAFile: s.TrustedCAFile, ClientCertAuth: true}
}

func parseConfig(text string) (c config, err error) {
	if err := yaml.Unmarshal([]byte(text), &c); err != nil {
		return c, err
	}
	if c.DataDir == "" {
		return c, errors.New("it has no data-dir")
	}
	return c, nil
}

// peerURLs returns the addresses at which members reach this one, and the others.
func (c config) peerURLs() (own string, others []string, _ error) {
	members, err := types.NewURLsMap(c.InitialCluster)
	if err != nil {
		return "", nil, fmt.Errorf("initial-cluster: %w", err)
	}
	if len(members[c.Name]) != 1 {
		return "", nil, fmt.Errorf("initial-cluster must have one URL for %q", c.Name)
	}
	own = members[c.Name].String()
	return own, slices.DeleteFunc(members.URLs(), func(url string) bool { return url == own }), nil
}

// hasData is etcd's own test: without a write-ahead log, it starts afresh.
func (c config) hasData() bool {
	logs, _ := filepath.Glob(filepath.Join(c.DataDir, "member", "wal", "*.wal"))
	return len(logs) > 0
}
