package spec

import "oarlock.dev/oarlock/controller/api"

// TemplateTypes names the fields of which a template sets exactly one, in the order in which messages list them.
//
// To add a type, give Template its field and add the field's JSON name here. Tests then fail in the switches that must
// handle every type. docs/design/contributing.md lists those, and the other places to look at.
var TemplateTypes = []string{"container", "containerSet", "steps", "script", "dag", "suspend", "resource", "data", "http", "plugin"}

// CountTypes returns how many of the fields in TemplateTypes are set. A valid template has one.
func (t *Template) CountTypes() (n int) {
	for _, isSet := range []bool{
		t.Container != nil, t.ContainerSet != nil, t.Steps != nil, t.Script != nil, t.DAG != nil,
		t.Suspend != nil, t.Resource != nil, t.Data != nil, t.HTTP != nil, t.Plugin != nil,
	} {
		if isSet {
			n++
		}
	}
	return n
}

// NodeType returns the type of the node that runs the template, or "" if the template has no type.
func (t *Template) NodeType() api.NodeType {
	switch {
	case t.Container != nil, t.Script != nil, t.ContainerSet != nil, t.Resource != nil, t.Data != nil:
		return api.TypePod
	case t.HTTP != nil:
		return api.TypeHTTP
	case t.Plugin != nil:
		return api.TypePlugin
	case t.Steps != nil:
		return api.TypeSteps
	case t.DAG != nil:
		return api.TypeDAG
	case t.Suspend != nil:
		return api.TypeSuspend
	}
	return ""
}

// CallsOut reports whether this is a resource, data, HTTP or plugin template. The pod of such a template runs
// oarlock-io as its main container, and not an image that the author chose.
func (t *Template) CallsOut() bool {
	return t.Resource != nil || t.Data != nil || t.HTTP != nil || t.Plugin != nil
}
