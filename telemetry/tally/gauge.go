package tally

// A Gauge is read when metrics are collected, through [Registry.Report].
type Gauge struct{ family *family }

// Gauge declares one.
func (r *Registry) Gauge(name, help string, labels ...string) Gauge {
	return Gauge{r.declare(Definition{Name: name, Help: help, Kind: KindGauge}, labels)}
}

// Report calls read, which must not block, at every collection until stop is called.
func (r *Registry) Report(read func(Reading)) (stop func()) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.reports == nil {
		r.reports = map[*func(Reading)]struct{}{}
	}
	r.reports[&read] = struct{}{}
	return func() {
		r.mu.Lock()
		defer r.mu.Unlock()
		delete(r.reports, &read)
	}
}

// A Reading takes the gauges' values during one collection. Each series starts from zero.
type Reading struct {
	series map[*family]*seriesSet
	shown  *shown
}

func newReading() Reading {
	return Reading{series: map[*family]*seriesSet{}, shown: &shown{series: map[*family]map[string]*series{}}}
}

// Add adds to a series.
func (r Reading) Add(g Gauge, value float64, values ...string) {
	r.AddFor(g.family.tenantOf(values), g, value, values...)
}

// AddFor is Add for a series whose tenant is not the value of its label "namespace".
func (r Reading) AddFor(tenant string, g Gauge, value float64, values ...string) {
	r.edit(g.family, tenant, values, func(s *series) { s.value += value })
}

// Max raises a series to the value.
func (r Reading) Max(g Gauge, value float64, values ...string) {
	r.edit(g.family, g.family.tenantOf(values), values, func(s *series) { s.value = max(s.value, value) })
}

func (r Reading) edit(f *family, tenant string, values []string, change func(*series)) {
	f.registry.mu.Lock()
	defer f.registry.mu.Unlock()
	if f.modifier.Disabled {
		return
	}
	if r.series[f] == nil {
		r.series[f] = newSeriesSet()
	}
	change(r.series[f].find(f, tenant, values))
}

// of returns what has been read of a family.
func (r Reading) of(f *family) map[string]*series {
	if set := r.series[f]; set != nil {
		return set.byKey
	}
	return r.shown.series[f]
}
