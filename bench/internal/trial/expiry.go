package trial

import (
	"context"
	"fmt"

	"oarlock.dev/oarlock/bench/internal/load"
	"oarlock.dev/oarlock/bench/internal/report"
	"oarlock.dev/oarlock/bench/internal/track"
	"oarlock.dev/oarlock/controller/api"
)

type expiry struct {
	*trial
	originals []*load.Original
}

func (e *expiry) setUp(ctx context.Context) (err error) {
	e.originals, err = e.runOriginals(ctx, func(labels map[string]string) bool {
		return labels[api.LabelCompleted] == "true" && labels[api.LabelArchiving] == api.ArchivePending
	})
	if err != nil {
		return err
	}
	return e.await(ctx, "deleting the originals", func() bool {
		originals := e.recorder.Counts(track.Original)
		return originals.Deleted == originals.Expected
	})
}

// work includes the storing, because the engine begins with the first workflow that it sees.
func (e *expiry) work(ctx context.Context) error {
	if err := e.preload(ctx, e.originals); err != nil {
		return err
	}
	return e.await(ctx, "deleting", func() bool { return e.recorder.Counts(track.Main).Deleted == e.Main.Count })
}

func (*expiry) progress(main track.Counts) progress {
	return progress{steps: main.Deleted, left: main.Expected - main.Deleted, last: main.LastDeleted}
}

func (e *expiry) addFigures(ctx context.Context, f report.Figures, _ usage) error {
	archived, err := e.env.Archived(ctx, e.Main.Prefix())
	if err != nil {
		return fmt.Errorf("read the archive: %w", err)
	}
	f[report.NotArchived] = float64(e.Main.Count - archived)
	return nil
}
