package console

import (
	"bufio"
	"bytes"
	"fmt"
	"os"
	"slices"
	"strings"
	"sync"
	"time"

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
	fmt.Fprint(&out, ansi.EraseScreenBelow, strings.ReplaceAll(string(lines), "\n", "\r\n"), strings.Join(frame, "\r\n"), ansi.ResetSynchronizedOutputMode)
	s.frame = frame
	return out.Bytes()
}

// settleTime lets what was typed before a question drain away, so that a stray Enter approves nothing.
const settleTime = 150 * time.Millisecond

// keyboard reads single keys while a question is open.
type keyboard struct {
	in      *os.File
	keys    chan rune
	reading sync.Once
	// saved is the terminal's own mode while it is raw.
	saved *term.State
	taken time.Time
}

// keyboardOf returns nil unless the file is a terminal.
func keyboardOf(in *os.File) *keyboard {
	if !term.IsTerminal(int(in.Fd())) {
		return nil
	}
	return &keyboard{in: in, keys: make(chan rune)}
}

func (k *keyboard) take() (err error) {
	if k.saved, err = term.MakeRaw(int(k.in.Fd())); err != nil {
		return err
	}
	k.taken = time.Now()
	// A read cannot be cancelled, so this goroutine lasts until the program ends.
	k.reading.Do(func() {
		go func() {
			for reader := bufio.NewReader(k.in); ; {
				key, _, err := reader.ReadRune()
				if err != nil {
					return
				}
				k.keys <- key
			}
		}()
	})
	return nil
}

func (k *keyboard) ready() bool { return time.Since(k.taken) > settleTime }

func (k *keyboard) release() {
	if k.saved != nil {
		_ = term.Restore(int(k.in.Fd()), k.saved) // It fails only if the terminal is gone.
		k.saved = nil
	}
}
