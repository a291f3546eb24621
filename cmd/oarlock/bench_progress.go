package main

import (
	"fmt"
	"io"
	"os"
	"strings"
	"time"

	"github.com/charmbracelet/x/ansi"
	"golang.org/x/term"
)

// logEvery is how often one stage's progress is printed when the output is not a terminal.
const logEvery = 10 * time.Second

// benchProgress keeps one line up to date on a terminal, and elsewhere adds lines sparingly.
type benchProgress struct {
	out io.Writer
	// width is 0 unless out is a terminal.
	width int
	stage string
	shown time.Time
}

func newBenchProgress(out io.Writer) *benchProgress {
	p := &benchProgress{out: out}
	if file, ok := out.(*os.File); ok && os.Getenv("TERM") != "dumb" {
		p.width, _, _ = term.GetSize(int(file.Fd())) // Only a terminal has one.
	}
	return p
}

func (p *benchProgress) show(stage, detail string) {
	line := strings.TrimSuffix(stage+", "+detail, ", ")
	switch {
	case p.width > 0:
		fmt.Fprint(p.out, "\r", ansi.EraseEntireLine, ansi.Truncate(line, p.width-1, ""))
	case stage != p.stage || time.Since(p.shown) >= logEvery:
		p.stage, p.shown = stage, time.Now()
		fmt.Fprintln(p.out, line)
	}
}

func (p *benchProgress) clear() {
	if p.width > 0 {
		fmt.Fprint(p.out, "\r", ansi.EraseEntireLine)
	}
}
