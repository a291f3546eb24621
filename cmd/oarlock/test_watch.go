package main

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"oarlock.dev/oarlock/cmd/internal/view"
	"oarlock.dev/oarlock/internal/sleep"
)

// watchInterval is how often files are looked at. Polling also sees an editor that saves by renaming, and a network drive.
const watchInterval = 300 * time.Millisecond

// watchFiles calls run again whenever a file changes under one of the paths that it last gave to note, until it is interrupted.
// run must note a path before it reads it.
func watchFiles(command *cobra.Command, run func(note func(paths ...string)) error) error {
	for {
		seen := map[string]string{}
		err := run(func(paths ...string) {
			for _, path := range paths {
				// The folder shows a file that a test names and that does not exist yet.
				if info, err := os.Stat(path); err != nil || !info.IsDir() {
					path = filepath.Dir(path)
				}
				if _, noted := seen[path]; !noted {
					seen[path] = stateOf(path)
				}
			}
		})
		if exit, ok := errors.AsType[*exitError](err); err != nil && (!ok || exit.cause != nil) {
			fmt.Fprintln(command.ErrOrStderr(), "oarlock:", view.CleanLines(err.Error()))
		}
		fmt.Fprint(command.OutOrStdout(), "Watching for changes. Ctrl-C ends it.\n\n")
		for !anyChanged(seen) {
			if !sleep.For(command.Context(), watchInterval) {
				return nil
			}
		}
	}
}

func anyChanged(seen map[string]string) bool {
	for folder, state := range seen {
		if stateOf(folder) != state {
			return true
		}
	}
	return false
}

// stateOf returns a text that changes when any YAML or JSON file below a folder does.
func stateOf(folder string) string {
	var state strings.Builder
	walkManifests(folder, func(path string, _ error) {
		if info, err := os.Stat(path); err == nil {
			fmt.Fprintln(&state, path, info.Size(), info.ModTime().UnixNano())
		}
	})
	return state.String()
}
