package manifest

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"regexp"
	"strconv"
	"strings"
	"unicode"
	"unicode/utf8"

	yamlv2 "go.yaml.in/yaml/v2"
	"go.yaml.in/yaml/v3"

	"oarlock.dev/oarlock/controller/internal/language/expr"
)

// syntaxError is where a file stops being YAML or JSON.
type syntaxError struct {
	at    *yaml.Node
	cause string
}

// parse returns the file's documents, as far as it can read them.
func parse(text []byte) ([]*yaml.Node, *syntaxError) {
	if !utf8.Valid(text) {
		return nil, &syntaxError{(&cursor{text: text}).at(firstInvalidByte(text)), "the file is not UTF-8 text"}
	}
	if !bytes.HasPrefix(bytes.TrimSpace(text), []byte("{")) {
		return parseYAML(text)
	}
	// As for kubectl, a brace starts JSON, or failing that YAML. The YAML parser
	// cannot do both, as it refuses some of JSON's escapes and tabs.
	roots, notJSON := parseJSON(text)
	if notJSON == nil {
		return roots, nil
	}
	if roots, notYAML := parseYAML(text); notYAML == nil {
		return roots, nil
	}
	if bytes.HasPrefix(bytes.TrimSpace(text), []byte("{{")) {
		notJSON.cause = "not valid YAML or JSON: it starts with {{, so if it is a template of Helm's, lint what `helm template` prints"
	}
	return nil, notJSON
}

func firstInvalidByte(text []byte) (offset int) {
	for {
		r, size := utf8.DecodeRune(text[offset:])
		if r == utf8.RuneError && size < 2 {
			return offset
		}
		offset += size
	}
}

func parseYAML(text []byte) (roots []*yaml.Node, _ *syntaxError) {
	dec := yaml.NewDecoder(bytes.NewReader(text))
	for {
		var doc yaml.Node
		if err := dec.Decode(&doc); errors.Is(err, io.EOF) {
			return roots, nil
		} else if err != nil {
			return roots, locateYAMLError(text, err.Error())
		}
		if len(roots) == maxDocuments {
			return nil, &syntaxError{&doc, errTooManyDocuments.Error()}
		}
		roots = append(roots, doc.Content...)
	}
}

// jsonParser builds the tree that the YAML parser would.
type jsonParser struct {
	*json.Decoder
	cursor
}

// parseJSON reads one object, or several in a row.
func parseJSON(text []byte) (roots []*yaml.Node, _ *syntaxError) {
	p := jsonParser{json.NewDecoder(bytes.NewReader(text)), cursor{text: text}}
	p.UseNumber()
	for len(bytes.TrimLeft(text[p.InputOffset():], " \t\r\n")) > 0 {
		if len(roots) == maxDocuments {
			return nil, &syntaxError{p.next(), errTooManyDocuments.Error()}
		}
		root, err := p.value(0)
		if errors.Is(err, io.EOF) {
			err = io.ErrUnexpectedEOF
		}
		if err != nil {
			return nil, &syntaxError{p.next(), "not valid JSON: " + err.Error()}
		}
		roots = append(roots, root)
	}
	return roots, nil
}

// next returns an empty node where the next token starts.
func (p *jsonParser) next() *yaml.Node {
	return p.at(len(p.text) - len(bytes.TrimLeft(p.text[p.InputOffset():], " \t\r\n,:")))
}

func (p *jsonParser) value(depth int) (*yaml.Node, error) {
	if depth > maxDepth {
		return nil, errTooDeep
	}
	n := p.next()
	token, err := p.Token()
	if err != nil {
		return nil, err
	}
	n.Kind = yaml.ScalarNode
	switch token := token.(type) {
	case string:
		n.Value, n.Style = token, yaml.DoubleQuotedStyle
	case nil:
		n.Value = "null"
	case json.Delim:
		n.Kind, n.Style = yaml.SequenceNode, yaml.FlowStyle
		if token == '{' {
			n.Kind = yaml.MappingNode
		}
		for p.More() {
			member, err := p.value(depth + 1)
			if err != nil {
				return nil, err
			}
			n.Content = append(n.Content, member)
		}
		_, err = p.Token()
	default:
		n.Value = fmt.Sprint(token)
	}
	return n, err
}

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
