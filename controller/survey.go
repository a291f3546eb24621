package controller

import (
	"context"

	"oarlock.dev/oarlock/controller/api"
	"oarlock.dev/oarlock/controller/internal/engine"
	"oarlock.dev/oarlock/controller/internal/inspect/locklist"
	"oarlock.dev/oarlock/controller/internal/store"
)

// survey adapts the lock listing for Explain.
type survey struct{ *locklist.Listing }

func surveyLocks(ctx context.Context, kube *store.Kube, fallback string) (*survey, error) {
	listing, err := locklist.Read(ctx, kube, fallback)
	return &survey{listing}, err
}

func awaitsPermits(wf *api.Workflow) bool { return locklist.AwaitsPermits(wf) }

// addPlaces fills in the Locks of a workflow's waits.
func (s *survey) addPlaces(wf *api.Workflow, waits []Wait) {
	for i, w := range waits {
		// Of a workflow whose nodes are in the database, only the record tells.
		if w.Kind == string(engine.WaitLock) || w.Kind == string(engine.WaitOffloaded) {
			for _, place := range s.Places(wf, w.NodeID) {
				waits[i].Locks = append(waits[i].Locks, Place(place))
			}
		}
	}
}
