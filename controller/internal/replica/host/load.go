package host

// heavyLoad is the reconciler's load from which a shard is heavy, such as 1,000 nodes reconciled twice a second.
const heavyLoad = 2000

// HeavyShard returns the shard that huge workflows keep busiest, if they keep any busy.
func (h *Host) HeavyShard() (shard int, heavy bool) {
	most := float64(heavyLoad)
	for _, s := range h.active.all() {
		if load := s.reconciler.Load(); load >= most {
			most, shard, heavy = load, s.term.Shard, true
		}
	}
	return shard, heavy
}
