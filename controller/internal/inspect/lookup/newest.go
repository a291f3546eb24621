package lookup

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strconv"
	"time"

	"oarlock.dev/oarlock/controller/api"
	"oarlock.dev/oarlock/controller/internal/stages"
	"oarlock.dev/oarlock/controller/internal/store"
)

const (
	// maxReads bounds the workflows that newest reads whole, in search of one with a certain spec.
	maxReads = 500
	// maxTied bounds those that latest reads whole, to tell which came last in one second.
	maxTied = 20
)

type candidate struct {
	key     store.Key
	created int64
	version uint64
}

// newestFirst lists the workflows whose metadata pass a test, which may be nil. Within one second, the last written is first.
func (f *Finder) newestFirst(ctx context.Context, namespace, selector string, test func(*store.Object) bool) (all []candidate, _ error) {
	_, err := f.kube.EachWorkflow(ctx, namespace, selector, store.MetadataOnly, func(o *store.Object) {
		if test == nil || test(o) {
			version, _ := strconv.ParseUint(o.ResourceVersion, 10, 64) // Any other form leaves it to the name.
			all = append(all, candidate{o.Key(), o.CreationTimestamp.Unix(), version})
		}
	})
	slices.SortFunc(all, func(a, b candidate) int {
		return cmp.Or(cmp.Compare(b.created, a.created), cmp.Compare(b.version, a.version), a.key.Compare(b.key))
	})
	return all, err
}

// newest returns the newest workflow in the cluster that passes the tests, or nil. The first test sees only its metadata,
// and either may be nil.
func (f *Finder) newest(ctx context.Context, namespace, selector string, early, late func(*store.Object) bool) (*store.Object, error) {
	candidates, err := f.newestFirst(ctx, namespace, selector, early)
	if err != nil {
		return nil, err
	}
	for _, c := range candidates[:min(len(candidates), maxReads)] {
		if object, err := store.GetWorkflow(ctx, f.kube, c.key); err != nil || object != nil && (late == nil || late(object)) {
			return object, err
		}
	}
	return nil, nil
}

// latest returns the workflow in the cluster that was created last, or nil. Kubernetes keeps that time only to the second.
// Within one, it goes by when their first steps began if all have a record of that, and warns that there was a choice.
func (f *Finder) latest(ctx context.Context, namespace, selector string) (*store.Object, error) {
	candidates, err := f.newestFirst(ctx, namespace, selector, nil)
	if err != nil {
		return nil, err
	}
	var tied []*store.Object
	for _, c := range candidates[:min(len(candidates), maxReads)] {
		if len(tied) == maxTied || len(tied) > 0 && c.created != tied[0].CreationTimestamp.Unix() {
			break
		}
		if object, err := store.GetWorkflow(ctx, f.kube, c.key); err != nil {
			return nil, err
		} else if object != nil {
			tied = append(tied, object)
		}
	}
	if len(tied) < 2 {
		return append(tied, nil)[0], nil
	}
	began := map[*store.Object]time.Time{}
	for _, object := range tied {
		began[object] = firstStage(object)
	}
	if !slices.ContainsFunc(tied, func(o *store.Object) bool { return began[o].IsZero() }) {
		slices.SortStableFunc(tied, func(a, b *store.Object) int { return began[b].Compare(began[a]) })
	}
	f.options.Warn(fmt.Sprintf("took %s for the latest, but %s was created in the same second", tied[0].Name, tied[1].Name))
	return tied[0], nil
}

// firstStage returns when the first of a workflow's stages began, or zero if it has no record of them.
func firstStage(object *store.Object) (first time.Time) {
	if object.Annotations[api.AnnotationTimeline] == "" {
		return first
	}
	for _, all := range stages.Read(store.Decode(object).Workflow, nil, nil) {
		if first.IsZero() || all[0].Start.Before(first) {
			first = all[0].Start
		}
	}
	return first
}
