package report

import (
	_ "embed"
	"encoding/base64"
	"fmt"
	"html/template"
	"io"
)

//go:embed page.html
var pageText string

// WriteHTML writes the report as one page, which loads nothing and runs no script.
func (r *Report) WriteHTML(out io.Writer) error {
	charts, err := r.charts()
	if err != nil {
		return fmt.Errorf("draw a plot: %w", err)
	}
	colors := r.colors()
	page, err := template.New("").Funcs(template.FuncMap{
		"image": func(svg []byte) template.URL {
			return template.URL("data:image/svg+xml;base64," + base64.StdEncoding.EncodeToString(svg))
		},
		"color": func(row int) string { return fmt.Sprintf("#%02x%02x%02x", colors[row].R, colors[row].G, colors[row].B) },
		"last":  func(runs []Run) Run { return runs[len(runs)-1] },
		"kib":   func(bytes int64) int64 { return (bytes + 1<<9) >> 10 },
	}).Parse(pageText)
	if err != nil {
		return err
	}
	return page.Execute(out, struct {
		*Report
		Method string
		Grids  []grid
		Charts []chart
	}{r, r.method(), r.grids(), charts})
}
