package manifest

import (
	"fmt"

	"go.yaml.in/yaml/v3"

	"oarlock.dev/oarlock/controller/internal/offline/testspec"
)

// Problem returns an error at a path of the document, such as spec.steps[0].template, or as near to it as the file goes.
func (d Document) Problem(path, cause string) Problem { return d.problem(path, cause) }

// keepTextOfTest quotes those scalars of a test that would not be read as they are written, such as 1.10, 007 and no.
// A test's values are all text, and no kubectl reads it whose rules would have to be followed.
func keepTextOfTest(root *yaml.Node) {
	if root.Kind != yaml.MappingNode {
		return
	}
	// Merge keys are not followed, since nothing has yet shown that they form no cycle.
	for i := 0; i+1 < len(root.Content); i += 2 {
		if root.Content[i].Value == "apiVersion" && dealias(root.Content[i+1]).Value == testspec.APIVersion {
			keepText(root)
		}
	}
}

func keepText(n *yaml.Node) {
	if n.Kind == yaml.ScalarNode && n.Style == 0 && n.Tag != "!!merge" {
		if v, err := plainScalar(n.Value); err != nil || v != nil && fmt.Sprint(v) != n.Value {
			n.Style = yaml.DoubleQuotedStyle
		}
	}
	for _, inner := range n.Content {
		keepText(inner)
	}
}
