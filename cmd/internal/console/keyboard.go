package console

import (
	"bufio"
	"os"
	"sync"
	"time"

	"golang.org/x/term"
)

// discardTime is how long keys are discarded after a question appears, so that an Enter typed earlier approves nothing.
const discardTime = 150 * time.Millisecond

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

func (k *keyboard) ready() bool { return time.Since(k.taken) > discardTime }

func (k *keyboard) release() {
	if k.saved != nil {
		_ = term.Restore(int(k.in.Fd()), k.saved) // It fails only if the terminal is gone.
		k.saved = nil
	}
}
