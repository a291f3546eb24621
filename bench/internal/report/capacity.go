package report

import (
	"cmp"
	"maps"
	"slices"
	"strconv"
	"strings"

	"gonum.org/v1/plot"
	"gonum.org/v1/plot/plotter"
	"gonum.org/v1/plot/vg"
	"gonum.org/v1/plot/vg/draw"
)

// A curve is the capacity of rows that differ only in their replicas, in the order of those.
type curve struct {
	name   string
	points plotter.XYs
}

func (r *Report) curves() (curves []curve) {
	for _, row := range r.Rows {
		capacity, ok := row.Figures[Capacity]
		if !ok || !strings.Contains(row.Name, ReplicasTag) {
			continue
		}
		name := strings.Replace(row.Name, ReplicasTag+strconv.Itoa(row.Replicas), "", 1)
		i := slices.IndexFunc(curves, func(c curve) bool { return c.name == name })
		if i < 0 {
			i, curves = len(curves), append(curves, curve{name: name})
		}
		curves[i].points = append(curves[i].points, plotter.XY{X: float64(row.Replicas), Y: capacity})
		slices.SortFunc(curves[i].points, func(a, b plotter.XY) int { return cmp.Compare(a.X, b.X) })
	}
	return slices.DeleteFunc(curves, func(c curve) bool { return len(c.points) < 2 })
}

// capacityPlot draws each curve, and dashed beside it the line on which each replica adds as much as the first. It has a legend,
// to be of use outside the page. It is nil if there is no curve.
func (r *Report) capacityPlot() *plot.Plot {
	curves := r.curves()
	if len(curves) == 0 {
		return nil
	}
	p, ticks := newGridPlot("replicas, with a core each", "steps a second"), map[float64]plot.Tick{}
	p.Legend.Top, p.Legend.Left, p.Legend.XOffs, p.Legend.TextStyle.Font = true, true, 6, sans()
	for i, c := range curves {
		first, last, color := c.points[0], c.points[len(c.points)-1], palette[i%len(palette)]
		ideal := &plotter.Line{XYs: plotter.XYs{first, {X: last.X, Y: first.Y * last.X / first.X}},
			LineStyle: draw.LineStyle{Color: color, Width: 0.75, Dashes: []vg.Length{4, 3}}}
		measured := &plotter.Line{XYs: c.points, LineStyle: draw.LineStyle{Color: color, Width: 1.5}}
		marks := &plotter.Scatter{XYs: c.points, GlyphStyle: draw.GlyphStyle{Color: color, Radius: 2.5, Shape: draw.CircleGlyph{}}}
		p.Add(ideal, measured, marks)
		p.Legend.Add(c.name, measured, marks)
		p.Legend.Add("its ideal", ideal)
		for _, point := range c.points {
			ticks[point.X] = plot.Tick{Value: point.X, Label: number(point.X)}
		}
	}
	p.X.Tick.Marker = plot.ConstantTicks(slices.SortedFunc(maps.Values(ticks), func(a, b plot.Tick) int { return cmp.Compare(a.Value, b.Value) }))
	p.X.Min, p.Y.Min = 0, 0
	return p
}
