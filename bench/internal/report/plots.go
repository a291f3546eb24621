package report

import (
	"bytes"
	"image/color"
	"math"
	"slices"

	"gonum.org/v1/plot"
	"gonum.org/v1/plot/font"
	"gonum.org/v1/plot/plotter"
	"gonum.org/v1/plot/text"
	"gonum.org/v1/plot/vg"
	"gonum.org/v1/plot/vg/draw"
	"gonum.org/v1/plot/vg/vgsvg"
)

const (
	plotWidth, plotHeight = 400, 230
	// maxPoints bounds a line, and so the page, however long a run was.
	maxPoints = 400
)

// palette is Okabe and Ito's, which the colour-blind can tell apart.
var palette = []color.RGBA{
	{0x00, 0x72, 0xb2, 0xff}, {0xd5, 0x5e, 0x00, 0xff}, {0x00, 0x9e, 0x73, 0xff}, {0xe6, 0x9f, 0x00, 0xff},
	{0xcc, 0x79, 0xa7, 0xff}, {0x56, 0xb4, 0xe9, 0xff}, {0x33, 0x33, 0x33, 0xff},
}

var (
	floorColor = color.RGBA{0x99, 0x99, 0x99, 0xff}
	gridColor  = color.Gray{Y: 0xe4}
)

// colors returns one for each row.
func (r *Report) colors() (colors []color.RGBA) {
	next := 0
	for _, row := range r.Rows {
		if row.Replicas == 0 || row.Engine == "floor" {
			colors = append(colors, floorColor)
			continue
		}
		colors, next = append(colors, palette[next%len(palette)]), next+1
	}
	return colors
}

// barFigures get a chart each, if they were measured.
var barFigures = []Figure{StepsPerSecond, SecondsPerStep, AllStarted, IdleCPU, Takeover, ControllerCPU, APIServerCPU, PeakMemory, Writes}

// A chart is a titled SVG image.
type chart struct {
	Title string
	SVG   []byte
}

func (r *Report) charts() (charts []chart, err error) {
	add := func(title string, p *plot.Plot, height vg.Length) {
		if p == nil || err != nil {
			return
		}
		canvas := vgsvg.New(plotWidth, height)
		// The margin keeps the last tick's label whole.
		p.Draw(draw.Crop(draw.New(canvas), 4, -12, 4, -6))
		var image bytes.Buffer
		_, err = canvas.WriteTo(&image)
		charts = append(charts, chart{title, image.Bytes()})
	}
	add("capacity, from the busiest replica's CPU", r.capacityPlot(), plotHeight)
	add("steps finished", r.timePlot("steps", func(s Sample) float64 { return s.Steps }), plotHeight)
	add("controllers' memory", r.timePlot("MiB", func(s Sample) float64 { return s.MemoryMiB }), plotHeight)
	add("waits", r.waitPlot(), plotHeight)
	for _, e := range catalog {
		if slices.Contains(barFigures, e.figure) {
			add(e.label, r.barPlot(e.figure), vg.Length(40+26*len(r.Rows)))
		}
	}
	return charts, err
}

func sans() font.Font { return font.Font{Typeface: "Liberation", Variant: "Sans", Size: 10} }

func newPlot(x, y string) *plot.Plot {
	p := plot.New()
	p.X.Label.Text, p.Y.Label.Text = x, y
	for _, axis := range []*plot.Axis{&p.X, &p.Y} {
		axis.Label.TextStyle.Font, axis.Tick.Label.Font = sans(), sans()
	}
	return p
}

func newGridPlot(x, y string) *plot.Plot {
	p, grid := newPlot(x, y), plotter.NewGrid()
	grid.Vertical.Color, grid.Horizontal.Color = gridColor, gridColor
	p.Add(grid)
	return p
}

// linePlot draws each row's line, from its last run. It is nil if no row has one.
func (r *Report) linePlot(x, y string, points func(Run) plotter.XYs) *plot.Plot {
	p, drawn := newGridPlot(x, y), false
	for i, c := range r.colors() {
		runs := r.Rows[i].Runs
		if xys := thin(points(runs[len(runs)-1])); slices.ContainsFunc(xys, func(xy plotter.XY) bool { return xy.Y > 0 }) {
			p.Add(&plotter.Line{XYs: xys, LineStyle: draw.LineStyle{Color: c, Width: 1.5}})
			drawn = true
		}
	}
	if !drawn {
		return nil
	}
	p.Y.Min = 0
	return p
}

// thin keeps the first and last points, and evenly spaced ones between.
func thin(points plotter.XYs) plotter.XYs {
	if len(points) <= maxPoints {
		return points
	}
	kept := make(plotter.XYs, maxPoints)
	for i := range kept {
		kept[i] = points[i*(len(points)-1)/(maxPoints-1)]
	}
	return kept
}

func (r *Report) timePlot(unit string, value func(Sample) float64) *plot.Plot {
	p := r.linePlot("seconds", unit, func(run Run) (points plotter.XYs) {
		for _, s := range run.Timeline {
			points = append(points, plotter.XY{X: s.Seconds, Y: value(s)})
		}
		return points
	})
	if p != nil {
		p.X.Min = 0
	}
	return p
}

func (r *Report) waitPlot() *plot.Plot {
	const shortest = 0.1 // ms; a logarithmic axis has no zero
	p := r.linePlot("ms", "% of waits that were no longer", func(run Run) (points plotter.XYs) {
		for i, wait := range run.Waits {
			points = append(points, plotter.XY{X: max(wait, shortest), Y: 100 * float64(i+1) / float64(len(run.Waits))})
		}
		return points
	})
	if p != nil {
		p.X.Scale, p.X.Tick.Marker = plot.LogScale{}, plot.TickerFunc(logTicks)
		p.X.Min, p.X.Max = math.Pow(10, math.Floor(math.Log10(p.X.Min))), math.Pow(10, math.Floor(math.Log10(p.X.Max))+1)
	}
	return p
}

// logTicks labels the powers of ten without exponents.
func logTicks(low, high float64) []plot.Tick {
	ticks := plot.LogTicks{}.Ticks(low, high)
	for i, tick := range ticks {
		if !tick.IsMinor() {
			ticks[i].Label = number(tick.Value)
		}
	}
	return ticks
}

// barPlot is nil if no row has the figure.
func (r *Report) barPlot(figure Figure) *plot.Plot {
	p, colors := newPlot("", ""), r.colors()
	var names []string
	for i, row := range slices.Backward(r.Rows) {
		value, ok := row.Figures[figure]
		if !ok {
			continue
		}
		place := float64(len(names))
		names = append(names, row.Name)
		p.Add(&plotter.BarChart{Values: plotter.Values{value}, XMin: place, Horizontal: true, Width: 16, Color: colors[i]})
		p.Add(&plotter.Labels{
			XYs: plotter.XYs{{X: value, Y: place}}, Labels: []string{number(value)}, Offset: vg.Point{X: 4},
			TextStyle: []text.Style{{Font: sans(), Color: color.Black, YAlign: text.YCenter, Handler: plot.DefaultTextHandler}},
		})
	}
	if names == nil {
		return nil
	}
	p.NominalY(names...)
	p.X.Min, p.Y.Min, p.Y.Max = 0, -0.5, float64(len(names))-0.5
	return p
}
