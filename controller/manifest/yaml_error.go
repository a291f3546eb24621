package manifest

import (
	"bytes"
	"regexp"
	"strconv"
	"strings"
	"unicode"

	yamlv2 "go.yaml.in/yaml/v2"

	"oarlock.dev/oarlock/controller/internal/language/expr"
)

var (
	lineInError   = regexp.MustCompile(`^yaml: line (\d+): `)
	anchorInError = regexp.MustCompile(`unknown anchor '(.*)' referenced`)
	// grammarError matches the parser's own errors, as against its scanner's.
	grammarError = regexp.MustCompile(`did not find expected (key|node content|'-'|','|<document)`)

	tabIndent   = regexp.MustCompile(`^ *\t`)
	unquotedTag = regexp.MustCompile(`[:-] +\{\{`)
)

// locateYAMLError finds a place for the YAML library's errors, which give a line at best.
func locateYAMLError(text []byte, message string) *syntaxError {
	offset := 0
	if m := anchorInError.FindStringSubmatch(message); m != nil {
		offset = bytes.Index(text, []byte("*"+m[1]))
	} else if strings.Contains(message, "control characters") {
		offset = bytes.IndexFunc(text, func(r rune) bool { return unicode.IsControl(r) && !strings.ContainsRune("\t\n\r\u0085", r) })
	}
	at := (&cursor{text: text}).at(offset)
	at.Line = max(at.Line, lineOf(message))
	if grammarError.MatchString(message) {
		at.Line = lineAtFault(text) + 1 // The parser counts from 0, and its scanner from 1.
	} else if strings.Contains(message, "found a tab character") {
		at.Line = max(at.Line, lineAtFault(text))
	}

	cause := "not valid YAML: " + expr.Excerpt(strings.TrimPrefix(lineInError.ReplaceAllString(message, ""), "yaml: "))
	switch line := nthLine(text, at.Line); {
	case tabIndent.Match(line):
		cause += "; indent with spaces, not tabs"
	case unquotedTag.Match(line):
		cause += "; put a value that starts with {{ in quotes"
	}
	return &syntaxError{at, cause}
}

func lineOf(message string) (line int) {
	if m := lineInError.FindStringSubmatch(message); m != nil {
		line, _ = strconv.Atoi(m[1])
	}
	return line
}

// lineAtFault asks version 2 of the library. Version 3 names the start of
// the enclosing block or value, which may be pages away.
func lineAtFault(text []byte) int {
	dec := yamlv2.NewDecoder(bytes.NewReader(text))
	for {
		if err := dec.Decode(new(discarded)); err != nil {
			return lineOf(err.Error())
		}
	}
}

// discarded is a document that is parsed and not decoded, so its aliases stay unexpanded.
type discarded struct{}

func (*discarded) UnmarshalYAML(func(any) error) error { return nil }

func nthLine(text []byte, n int) []byte {
	for line := range bytes.Lines(text) {
		n--
		if n == 0 {
			return line
		}
	}
	return nil
}
