package trial

import (
	"context"
	"fmt"
	"time"

	"k8s.io/apimachinery/pkg/util/uuid"
	"k8s.io/apimachinery/pkg/util/wait"

	"oarlock.dev/oarlock/bench/internal/environment"
	"oarlock.dev/oarlock/bench/internal/load"
	"oarlock.dev/oarlock/bench/internal/track"
	"oarlock.dev/oarlock/shard"
)

const (
	// preloadBatch is how many workflows are stored before the harness waits to see them. The API server ends a watch that falls
	// far behind.
	preloadBatch = 500
	// quickPoll paces the waits of which a set-up has many in a row.
	quickPoll = 5 * time.Millisecond
)

// runOriginals has the engine run workflows of the main shape, until every shard has had one. It returns the last version of
// each whose labels fit, by shard.
func (t *trial) runOriginals(ctx context.Context, fits func(labels map[string]string) bool) ([]*load.Original, error) {
	t.Progress("running the workflows that will be copied", "")
	stream := load.Stream{Shape: t.Main.Shape, Group: track.Original, Namespace: t.Main.Namespace}
	submit, err := load.Workflows(t.env, stream.Shape)
	if err != nil {
		return nil, err
	}
	kept := t.watcher.Keep(fits)
	defer t.watcher.Keep(nil)
	originals := make([]*load.Original, t.Environment.Shards)
	for missing := len(originals); missing > 0; {
		first := stream.Count
		for stream.Count < first+len(originals) {
			t.recorder.Expect(stream.Name(stream.Count), stream.Group, time.Now())
			if err := submit(ctx, stream.Name(stream.Count)); err != nil {
				return nil, err
			}
			stream.Count++
		}
		err := wait.PollUntilContextTimeout(ctx, quickPoll, t.StallTimeout, true, func(context.Context) (bool, error) {
			return kept.Count() == stream.Count, nil
		})
		if err != nil {
			return nil, fmt.Errorf("wait for the workflows that will be copied: %w", err)
		}
		for i := first; i < stream.Count; i++ {
			name := stream.Name(i)
			if n := shard.Of(string(t.recorder.UID(name)), len(originals)); originals[n] == nil {
				missing--
				if originals[n], err = load.NewOriginal(kept.Get(name.Name)); err != nil {
					return nil, err
				}
			}
		}
	}
	return originals, t.awaitQuiet(ctx)
}

// preload stores the main workflows as copies of the originals.
func (t *trial) preload(ctx context.Context, originals []*load.Original) error {
	for stored := 0; stored < t.Main.Count; {
		var batch []environment.Stored
		for ; stored < t.Main.Count && len(batch) < preloadBatch; stored++ {
			name, uid := t.Main.Name(stored), uuid.NewUUID()
			t.recorder.Expect(name, track.Main, time.Time{})
			batch = append(batch, environment.Stored{Name: name.Name, JSON: originals[shard.Of(string(uid), len(originals))].Copy(name.Name, uid)})
		}
		err := t.env.Preload(ctx, batch)
		if err == nil {
			err = wait.PollUntilContextTimeout(ctx, quickPoll, t.StallTimeout, true, func(context.Context) (bool, error) {
				return t.recorder.Counts(track.Main).Created == stored, nil
			})
		}
		if err != nil {
			return fmt.Errorf("preload workflows: %w", err)
		}
		t.sample("preloading", t.recorder.Counts(track.Main))
	}
	return nil
}
