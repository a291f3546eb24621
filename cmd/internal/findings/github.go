package findings

import (
	"fmt"
	"io"
	"regexp"
	"strings"

	"oarlock.dev/oarlock/cmd/internal/view"
	"oarlock.dev/oarlock/controller/manifest"
)

var (
	messageEscaper  = strings.NewReplacer("%", "%25", "\n", "%0A")
	propertyEscaper = strings.NewReplacer("%", "%25", "\n", "%0A", ":", "%3A", ",", "%2C")
	// GitHub's runner obeys a line that starts with :: after any spaces, and the older ##[ anywhere in a line.
	commandStart = regexp.MustCompile(`(?m)^([\s\pZ]*:)(:)|(##)(\[)`)
)

// WriteGitHub writes one line for each problem, which GitHub Actions shows as an annotation. A cause may have several lines.
func (c Checkout) WriteGitHub(out io.Writer, problems manifest.Problems) error {
	var text strings.Builder
	for _, p := range problems {
		properties, says := "", message(p)
		if inFile(p) {
			file := c.path(p.File)
			properties = fmt.Sprintf(" file=%s,line=%d", propertyEscaper.Replace(Inert(file)), p.Line)
			if p.Column > 0 {
				properties += fmt.Sprintf(",col=%d", p.Column)
			}
			// The job's log shows only the message, and it alone has the problems beyond the first ten.
			says = fmt.Sprintf("%s:%d: %s", file, p.Line, says)
		}
		fmt.Fprintf(&text, "::%s%s::%s\n", level(p), properties, messageEscaper.Replace(Inert(says)))
	}
	_, err := io.WriteString(out, text.String())
	return err
}

// Inert makes whole lines of text safe to print among annotations. It spells out control characters, and puts a backslash
// into whatever would start a command.
func Inert(text string) string {
	return commandStart.ReplaceAllString(view.CleanLines(text), `$1$3\$2$4`)
}
