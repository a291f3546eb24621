package testreport

import (
	"encoding/xml"
	"fmt"
	"io"
	"slices"
	"strings"

	"github.com/charmbracelet/lipgloss"

	"oarlock.dev/oarlock/cmd/internal/view"
)

type junitCounts struct {
	Tests    int    `xml:"tests,attr"`
	Failures int    `xml:"failures,attr"`
	Errors   int    `xml:"errors,attr"`
	Time     string `xml:"time,attr"`
}

type junitSuite struct {
	Name string `xml:"name,attr"`
	junitCounts
	Cases []junitCase `xml:"testcase"`
}

type junitCase struct {
	Name    string        `xml:"name,attr"`
	Class   string        `xml:"classname,attr"`
	File    string        `xml:"file,attr"`
	Time    string        `xml:"time,attr"`
	Failure *junitProblem `xml:"failure"`
	Error   *junitProblem `xml:"error"`
}

type junitProblem struct {
	Message string `xml:"message,attr"`
	Details string `xml:",chardata"`
}

func countsOf(cases []Case) junitCounts {
	t := Sum(cases)
	return junitCounts{len(cases), t.Failed, t.Bad, fmt.Sprintf("%.3f", t.Took.Seconds())}
}

// WriteJUnit writes a suite for each file. The cases of a file must be together.
func WriteJUnit(out io.Writer, cases []Case) error {
	report := struct {
		XMLName xml.Name `xml:"testsuites"`
		junitCounts
		Suites []junitSuite `xml:"testsuite"`
	}{junitCounts: countsOf(cases)}
	plain := view.NewTheme(lipgloss.NewRenderer(io.Discard))
	for len(cases) > 0 {
		end := slices.IndexFunc(cases, func(c Case) bool { return c.File != cases[0].File })
		if end < 0 {
			end = len(cases)
		}
		suite := junitSuite{Name: cases[0].File, junitCounts: countsOf(cases[:end])}
		for i, c := range cases[:end] {
			entry := junitCase{Name: c.Name, Class: c.File, File: c.File, Time: countsOf(cases[i : i+1]).Time}
			if !c.Passed() {
				entry.Failure = &junitProblem{c.Problems[0].String(), strings.Join(c.details(plain), "\n")}
			}
			if c.BadInput {
				entry.Error, entry.Failure = entry.Failure, nil
			}
			suite.Cases = append(suite.Cases, entry)
		}
		report.Suites, cases = append(report.Suites, suite), cases[end:]
	}
	text, err := xml.MarshalIndent(report, "", "  ")
	if err == nil {
		_, err = fmt.Fprintf(out, "%s%s\n", xml.Header, text)
	}
	return err
}
