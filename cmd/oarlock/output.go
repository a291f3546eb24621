package main

import (
	"cmp"
	"encoding/json"
	"fmt"
	"io"
	"strings"

	"oarlock.dev/oarlock/controller/manifest"
)

func countOf(n int, noun string) string {
	if n != 1 {
		noun += "s"
	}
	return fmt.Sprintf("%d %s", n, noun)
}

// checkProblems prints the problems, and returns an error if any is worse than a warning.
func checkProblems(out io.Writer, problems manifest.Problems) error {
	for _, problem := range problems {
		fmt.Fprintln(out, problem)
	}
	if problems.Failed() {
		return badInput(nil)
	}
	return nil
}

func printJSON(out io.Writer, value any) error {
	encoder := json.NewEncoder(out)
	encoder.SetEscapeHTML(false)
	encoder.SetIndent("", "  ")
	return encoder.Encode(value)
}

func printParagraphs(out io.Writer, paragraphs []string, ifNone string) error {
	_, err := fmt.Fprintln(out, cmp.Or(strings.Join(paragraphs, "\n\n"), ifNone))
	return err
}
