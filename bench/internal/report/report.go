package report

import (
	"fmt"
	"slices"
	"time"

	"oarlock.dev/oarlock/bench/internal/meter"
)

// Report is all that a scenario measured.
type Report struct {
	Scenario string `json:"scenario"`
	// Work says in words what each row was given.
	Work    string    `json:"work"`
	Started time.Time `json:"started"`
	Machine string    `json:"machine"`
	// Notes say what was not measured, and why.
	Notes  []string `json:"notes"`
	Rows   []*Row   `json:"rows"`
	Ratios []Ratio  `json:"ratios"`
}

// The API servers that a row can run on.
const (
	RealServer  = "real"
	ModelServer = "model"
)

// ReplicasTag comes before the number of replicas, in the name of a row that differs from others in that.
const ReplicasTag = " replicas="

// Row is one engine at one size.
type Row struct {
	Name     string `json:"name"`
	Engine   string `json:"engine"`
	Replicas int    `json:"replicas"`
	// APIServer is RealServer or ModelServer.
	APIServer string `json:"apiServer"`
	// Shards is set for Oarlock.
	Shards int `json:"shards,omitempty"`
	// Traced says that Oarlock exported every span.
	Traced bool `json:"traced,omitempty"`
	// WorkflowSteps is how many steps each workflow has, unless it is the user's.
	WorkflowSteps int `json:"workflowSteps,omitempty"`
	// Locks says that locks and limits were in use in another namespace.
	Locks bool `json:"locks,omitempty"`
	// Figures are the medians over the runs. For a fault they give the worst run's figure, so that none is hidden.
	Figures Figures `json:"figures"`
	Runs    []Run   `json:"runs"`
}

// Run is one measurement of a row.
type Run struct {
	Figures  Figures         `json:"figures"`
	Requests []meter.Traffic `json:"requests"`
	// Spans is how many reached the collector, in a traced row.
	Spans int64 `json:"spans,omitempty"`
	// Failure is the message of one workflow that failed, if any did.
	Failure string `json:"failure,omitempty"`
	// Timeline and Waits, which are sorted and in milliseconds, are for the plots.
	Timeline []Sample  `json:"-"`
	Waits    []float64 `json:"-"`
}

// Sample is one moment of a run.
type Sample struct{ Seconds, Steps, MemoryMiB float64 }

// Ratio holds one row's costs divided by another's. The runs are paired in order, and each value is the median of the pairs'
// ratios.
type Ratio struct {
	Row     string  `json:"row"`
	Against string  `json:"against"`
	Figures Figures `json:"figures"`
}

// Add adds a run, and brings the row's figures up to date.
func (r *Row) Add(run Run) {
	r.Runs, r.Figures = append(r.Runs, run), Figures{}
	for _, e := range catalog {
		var values []float64
		for _, run := range r.Runs {
			if value, ok := run.Figures[e.figure]; ok {
				values = append(values, value)
			}
		}
		switch {
		case values == nil:
		case e.role == fault:
			r.Figures[e.figure] = slices.Max(values)
		default:
			r.Figures[e.figure] = median(values)
		}
	}
}

// Compare divides one row by another. It skips runs that left workflows stuck, because those did not do the same work.
func Compare(row, against *Row) Ratio {
	ratio := Ratio{Row: row.Name, Against: against.Name, Figures: Figures{}}
	for _, e := range catalog {
		var values []float64
		for i := range min(len(row.Runs), len(against.Runs)) {
			ours, theirs := row.Runs[i].Figures, against.Runs[i].Figures
			if value, ok := ours[e.figure]; ok && e.role == cost && theirs[e.figure] > 0 && ours[Stuck]+theirs[Stuck] == 0 {
				values = append(values, value/theirs[e.figure])
			}
		}
		if values != nil {
			ratio.Figures[e.figure] = median(values)
		}
	}
	return ratio
}

// Faults lists what went wrong in the row's runs.
func (r *Row) Faults() (faults []string) {
	for _, e := range catalog {
		if count := r.Figures[e.figure]; e.role == fault && count > 0 {
			faults = append(faults, fmt.Sprintf("%s: %s", e.label, number(count)))
		}
	}
	if i := slices.IndexFunc(r.Runs, func(run Run) bool { return run.Failure != "" }); i >= 0 {
		faults = append(faults, fmt.Sprintf("one failed with %q", r.Runs[i].Failure))
	}
	return faults
}
