package manifest

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"unicode/utf8"

	"go.yaml.in/yaml/v3"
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
