package local

import (
	"context"
	"fmt"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"oarlock.dev/oarlock/internal/install"
)

type owner struct {
	Shard   int
	Replica string
	Since   time.Time
}

func (c *Cluster) owners(ctx context.Context) ([]owner, error) {
	owners := make([]owner, install.DefaultShards)
	for shard := range owners {
		lease, err := c.client.CoordinationV1().Leases(Namespace).Get(ctx, fmt.Sprint("oarlock-shard-", shard), metav1.GetOptions{})
		if err != nil {
			return nil, err
		}
		owners[shard].Shard = shard
		if spec := lease.Spec; spec.HolderIdentity != nil && spec.AcquireTime != nil {
			owners[shard].Replica, owners[shard].Since = *spec.HolderIdentity, spec.AcquireTime.Time
		}
	}
	return owners, nil
}
