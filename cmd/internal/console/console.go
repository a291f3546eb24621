package console

import (
	"bytes"
	"context"
	"io"
	"os"
	"slices"
	"sync"
	"time"

	"github.com/charmbracelet/lipgloss"

	"oarlock.dev/oarlock/cmd/internal/follow"
	"oarlock.dev/oarlock/cmd/internal/view"
	"oarlock.dev/oarlock/controller/api"
)

const (
	// maxPending is how much output is buffered between frames. Beyond that, a log has to wait.
	maxPending = 256 << 10
	// maxFinalRows keeps a huge tree from pushing the logs out of a terminal's history.
	maxFinalRows = 200
)

// Options connect a console to its surroundings.
type Options struct {
	// Out is used only to find out whether the output is a terminal, and its size. Writes go to Writer.
	Out    *os.File
	Writer io.Writer
	// In is read only if it and Out are terminals, and only once a step waits for a person.
	In *os.File
	// Kubeconfig is named in the hints on how to resume.
	Kubeconfig string
	// Answer passes on what the person says.
	Answer func(context.Context, follow.Answer) error
	// Interrupt is called for a Ctrl-C that is typed at a question, where it raises no signal.
	Interrupt func()
}

// Console is a follow.Display. Its methods may be called concurrently.
type Console struct {
	options Options
	theme   view.Theme
	// screen is nil unless the output is a terminal, and keyboard unless the input is too.
	screen   *screen
	keyboard *keyboard
	stop     context.CancelFunc
	workers  sync.WaitGroup

	mu       sync.Mutex
	pending  bytes.Buffer
	workflow *api.Workflow
	// outline is nil until it is needed.
	outline *view.Outline
	// pauses holds the suspended steps that have had a hint or an answer.
	pauses map[string]bool
	form   *form
}

// Open starts a console, which must be closed.
func Open(options Options) *Console {
	c := &Console{
		options: options, theme: view.NewTheme(lipgloss.NewRenderer(options.Out)),
		screen: screenOf(options.Out), workflow: new(api.Workflow), pauses: map[string]bool{},
	}
	var keys <-chan rune
	if c.screen != nil {
		if c.keyboard = keyboardOf(options.In); c.keyboard != nil {
			keys = c.keyboard.keys
		}
	}
	ctx, stop := context.WithCancel(context.Background())
	c.stop = stop
	c.workers.Go(func() {
		frames := time.NewTicker(view.FrameInterval)
		defer frames.Stop()
		for {
			select {
			case <-ctx.Done():
				return
			case key := <-keys:
				c.press(ctx, key)
			case <-frames.C:
				c.mu.Lock()
				c.flush()
				c.mu.Unlock()
			}
		}
	})
	return c
}

// Update implements follow.Display.
func (c *Console) Update(wf *api.Workflow) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.screen == nil {
		c.add(view.Events(c.workflow.Status.Nodes, wf)...)
	}
	c.workflow, c.outline = wf, nil
	c.attend()
}

// Log implements follow.Display.
func (c *Console) Log(nodeName, container string) func(string) {
	prefix := sync.OnceValue(func() string { return c.theme.LogPrefix(c.workflow.Name, nodeName, container) })
	return func(line string) {
		line = view.Clean(line)
		c.mu.Lock()
		defer c.mu.Unlock()
		c.add(prefix() + line)
	}
}

// Warn implements follow.Display.
func (c *Console) Warn(nodeName, text string) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.add(view.Label(c.workflow.Name, nodeName) + ": " + view.Clean(text))
}

// Note implements follow.Display.
func (c *Console) Note(text string) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.add(c.theme.Note(text))
}

// Close gives the terminal back, and ends with the workflow's last state.
func (c *Console) Close() {
	c.stop()
	c.workers.Wait()
	c.mu.Lock()
	defer c.mu.Unlock()
	c.ask(nil)
	room := view.Unlimited
	if c.screen != nil {
		room = view.Size{Width: c.screen.size().Width, Height: maxFinalRows}
	}
	c.add("")
	c.add(c.theme.Final(view.NewOutline(c.workflow), room, time.Now())...)
	c.write(nil)
}

func (c *Console) add(lines ...string) {
	for _, line := range lines {
		c.pending.WriteString(line)
		c.pending.WriteByte('\n')
	}
	if c.pending.Len() > maxPending {
		c.write(nil)
	}
}

func (c *Console) flush() {
	if c.screen == nil {
		c.write(nil)
		return
	}
	if c.outline == nil {
		c.outline = view.NewOutline(c.workflow)
	}
	room := c.screen.size()
	var question []string
	if c.form != nil && c.keyboard.ready() {
		question = c.theme.Question(c.form.question(), room.Width)
	}
	// A third of the window is left to the logs.
	tree := c.theme.Live(c.outline, view.Size{Width: room.Width, Height: room.Height*2/3 - len(question)}, time.Now())
	frame := slices.Concat([]string{""}, tree, question)
	c.write(frame[max(len(frame)-room.Height, 0):])
}

// write sends out what is pending and, on a terminal, a frame below it.
func (c *Console) write(frame []string) {
	text := c.pending.Bytes()
	if c.screen != nil {
		text = c.screen.redraw(text, frame)
	}
	if len(text) > 0 {
		_, _ = c.options.Writer.Write(text) // The Writer's owner ends the run if it fails.
	}
	c.pending.Reset()
}
