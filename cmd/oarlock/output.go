package main

import (
	"cmp"
	"encoding/json"
	"fmt"
	"io"
	"strings"

	"oarlock.dev/oarlock/controller/manifest"
)

// printProblems prints the problems, and returns an error if any is worse than a warning. checked says what was checked.
func printProblems(out io.Writer, problems manifest.Problems, checked string, asJSON bool) (err error) {
	if asJSON {
		err = printJSON(out, problems)
	} else {
		var text strings.Builder
		warnings := 0
		for _, p := range problems {
			fmt.Fprintln(&text, p)
			if p.Warning {
				warnings++
			}
		}
		_, err = fmt.Fprintf(out, "%s%s, %s, %s\n", &text, checked, countOf(len(problems)-warnings, "error"), countOf(warnings, "warning"))
	}
	if err == nil && problems.Failed() {
		return badInput(nil)
	}
	return err
}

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
