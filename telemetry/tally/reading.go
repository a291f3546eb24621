package tally

import "slices"

// Report registers a function that gives gauges their values. It is called at every collection until stop is called,
// and must not block.
func (r *Registry) Report(read func(Reading)) (stop func()) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.collectors = append(r.collectors, &read)
	return func() {
		r.mu.Lock()
		defer r.mu.Unlock()
		r.collectors = slices.DeleteFunc(r.collectors, func(other *func(Reading)) bool { return other == &read })
	}
}

// A Reading takes the gauges' values during one collection. Each series starts from zero.
type Reading struct {
	registry *Registry
	gauges   map[*builtIn]seriesSet
	// shown holds the custom series that exist for this collection alone. They have as much room again as the lasting ones.
	shown *seriesStore
}

// read calls the collectors. It holds no lock meanwhile, because they take locks under which metrics are recorded.
func (r *Registry) read() Reading {
	reading := Reading{registry: r, gauges: map[*builtIn]seriesSet{}, shown: &seriesStore{}}
	r.mu.Lock()
	collectors := slices.Clone(r.collectors)
	r.mu.Unlock()
	for _, collect := range collectors {
		(*collect)(reading)
	}
	return reading
}

// Add adds the value to a series.
func (r Reading) Add(g Gauge, value float64, values ...string) {
	r.AddFor(g.metric.tenantOf(values), g, value, values...)
}

// AddFor is Add for a series whose tenant is not the value of its label "namespace".
func (r Reading) AddFor(tenant string, g Gauge, value float64, values ...string) {
	r.edit(g.metric, tenant, values, func(s *builtInSeries) { s.value += value })
}

// Max raises a series to the value, if it is lower.
func (r Reading) Max(g Gauge, value float64, values ...string) {
	r.edit(g.metric, g.metric.tenantOf(values), values, func(s *builtInSeries) { s.value = max(s.value, value) })
}

func (r Reading) edit(b *builtIn, tenant string, values []string, change func(*builtInSeries)) {
	r.registry.mu.Lock()
	defer r.registry.mu.Unlock()
	if !b.modifier.Disabled {
		set := r.gauges[b]
		change(set.find(b, tenant, values))
		r.gauges[b] = set
	}
}
