package main

import (
	"bytes"
	"cmp"
	"encoding/json"
	"fmt"
	"io"
	"strings"
	"unicode"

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

// printJSON also escapes the characters that JSON allows in a string, but a terminal acts on.
func printJSON(out io.Writer, value any) error {
	var plain, escaped bytes.Buffer
	encoder := json.NewEncoder(&plain)
	encoder.SetEscapeHTML(false)
	encoder.SetIndent("", "  ")
	if err := encoder.Encode(value); err != nil {
		return err
	}
	for _, r := range plain.String() {
		if r > '~' && unicode.In(r, unicode.Cc, unicode.Bidi_Control) {
			fmt.Fprintf(&escaped, `\u%04x`, r)
		} else {
			escaped.WriteRune(r)
		}
	}
	_, err := escaped.WriteTo(out)
	return err
}

func printParagraphs(out io.Writer, paragraphs []string, ifNone string) error {
	_, err := fmt.Fprintln(out, cmp.Or(strings.Join(paragraphs, "\n\n"), ifNone))
	return err
}
