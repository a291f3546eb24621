package report

import (
	"encoding/base64"
	"encoding/xml"
	"html"
	"regexp"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"gonum.org/v1/plot/plotter"
)

func rowOf(name string, runs ...Figures) *Row {
	row := &Row{Name: name, Replicas: 1}
	for _, figures := range runs {
		row.Add(Run{Figures: figures})
	}
	return row
}

func TestQuantile(t *testing.T) {
	var hundred []float64
	for i := range 100 {
		hundred = append(hundred, float64(i+1))
	}
	got := []float64{Quantile(hundred, 0.07), Quantile(hundred, 0.5), Quantile(hundred, 0.99), Quantile(hundred[:10], 0.99), Quantile(hundred[:1], 0.5)}
	if diff := cmp.Diff([]float64{7, 50, 99, 10, 1}, got); diff != "" {
		t.Error(diff)
	}
}

func TestARowHasMediansButHidesNoFault(t *testing.T) {
	row := rowOf("a", Figures{Seconds: 9, Takeover: 1, RunTwice: 0}, Figures{Seconds: 1, RunTwice: 3}, Figures{Seconds: 2, Takeover: 2, RunTwice: 0})
	if diff := cmp.Diff(Figures{Seconds: 2, Takeover: 1.5, RunTwice: 3}, row.Figures); diff != "" {
		t.Error(diff)
	}
	if diff := cmp.Diff([]string{"steps run twice: 3"}, row.Faults()); diff != "" {
		t.Error(diff)
	}
}

func TestARatioIsTheMedianOfItsRuns(t *testing.T) {
	ours := rowOf("a", Figures{Seconds: 1, Writes: 4, Steps: 5}, Figures{Seconds: 6}, Figures{Seconds: 3}, Figures{Seconds: 100})
	theirs := rowOf("b", Figures{Seconds: 2, Writes: 0, Steps: 5}, Figures{Seconds: 3}, Figures{Seconds: 30}, Figures{Seconds: 1, Stuck: 1})
	if diff := cmp.Diff(Ratio{"a", "b", Figures{Seconds: 0.5}}, Compare(ours, theirs)); diff != "" {
		t.Error(diff)
	}
}

func example() *Report {
	r := &Report{Scenario: "burst", Work: "some <b>work</b>", Machine: "2 cores", Notes: []string{"A note."}, Rows: []*Row{
		rowOf("floor", Figures{StepsPerSecond: 1234.56, Stuck: 0}),
		rowOf("ours", Figures{StepsPerSecond: 90.04, ControllerCPU: 0.01234, BusiestCPU: 0.01234, Stuck: 0}),
		rowOf("theirs", Figures{StepsPerSecond: 45, Stuck: 0}),
	}}
	r.Ratios = []Ratio{Compare(r.Rows[1], r.Rows[2])}
	return r
}

func TestTable(t *testing.T) {
	const want = `burst: some <b>work</b>.
One run on 2 cores, with a real API server.

                            floor   ours     theirs
steps a second              1235    90.0     45
controller CPU, ms a step   -       0.0123   -
workflows stuck             0       0        0

Against theirs   ours
steps a second   2.00x

A note.
`
	var text strings.Builder
	if err := example().WriteTable(&text); err != nil {
		t.Fatal(err)
	}
	if diff := cmp.Diff(want, text.String()); diff != "" {
		t.Error(diff)
	}
}

func TestRowsThatDifferInReplicasMakeACurve(t *testing.T) {
	r := &Report{Machine: "2 cores"}
	for _, row := range []Row{
		{Name: "ours replicas=16", Replicas: 16}, {Name: "ours replicas=1", Replicas: 1}, {Name: "theirs", Replicas: 1},
		{Name: "ours model replicas=1", Replicas: 1, APIServer: ModelServer}, {Name: "ours model replicas=4", Replicas: 4, APIServer: ModelServer},
	} {
		row.Add(Run{Figures: Figures{Capacity: float64(100 + row.Replicas)}})
		r.Rows = append(r.Rows, &row)
	}
	want := []curve{{"ours", plotter.XYs{{X: 1, Y: 101}, {X: 16, Y: 116}}}, {"ours model", plotter.XYs{{X: 1, Y: 101}, {X: 4, Y: 104}}}}
	if diff := cmp.Diff(want, r.curves(), cmp.AllowUnexported(curve{})); diff != "" {
		t.Error(diff)
	}
	charts, err := r.charts()
	if err != nil || len(charts) != 1 || !strings.Contains(string(charts[0].SVG), "ours model") || !strings.Contains(r.method(), "model") {
		t.Errorf("%d plots and %v, by this method: %s", len(charts), err, r.method())
	}
}

func TestThePageStandsAloneAndStaysSmall(t *testing.T) {
	r := example()
	long := &r.Rows[1].Runs[0]
	for i := range 100_000 {
		long.Timeline, long.Waits = append(long.Timeline, Sample{float64(i), float64(i), 50}), append(long.Waits, float64(i))
	}
	r.Rows[2].Runs[0].Timeline, r.Rows[2].Runs[0].Waits = []Sample{{1, 1, 1}}, []float64{0}
	var text strings.Builder
	if err := r.WriteHTML(&text); err != nil {
		t.Fatal(err)
	}
	page := text.String()
	if stray := regexp.MustCompile(`https?:|<script|<link|<b>|ZgotmplZ`).FindString(page); stray != "" || len(page) > 300<<10 {
		t.Errorf("the page has %d bytes, and holds %q", len(page), stray)
	}
	images := regexp.MustCompile(`;base64,([^"]+)"`).FindAllStringSubmatch(page, -1)
	if len(images) != 5 {
		t.Errorf("%d plots, not three of lines and two of bars", len(images))
	}
	for _, image := range images {
		svg, err := base64.StdEncoding.DecodeString(html.UnescapeString(image[1]))
		if err != nil || xml.Unmarshal(svg, new(struct{})) != nil || strings.Contains(string(svg), "NaN") {
			t.Errorf("a plot is damaged: %v\n%.300s", err, svg)
		}
	}
}
