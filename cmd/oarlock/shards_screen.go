package main

import (
	"bytes"
	"encoding/json"
	"fmt"
	"io"
	"os"
	"strconv"
	"time"

	"github.com/charmbracelet/x/ansi"
	"golang.org/x/term"

	"oarlock.dev/oarlock/cmd/internal/view"
)

// shardScreen redraws a terminal. Anywhere else it writes only what has changed.
type shardScreen struct {
	out           io.Writer
	json, redraws bool
	last          string
}

func (s *shardScreen) show(loads []shardLoad, err error, now time.Time) {
	encoded, _ := json.Marshal(loads) // Nothing in it can fail.
	state := string(encoded)
	if err != nil {
		state = "Cannot read the shards; trying again: " + view.Clean(err.Error())
	}
	if state == s.last && !s.redraws {
		return
	}
	s.last = state
	var frame bytes.Buffer
	if s.redraws {
		frame.WriteString(ansi.CursorHomePosition + ansi.EraseEntireScreen)
	}
	switch {
	case err != nil && !s.redraws:
		fmt.Fprintln(os.Stderr, state)
	case err != nil || s.json:
		fmt.Fprintln(&frame, state)
	default:
		fmt.Fprintln(&frame, now.Format(time.TimeOnly))
		shown := s.fit(loads)
		printLoads(&frame, shown, now)
		if hidden := len(loads) - len(shown); hidden > 0 {
			fmt.Fprintf(&frame, "... and %d more, for which the window has no room\n", hidden)
		}
	}
	_, _ = s.out.Write(frame.Bytes()) // A failure stops the command.
}

// fit keeps a short terminal from scrolling the heading away.
func (s *shardScreen) fit(loads []shardLoad) []shardLoad {
	const spare = 3 // The time, the heading and the cursor.
	if _, height, err := term.GetSize(int(os.Stdout.Fd())); s.redraws && err == nil && height > spare && len(loads) > height-spare {
		return loads[:height-spare-1]
	}
	return loads
}

func printLoads(out *bytes.Buffer, loads []shardLoad, now time.Time) {
	cell := func(count *int) string {
		if count == nil {
			return "-"
		}
		return strconv.Itoa(*count)
	}
	table := newShardTable(out)
	fmt.Fprintln(table, ownerHeader+"\tWORKFLOWS\tPODS")
	for _, load := range loads {
		fmt.Fprintf(table, "%s\t%s\t%s\n", ownerCells(load.Owner, now), cell(load.Workflows), cell(load.Pods))
	}
	_ = table.Flush() // A buffer takes everything.
}
