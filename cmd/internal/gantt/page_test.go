package gantt

import (
	"regexp"
	"strings"
	"testing"
	"unicode"
	"unicode/utf8"

	"oarlock.dev/oarlock/cmd/internal/breakdown"
	"oarlock.dev/oarlock/cmd/internal/runtest"
)

func pageOf(t *testing.T, run *breakdown.Run, rows []breakdown.Row) string {
	t.Helper()
	var page strings.Builder
	if err := Write(&page, run, rows); err != nil {
		t.Fatal(err)
	}
	return page.String()
}

var (
	folded = regexp.MustCompile(`(?s)</summary>.*?</details>`)
	tag    = regexp.MustCompile(`<[^>]*>`)
)

func TestALargePageShowsWhatMattersWithoutHovering(t *testing.T) {
	run := runtest.FanOut(10000).Run()
	run.Failures()[0].LastLines = []string{"no such table"}
	page := pageOf(t, run, run.Rows(Rows))
	open := folded.ReplaceAllString(page, "")
	if all, shown := strings.Count(page, `"row node`), strings.Count(open, `"row node`); all != len(run.Bars) || shown > Rows {
		t.Errorf("the page has %d of %d nodes, and shows %d", all, len(run.Bars), shown)
	}
	_, rows, _ := strings.Cut(open, "<main>")
	text := tag.ReplaceAllString(rows, "")
	for _, want := range []string{"work(7)", "Failed: main: Error (exit code 3)", "no such table", "pulling 20s: the registry is slow", "work(170)"} {
		if !strings.Contains(text, want) {
			t.Errorf("no %q in:\n%s", want, text)
		}
	}
}

func TestEveryTextStaysText(t *testing.T) {
	run := runtest.HostileRun()
	for _, rows := range [][]breakdown.Row{run.AllRows(), run.Rows(0)} {
		page := pageOf(t, run, rows)
		acts := func(r rune) bool {
			return r != '\n' && unicode.In(r, unicode.Cc, unicode.Bidi_Control, unicode.Zl, unicode.Zp)
		}
		if strings.ContainsFunc(page, acts) || !utf8.ValidString(page) || strings.Count(page, "<pre>") != strings.Count(page, "</pre>") {
			t.Errorf("%q", page)
		}
		for _, active := range []string{"<script", "<img", `"'`, "\nforged", "href=", "url(", "ZgotmplZ"} {
			if strings.Contains(page, active) {
				t.Errorf("%q is in:\n%s", active, page)
			}
		}
		if !strings.Contains(page, `&lt;img src=x&gt;\x1b[2J`) {
			t.Error(page)
		}
	}
}
