package manifest

import (
	"encoding/json"
	"fmt"
	"io"
	"strings"

	"go.yaml.in/yaml/v3"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
	kjson "sigs.k8s.io/json"
)

// Document is one object of a file. Kind is empty if it is no Kubernetes object.
type Document struct {
	File                              string
	APIVersion, Kind, Name, Namespace string
	JSON                              json.RawMessage

	root *yaml.Node
}

// Read returns the objects in a YAML or JSON file, with the items of a List in its place.
// name is used in Problems only. If any of those is more than a warning, documents may be missing.
func Read(name string, r io.Reader) ([]Document, Problems) {
	return readFile(r, converter{file: name})
}

// ReadLeniently is Read, except that a duplicate key is only a warning. The last one counts, as it does for kubectl.
func ReadLeniently(name string, r io.Reader) ([]Document, Problems) {
	return readFile(r, converter{file: name, lenient: true})
}

func readFile(r io.Reader, c converter) ([]Document, Problems) {
	refuse := func(format string, args ...any) ([]Document, Problems) {
		return nil, Problems{problemAt(c.file, &yaml.Node{Line: 1, Column: 1}, fmt.Sprintf(format, args...))}
	}
	text, err := io.ReadAll(io.LimitReader(transform.NewReader(r, unicode.BOMOverride(transform.Nop)), maxFileSize+1))
	switch {
	case err != nil:
		return refuse("%v", err)
	case len(text) > maxFileSize:
		return refuse("the file is larger than the limit of %d MiB", maxFileSize>>20)
	case countMarks(text) > maxMarks:
		return refuse("the file has too many values: the limit is %d of the marks , : [ { ? and -", maxMarks)
	}

	roots, syntax := parse(text)
	var docs []Document
	for _, root := range roots {
		if root.ShortTag() != "!!null" {
			docs = c.appendDocuments(docs, root)
		}
	}
	if syntax != nil {
		c.problems = append(c.problems, problemAt(c.file, syntax.at, syntax.cause))
	}
	return docs, c.problems
}

func (c *converter) appendDocuments(docs []Document, root *yaml.Node) []Document {
	keepTextOfTest(root)
	data, ok := c.convert(root)
	if !ok {
		return docs
	}
	var head struct {
		APIVersion string `json:"apiVersion"`
		Kind       string `json:"kind"`
		Metadata   struct {
			Name      string `json:"name"`
			Namespace string `json:"namespace"`
		} `json:"metadata"`
	}
	// A field of the wrong type stays empty here, and Lint reports it.
	_ = kjson.UnmarshalCaseSensitivePreserveInts(data, &head)

	if strings.HasSuffix(head.Kind, "List") {
		if _, items := child(root, "items"); items != nil && items.Kind == yaml.SequenceNode {
			if len(docs)+len(items.Content) > maxDocuments {
				c.fail(items, errTooManyDocuments)
				return docs
			}
			for _, item := range items.Content {
				docs = c.appendDocuments(docs, item)
			}
			return docs
		}
	}
	return append(docs, Document{
		File: c.file, APIVersion: head.APIVersion, Kind: head.Kind, Name: head.Metadata.Name, Namespace: head.Metadata.Namespace,
		JSON: data, root: root,
	})
}
