package console

import (
	"bytes"
	"fmt"
	"os"
	"slices"
	"strings"

	"github.com/charmbracelet/lipgloss"
	"github.com/charmbracelet/x/ansi"
	"golang.org/x/term"

	"oarlock.dev/oarlock/cmd/internal/view"
)

// screen keeps a frame below the text that scrolls.
type screen struct {
	size func() view.Size
	// frame is what is shown. The cursor is at the end of its last line.
	frame []string
}

// screenOf returns nil unless the file is a terminal whose cursor can move.
func screenOf(out *os.File) *screen {
	if !term.IsTerminal(int(out.Fd())) || os.Getenv("TERM") == "dumb" {
		return nil
	}
	return &screen{size: func() view.Size {
		width, height, err := term.GetSize(int(out.Fd()))
		if err != nil || width < 2 || height < 1 {
			width, height = 80, 24
		}
		// Terminals disagree on where the cursor is after the last column.
		return view.Size{Width: width - 1, Height: height}
	}}
}

// redraw returns what replaces the old frame with some lines that stay, and a new frame.
func (s *screen) redraw(lines []byte, frame []string) []byte {
	if len(lines) == 0 && slices.Equal(frame, s.frame) {
		return nil
	}
	var out bytes.Buffer
	out.WriteString(ansi.SetSynchronizedOutputMode + "\r")
	// A window that has become narrower has wrapped the old frame.
	columns, rows := s.size().Width+1, 0
	for _, line := range s.frame {
		rows += max((lipgloss.Width(line)+columns-1)/columns, 1)
	}
	if rows > 1 {
		out.WriteString(ansi.CursorUp(rows - 1))
	}
	// While a question is asked the terminal is raw, and adds no carriage returns.
	fmt.Fprint(&out, ansi.EraseScreenBelow, strings.ReplaceAll(string(lines), "\n", "\r\n"),
		strings.Join(frame, "\r\n"), ansi.ResetSynchronizedOutputMode)
	s.frame = frame
	return out.Bytes()
}
