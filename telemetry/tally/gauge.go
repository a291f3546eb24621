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
	series map[*family]map[string]*series
}

// Add adds to a series.
func (r Reading) Add(g Gauge, value float64, values ...string) {
	r.edit(g.family, g.family.labels, values, func(s *series) { s.value += value })
}

// Max raises a series to the value.
func (r Reading) Max(g Gauge, value float64, values ...string) {
	r.raise(g.family, value, g.family.labels, values)
}

func (r Reading) raise(f *family, value float64, labels, values []string) {
	r.edit(f, labels, values, func(s *series) { s.value = max(s.value, value) })
}

func (r Reading) edit(f *family, labels, values []string, change func(*series)) {
	f.registry.mu.Lock()
	defer f.registry.mu.Unlock()
	if f.modifier.Disabled {
		return
	}
	if r.series[f] == nil {
		r.series[f] = map[string]*series{}
	}
	change(f.find(r.series[f], labels, values))
}
