package cleanup

import (
	"context"
	"sync"

	"oarlock.dev/oarlock/controller/api"
	"oarlock.dev/oarlock/controller/internal/replica/supervisor"
	"oarlock.dev/oarlock/controller/internal/store"
)

// runStrays cleans up the finished workflows that no shard's watch sees, until ctx ends. They were finished by Argo, or restored,
// or finished before a reshard to fewer shards. No selector divides them, so to share them out, every replica would have to read them all.
func (l *Loop) runStrays(ctx context.Context, s supervisor.Supervisor) {
	f := l.newFollower(
		selection{l.source.Selector(completed, api.LabelShard, l.InNoShard), store.MetadataOnly},
		// A workflow with no shard label was not finished by Oarlock, so its metadata does not tell its TTL.
		selection{l.source.Selector(completed, "!"+api.LabelShard), store.Whole},
	)
	var group sync.WaitGroup
	if f.watch(ctx, &group, l.InNoShard) {
		// There may be as many as in all shards together.
		l.cleanUp(ctx, f, 1, s)
	}
	group.Wait()
}
