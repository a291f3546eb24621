// Package install names what one installation keeps in Kubernetes, and the
// permissions that its replicas need. The manifests, the replicas and the CLI all
// take these from here, so they cannot disagree.
package install

import (
	"fmt"
	"math/bits"
	"path"
)

// The objects of an installation, all in its namespace.
const (
	DefaultNamespace = "oarlock"
	// ServiceAccount is what the replicas run as.
	ServiceAccount = "oarlock-controller"
	// ConfigMap records the first shard count, under ShardsKey, and the DesiredState.
	ConfigMap = "oarlock"
	ShardsKey = "shards"
	// GossipSecret holds the keys that encrypt gossip.
	GossipSecret = "oarlock-gossip"
	// EtcdSecret holds the certificate that the replicas and the bundled etcd know each other by.
	EtcdSecret = "oarlock-etcd"
)

// Version is set by the linker, from make's VERSION.
var Version = "dev"

// Registry is set by the linker in a release, to where its image is pushed.
var Registry string

// Image holds the controller and the helpers that run in pods.
var Image = path.Join(Registry, "oarlock:"+Version)

const (
	// DefaultReplicas can lose one and still share the work.
	DefaultReplicas = 3
	// DefaultShards suits up to about eight replicas.
	DefaultShards = 16
	// maxShards is a limit because the API server pays for every shard's watches on every write.
	maxShards = 256
)

// CheckShards reports whether count can be an installation's shard count.
func CheckShards(count int) error {
	if count < 1 || count > maxShards || bits.OnesCount(uint(count)) != 1 {
		return fmt.Errorf("%d is not a power of two from 1 to %d", count, maxShards)
	}
	return nil
}
