package host

// heavyLoad is the reconciler's load from which a shard is heavy.
const heavyLoad = 0.2

// HeavyShard returns the shard that huge workflows keep busiest, if they keep any busy.
func (h *Host) HeavyShard() (shard int, heavy bool) {
	most := heavyLoad
	for _, s := range h.active.all() {
		if load := s.reconciler.Load(); load >= most {
			most, shard, heavy = load, s.term.Shard, true
		}
	}
	return shard, heavy
}
