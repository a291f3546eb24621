package findings

import (
	"encoding/json"
	"io"
	"net/url"
	"path"
	"strings"

	"oarlock.dev/oarlock/cmd/internal/view"
	"oarlock.dev/oarlock/controller/manifest"
	"oarlock.dev/oarlock/internal/install"
)

const sarifSchema = "https://docs.oasis-open.org/sarif/sarif/v2.1.0/errata01/os/schemas/sarif-schema-2.1.0.json"

type (
	sarifLog struct {
		Schema  string `json:"$schema"`
		Version string `json:"version"`
		Runs    []run  `json:"runs"`
	}
	run struct {
		Tool       tool     `json:"tool"`
		ColumnKind string   `json:"columnKind"`
		Results    []result `json:"results"`
	}
	tool struct {
		Driver driver `json:"driver"`
	}
	driver struct {
		Name    string `json:"name"`
		Version string `json:"version"`
		Rules   []rule `json:"rules"`
	}
	rule struct {
		ID      string        `json:"id"`
		Short   plainText     `json:"shortDescription"`
		Full    plainText     `json:"fullDescription"`
		Help    plainText     `json:"help"`
		Default configuration `json:"defaultConfiguration"`
	}
	configuration struct {
		Level string `json:"level"`
	}
	plainText struct {
		Text string `json:"text"`
	}
	result struct {
		RuleID    string     `json:"ruleId"`
		Level     string     `json:"level"`
		Message   plainText  `json:"message"`
		Locations []location `json:"locations,omitempty"`
	}
	location struct {
		Physical physicalLocation `json:"physicalLocation"`
	}
	physicalLocation struct {
		Artifact artifactLocation `json:"artifactLocation"`
		Region   region           `json:"region"`
	}
	artifactLocation struct {
		URI string `json:"uri"`
	}
	// A region with no end runs to the end of its line.
	region struct {
		StartLine   int `json:"startLine"`
		StartColumn int `json:"startColumn,omitempty"`
	}
)

// Code scanning knows an alert by its rule's ID, so changing one reopens every alert that was dismissed.
var (
	errorRule = rule{
		ID:      "invalid-workflow",
		Short:   plainText{"Invalid workflow"},
		Full:    plainText{"The file cannot be read, or a workflow in it does not pass validation."},
		Help:    plainText{"Correct the field that the message names. Run oarlock lint on the file to check it again."},
		Default: configuration{"error"},
	}
	warningRule = rule{
		ID:      "likely-mistake",
		Short:   plainText{"Likely mistake in a workflow"},
		Full:    plainText{"The workflow can start, but may not do what was meant, or not what it does under Argo."},
		Help:    plainText{"The message says what will happen. Edit the field if that is not what you want."},
		Default: configuration{"warning"},
	}
)

// In a message, {0} is a placeholder and [text](target) is a link. SARIF has an escape only for the first.
var sarifEscaper = strings.NewReplacer("{", "{{", "}", "}}", "](", "] (")

// WriteSARIF writes the problems as a SARIF 2.1.0 log. GitHub's code scanning takes it only if every problem is in a file.
func (c Checkout) WriteSARIF(out io.Writer, problems manifest.Problems) error {
	// An empty list says that nothing was found, and null that the tool failed.
	results := []result{}
	for _, p := range problems {
		r := result{RuleID: errorRule.ID, Level: level(p), Message: plainText{sarifEscaper.Replace(view.CleanLines(message(p)))}}
		if p.Warning {
			r.RuleID = warningRule.ID
		}
		if inFile(p) {
			r.Locations = []location{{physicalLocation{artifactLocation{uriOf(c.path(p.File))}, region{p.Line, p.Column}}}}
		}
		results = append(results, r)
	}
	encoder := json.NewEncoder(out)
	encoder.SetEscapeHTML(false)
	encoder.SetIndent("", "  ")
	return encoder.Encode(sarifLog{sarifSchema, "2.1.0", []run{{
		Tool: tool{driver{"oarlock", install.Version, []rule{errorRule, warningRule}}}, ColumnKind: "unicodeCodePoints", Results: results,
	}}})
}

func uriOf(file string) string {
	// What stands before a colon would be taken for a scheme.
	escaped := strings.ReplaceAll((&url.URL{Path: file}).EscapedPath(), ":", "%3A")
	if path.IsAbs(file) {
		return "file://" + escaped
	}
	return escaped
}
