package manifest

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"slices"

	"go.yaml.in/yaml/v3"

	"oarlock.dev/oarlock/controller/internal/language/expr"
)

var (
	errComplexKey = errors.New("a key must be plain text; if this is a {{tag}}, put the whole value in quotes")
	errNullKey    = errors.New("a key must not be empty or null")
	errBadMerge   = errors.New("<< takes a mapping, or a list of mappings")
)

// converter writes the YAML nodes of one file as JSON. It bounds the size that aliases expand to.
type converter struct {
	file     string
	lenient  bool
	problems Problems
	// values and size are what is spent of maxValues and maxExpandedSize.
	values, size int
	overLimit    bool

	// out is the document being written, and broken is set if it has lost a value.
	out     bytes.Buffer
	encoder *json.Encoder
	broken  bool
}

func (c *converter) convert(root *yaml.Node) (data json.RawMessage, ok bool) {
	c.out, c.broken = bytes.Buffer{}, false
	c.encoder = json.NewEncoder(&c.out)
	c.encoder.SetEscapeHTML(false)
	c.write(root, 0)
	return c.out.Bytes(), !c.broken && !c.overLimit
}

// report adds a problem once, though aliases may lead to it many times.
func (c *converter) report(p Problem) {
	// Warnings leave room, so that they never crowd out an error.
	room := maxProblems
	if p.Warning {
		room /= 2
	}
	if len(c.problems) < room && !slices.Contains(c.problems, p) {
		c.problems = append(c.problems, p)
	}
}

func (c *converter) fail(n *yaml.Node, err error) {
	c.broken = true
	if len(c.problems) < maxProblems {
		c.report(problemAt(c.file, n, err.Error()))
	}
}

// spend pays for a node, and reports whether the work may go on.
func (c *converter) spend(n *yaml.Node, depth int) bool {
	c.values++
	c.size += len(dealias(n).Value)
	switch {
	case c.overLimit:
	case depth > maxDepth:
		c.overLimit = true
		c.fail(n, errTooDeep)
	case c.values > maxValues || c.size > maxExpandedSize:
		c.overLimit = true
		c.fail(n, errTooLarge)
	}
	return !c.overLimit
}

func (c *converter) write(n *yaml.Node, depth int) {
	if !c.spend(n, depth) {
		return
	}
	n = dealias(n)
	switch n.Kind {
	case yaml.MappingNode:
		c.out.WriteByte('{')
		for i, e := range c.entries(n, depth) {
			c.separate(i)
			c.writeScalar(e.name)
			c.out.WriteByte(':')
			c.write(e.value, depth+1)
		}
		c.out.WriteByte('}')
	case yaml.SequenceNode:
		c.out.WriteByte('[')
		for i, item := range n.Content {
			c.separate(i)
			c.write(item, depth+1)
		}
		c.out.WriteByte(']')
	default:
		v, err := scalar(n)
		if err != nil {
			c.fail(n, err)
		}
		c.writeScalar(v)
	}
}

func (c *converter) separate(i int) {
	if i > 0 {
		c.out.WriteByte(',')
	}
}

func (c *converter) writeScalar(v any) {
	if c.encoder.Encode(v) == nil {
		c.out.Truncate(c.out.Len() - len("\n"))
	}
}

// entry is one member of a mapping.
type entry struct {
	name       string
	key, value *yaml.Node
	merged     bool
}

// entries returns a mapping's members, with those that its merge keys bring. As for
// kubectl, and against the YAML standard, a merge key overrides what stands above it.
func (c *converter) entries(mapping *yaml.Node, depth int) []entry {
	var list []entry
	index := map[string]int{}
	put := func(e entry) {
		i, taken := index[e.name]
		if !taken {
			index[e.name] = len(list)
			list = append(list, e)
			return
		}
		if old := list[i]; !old.merged {
			c.reportRepeat(old, e)
		}
		list[i] = e
	}
	for i := 0; i+1 < len(mapping.Content) && c.spend(mapping.Content[i], depth); i += 2 {
		key, value := mapping.Content[i], mapping.Content[i+1]
		if key.Tag == "!!merge" {
			for _, e := range c.mergedEntries(value, depth+1) {
				put(e)
			}
		} else if name, err := keyText(key); err != nil {
			c.fail(key, err)
		} else {
			put(entry{name: name, key: key, value: value})
		}
	}
	return list
}

// mergedEntries returns the members that a merge key brings. Of two with one name, the later one wins.
func (c *converter) mergedEntries(value *yaml.Node, depth int) (list []entry) {
	for _, source := range slices.Backward(mergeSources(value)) {
		if !c.spend(source, depth) {
			break
		}
		if dealias(source).Kind != yaml.MappingNode {
			c.fail(source, errBadMerge)
			continue
		}
		for _, e := range c.entries(dealias(source), depth) {
			c.values++ // A chain of merges hands each entry on many times.
			e.merged = true
			list = append(list, e)
		}
	}
	return list
}

func (c *converter) reportRepeat(old, repeat entry) {
	if len(c.problems) >= maxProblems {
		return
	}
	name := expr.Excerpt(old.name)
	if !repeat.merged {
		p := problemAt(c.file, repeat.key, fmt.Sprintf("duplicate key %q, first given on line %d", name, old.key.Line))
		if c.lenient {
			p.Warning, p.Cause = true, p.Cause+"; the last one counts"
		}
		c.report(p)
		return
	}
	cause := fmt.Sprintf("the << below replaces %q, as it does for kubectl; put the << first to keep this value", name)
	c.report(problemAt(c.file, old.key, cause).asWarning())
}

// mergeSources returns the mappings that the value of a merge key names: one, or a list of them.
func mergeSources(value *yaml.Node) []*yaml.Node {
	if value.Kind == yaml.SequenceNode {
		return value.Content
	}
	return []*yaml.Node{value}
}

func dealias(n *yaml.Node) *yaml.Node {
	if n.Kind == yaml.AliasNode {
		return n.Alias
	}
	return n
}
