package environment

import (
	"context"
	"path"

	"golang.org/x/sync/errgroup"

	"oarlock.dev/oarlock/controller/api"
)

// maxPuts is how many workflows are being stored at once.
const maxPuts = 32

// A Stored is a workflow as the API server stores it.
type Stored struct {
	Name string
	JSON []byte
}

// Preload puts workflows of the first namespace straight into the embedded API server's etcd. That keeps their UIDs, and is many
// times faster than creating them. Watchers see them as new.
func (env *Environment) Preload(ctx context.Context, workflows []Stored) error {
	if env.Model {
		return env.model.preload(workflows)
	}
	puts, ctx := errgroup.WithContext(ctx)
	puts.SetLimit(maxPuts)
	// Each needs a revision of its own. A watch that was resumed would miss the rest of a transaction.
	for _, wf := range workflows {
		puts.Go(func() error {
			_, err := env.Etcd.Put(ctx, path.Join("/registry", api.Group, "workflows", env.Home(), wf.Name), string(wf.JSON))
			return err
		})
	}
	return puts.Wait()
}
