package host

import (
	"oarlock.dev/oarlock/controller/internal/replica/informer"
	"oarlock.dev/oarlock/controller/internal/store"
)

// taskResultInformer tells the shard that a pod has written a report. Only metadata is watched, and the reconciler reads the report itself.
func (s *activeShard) taskResultInformer() informer.Informer[*store.Object] {
	i := s.source.Metadata(store.TaskResults, store.InShard(s.term.Shard))
	i.OnUpdate = func(result *store.Object) { s.wake(s.reconciler.ReportSeen(result)) }
	// Only a step's progress depends on this watch, and the next report makes up for a missed one. So nothing is listed.
	i.List = s.source.StartNow(store.TaskResults)
	i.OnDelete = func(*store.Object) {}
	i.OnList = func([]*store.Object, store.Version) {}
	return i
}
