package plan

import "encoding/json"

// restoreParameters mends the stored spec after `argo retry -p`. That replaces the stored parameters with the workflow's own,
// and so drops those that came from the shared template or from workflowDefaults. They are taken from there again.
// It returns the shared template if lib has yet to fetch it. If that is gone, the run goes on as far as it can without.
func (l *layers) restoreParameters(lib Library, unsaved *changes) (missing []Ref) {
	if !l.reopened || len(l.own.Arguments.Parameters) == 0 {
		return nil
	}
	if stored := l.decode(l.stored, place{}, new(report)); l.damaged || len(stored.Arguments.Parameters) != len(l.own.Arguments.Parameters) {
		return nil
	}
	shared, known := lib(l.ref())
	if !known {
		return []Ref{l.ref()}
	}
	restored := parseObject(l.stored)
	if shared != nil && !hasTooManyValues(shared.Spec) {
		restored = merge(restored, onlyParameters(shared.Spec), specType)
	}
	_, defaults := l.defaults()
	l.stored = encode(merge(restored, onlyParameters(defaults), specType))
	unsaved.storedSpec = l.stored
	return nil
}

// onlyParameters returns a spec without anything but arguments.parameters.
func onlyParameters(spec json.RawMessage) object {
	return object{"arguments": object{"parameters": childOf(parseObject(spec)["arguments"], "parameters")}}
}
