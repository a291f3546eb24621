package testspec

import (
	"bytes"
	"encoding/json"
	"strings"

	"go.yaml.in/yaml/v3"
)

// ToYAML writes objects, such as tests, as the documents of one file. Fields keep the order that they have as JSON.
func ToYAML[T any](objects []T) ([]byte, error) {
	var out bytes.Buffer
	encoder := yaml.NewEncoder(&out)
	encoder.SetIndent(2)
	for _, object := range objects {
		data, err := json.Marshal(object)
		if err != nil {
			return nil, err
		}
		tokens := json.NewDecoder(bytes.NewReader(data))
		tokens.UseNumber()
		if err := encoder.Encode(nodeOf(tokens)); err != nil {
			return nil, err
		}
	}
	err := encoder.Close()
	return out.Bytes(), err
}

// nodeOf reads the next value of valid JSON. A YAML parser would not do, since it refuses some characters that JSON allows.
func nodeOf(tokens *json.Decoder) *yaml.Node {
	token, _ := tokens.Token()
	n := &yaml.Node{}
	switch token := token.(type) {
	case json.Delim:
		if n.Kind = yaml.SequenceNode; token == '{' {
			n.Kind = yaml.MappingNode
		}
		for tokens.More() {
			n.Content = append(n.Content, nodeOf(tokens))
		}
		_, _ = tokens.Token()
	case json.Number:
		n.Kind, n.Value = yaml.ScalarNode, string(token)
	case string:
		// The encoder spoils some texts of several lines, and takes << for a merge key.
		if strings.ContainsAny(token, "\n\r\u0085\u2028\u2029") || token == "<<" {
			return &yaml.Node{Kind: yaml.ScalarNode, Style: yaml.DoubleQuotedStyle, Value: token}
		}
		_ = n.Encode(token)
	default:
		_ = n.Encode(token)
	}
	return n
}
