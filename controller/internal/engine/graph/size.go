package graph

import (
	"reflect"

	"oarlock.dev/oarlock/controller/api"
)

// What the parts of a node count for besides their text, so that many empty ones add up too.
const (
	itemSize = 64
	edgeSize = 16
)

// growth returns by how much a node's size has changed. old is nil for a new node.
func growth(old, n *api.Node) int {
	if old == nil {
		old = &api.Node{}
	}
	total := ownSize(n) - ownSize(old)
	// Most changes leave these alone, and they take the longest to measure.
	if n.Inputs != old.Inputs {
		total += sizeOf(reflect.ValueOf(n.Inputs)) - sizeOf(reflect.ValueOf(old.Inputs))
	}
	if n.Outputs != old.Outputs {
		total += sizeOf(reflect.ValueOf(n.Outputs)) - sizeOf(reflect.ValueOf(old.Outputs))
	}
	return total
}

func ownSize(n *api.Node) int {
	total := len(n.Name) + len(n.Message) + len(n.TemplateName) + edgeSize*(len(n.Children)+len(n.OutboundNodes))
	if ref := n.TemplateRef; ref != nil {
		total += len(ref.Name) + len(ref.Template)
	}
	return total
}

// sizeOf counts every string in a value. Nodes may share one in memory, but each has its own copy once it is stored.
func sizeOf(v reflect.Value) (total int) {
	switch v.Kind() {
	case reflect.String:
		return v.Len()
	case reflect.Pointer:
		return sizeOf(v.Elem())
	case reflect.Struct:
		for i := range v.NumField() {
			total += sizeOf(v.Field(i))
		}
	case reflect.Slice:
		if v.Type().Elem().Kind() == reflect.Uint8 {
			return v.Len()
		}
		for i := range v.Len() {
			total += itemSize + sizeOf(v.Index(i))
		}
	case reflect.Map:
		for key, value := range v.Seq2() {
			total += itemSize + sizeOf(key) + sizeOf(value)
		}
	}
	return total
}
