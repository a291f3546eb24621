package plan

import (
	"fmt"
	"strings"
)

const (
	// maxWarningMessage bounds the message of a SpecWarning condition, and so how often it can change.
	maxWarningMessage = 2048
	// maxWarningRunes bounds one warning, so that it fits in the message even at four bytes for each rune.
	maxWarningRunes = 500
	moreWarnings    = "; and more"
)

// Warnings returns the text of each tolerated fault.
func (fs Faults) Warnings() (texts []string) {
	for _, f := range fs.tolerated() {
		texts = append(texts, f.String())
	}
	return texts
}

// TakeWarnings returns the tolerated faults that have been found since it was last called: those of a workflow
// that has not started, and those of a shared template that is first used later.
func (p *Plan) TakeWarnings() []string {
	texts := p.warnings.Warnings()
	p.warnings = nil
	return texts
}

// AddWarnings appends to the message of a SpecWarning condition the warnings that it lacks, as far as they fit.
func AddWarnings(message string, warnings []string) string {
	for _, warning := range warnings {
		warning = fmt.Sprintf("%.*s", maxWarningRunes, warning)
		switch {
		case strings.HasSuffix(message, moreWarnings):
			return message
		case strings.Contains(message, warning):
		case message == "":
			message = warning
		case len(message+"; "+warning+moreWarnings) > maxWarningMessage:
			message += moreWarnings
		default:
			message += "; " + warning
		}
	}
	return message
}
