package report

import (
	"bytes"
	"fmt"
	"io"
	"slices"
	"strings"
	"text/tabwriter"
)

// A grid has a figure on each line, and a row or a ratio in each column.
type grid struct {
	Heads []string
	Lines []line
}

type line struct {
	Label string
	Cells []cell
}

type cell struct {
	Text string
	// Bad marks a fault.
	Bad bool
}

// ofAllReplicas gives, for a figure of one replica, the figure that it repeats if the replica is alone.
var ofAllReplicas = map[Figure]Figure{BusiestCPU: ControllerCPU, LargestMemory: PeakMemory, BusiestIdleCPU: IdleCPU}

// newGrid leaves out the figures that no column has.
func newGrid(heads []string, columns []Figures, suffix string) grid {
	g := grid{Heads: heads}
	for _, e := range catalog {
		l, measured := line{Label: e.label, Cells: slices.Repeat([]cell{{Text: "-"}}, len(columns))}, false
		for i, figures := range columns {
			if value, ok := figures[e.figure]; ok {
				l.Cells[i], measured = cell{number(value) + suffix, e.role == fault && value > 0}, true
			}
		}
		whole, ofOne := ofAllReplicas[e.figure]
		repeats := ofOne && !slices.ContainsFunc(columns, func(f Figures) bool { return f[e.figure] != f[whole] })
		if measured && !repeats {
			g.Lines = append(g.Lines, l)
		}
	}
	return g
}

// grids returns the rows' figures, and then the ratios against each row in turn.
func (r *Report) grids() []grid {
	heads, columns := []string{""}, []Figures{}
	for _, row := range r.Rows {
		heads, columns = append(heads, row.Name), append(columns, row.Figures)
	}
	grids := []grid{newGrid(heads, columns, "")}
	for _, against := range r.Rows {
		heads, columns = []string{"Against " + against.Name}, nil
		for _, ratio := range r.Ratios {
			if ratio.Against == against.Name {
				heads, columns = append(heads, ratio.Row), append(columns, ratio.Figures)
			}
		}
		if g := newGrid(heads, columns, "x"); len(g.Lines) > 0 {
			grids = append(grids, g)
		}
	}
	return grids
}

func (r *Report) method() string {
	models := 0
	for _, row := range r.Rows {
		if row.APIServer == ModelServer {
			models++
		}
	}
	server := "a real API server"
	if models == len(r.Rows) {
		server = "a model of the API server"
	} else if models > 0 {
		server += ", and a model of it in the rows named so"
	}
	if runs := len(r.Rows[0].Runs); runs > 1 {
		return fmt.Sprintf("Medians of %d runs (of faults, the worst) on %s, with %s.", runs, r.Machine, server)
	}
	return fmt.Sprintf("One run on %s, with %s.", r.Machine, server)
}

// WriteTable writes the report for a terminal.
func (r *Report) WriteTable(out io.Writer) error {
	var text bytes.Buffer
	fmt.Fprintf(&text, "%s: %s.\n%s\n", r.Scenario, r.Work, r.method())
	for _, g := range r.grids() {
		table := tabwriter.NewWriter(&text, 0, 0, 3, ' ', 0)
		fmt.Fprintf(table, "\n%s\n", strings.Join(g.Heads, "\t"))
		for _, l := range g.Lines {
			fmt.Fprint(table, l.Label)
			for _, c := range l.Cells {
				fmt.Fprint(table, "\t", c.Text)
			}
			fmt.Fprintln(table)
		}
		_ = table.Flush() // A bytes.Buffer takes everything.
	}
	if len(r.Notes) > 0 {
		fmt.Fprintf(&text, "\n%s\n", strings.Join(r.Notes, "\n"))
	}
	_, err := text.WriteTo(out)
	return err
}
