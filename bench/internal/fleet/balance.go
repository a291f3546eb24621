package fleet

import (
	"context"
	"fmt"
	"time"

	"k8s.io/apimachinery/pkg/util/wait"
)

const (
	levelTimeout = time.Minute
	pollInterval = 50 * time.Millisecond
)

// awaitBalance waits until no shard is left to move, so that no hand-over falls into the measurement.
func (f *Fleet) awaitBalance(ctx context.Context) error {
	share := f.env.Shards / len(f.members)
	err := wait.PollUntilContextTimeout(ctx, pollInterval, levelTimeout, true, func(ctx context.Context) (bool, error) {
		total := 0
		for _, replica := range f.members {
			s, err := replica.Status(ctx)
			if err != nil || len(s.Working) < share || len(s.Working) > share+1 {
				return false, nil
			}
			total += len(s.Working)
		}
		return total == f.env.Shards, nil
	})
	if err != nil {
		return fmt.Errorf("wait for the replicas to share the shards evenly: %w", err)
	}
	return nil
}
