package main

import (
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"

	"oarlock.dev/oarlock/cmd/internal/findings"
	"oarlock.dev/oarlock/controller/manifest"
)

// lintFormat is lint's -o.
type lintFormat string

const (
	lintText   lintFormat = "text"
	lintJSON   lintFormat = "json"
	lintSARIF  lintFormat = "sarif"
	lintGitHub lintFormat = "github"
)

func (f *lintFormat) Set(format string) error {
	if !slices.Contains([]lintFormat{lintText, lintJSON, lintSARIF, lintGitHub}, lintFormat(format)) {
		return errors.New("the formats are text, json, sarif and github")
	}
	*f = lintFormat(format)
	return nil
}

func (f *lintFormat) String() string { return string(*f) }

func (f *lintFormat) Type() string { return "format" }

// print prints the problems, and returns an error if any is worse than a warning. checked says what was checked.
func (f *lintFormat) print(out io.Writer, problems manifest.Problems, checked string) (err error) {
	switch *f {
	case lintJSON:
		err = printJSON(out, problems)
	case lintSARIF:
		err = findings.Here().WriteSARIF(out, problems)
	case lintGitHub:
		if err = findings.Here().WriteGitHub(out, problems); err == nil {
			_, err = fmt.Fprintln(out, lintSummary(problems, checked))
		}
	case lintText:
		var text strings.Builder
		for _, p := range problems {
			fmt.Fprintln(&text, p)
		}
		_, err = fmt.Fprintln(out, text.String()+lintSummary(problems, checked))
	}
	if err == nil && problems.Failed() {
		return badInput(nil)
	}
	return err
}

func lintSummary(problems manifest.Problems, checked string) string {
	warnings := 0
	for _, p := range problems {
		if p.Warning {
			warnings++
		}
	}
	return fmt.Sprintf("%s, %s, %s", checked, countOf(len(problems)-warnings, "error"), countOf(warnings, "warning"))
}

// logChange prints a change that --fix has made. Only the text format has room for it in out.
func (f *lintFormat) logChange(out, stderr io.Writer, change string) {
	switch *f {
	case lintText:
		fmt.Fprintln(out, change)
	case lintGitHub:
		fmt.Fprintln(stderr, findings.Inert(change))
	case lintJSON, lintSARIF:
		fmt.Fprintln(stderr, change)
	}
}
