package permit

import (
	"encoding/json"
	"maps"
	"slices"
	"strings"

	"oarlock.dev/oarlock/controller/api"
	"oarlock.dev/oarlock/controller/internal/language/spec"
)

// The holders of a permit that stands for more than one. Only [Possible] returns them.
const (
	// AnyNode stands for all of a lock's permits.
	AnyNode = "/any"
	// AnyName stands for all permits of every lock whose name starts with the given one.
	AnyName = "/any-name"
)

// lockSpec is the parts of a workflow's spec that can name locks.
type lockSpec struct {
	Synchronization  spec.Synchronization `json:"synchronization"`
	Templates        json.RawMessage      `json:"templates"`
	TemplateDefaults json.RawMessage      `json:"templateDefaults"`
}

// readSpec reads the spec that a workflow runs by, which is the stored one if it refers to a template.
func readSpec(wf *api.Workflow) *lockSpec {
	text := wf.Status.StoredWorkflowTemplateSpec
	if len(text) == 0 {
		text = wf.Spec
	}
	written := &lockSpec{}
	_ = json.Unmarshal(text, written) // A spec that cannot be read fails its workflow, and is granted nothing.
	return written
}

// Possible returns, sorted, the permits that a workflow could be granted next, going by its text alone.
//
// A name with a tag, such as gpu-{{item}}, stands for every lock whose name starts with gpu-. That holds only in the
// workflow's own namespace, since a workflow could otherwise hold up all the locks of another. Elsewhere such a lock
// counts only if the workflow's status says that it waits for it.
func Possible(wf *api.Workflow) []Permit {
	record := RecordOf(wf)
	possible := Request{Holder: Admission, Locks: record.Parallelism}.Permits()
	written := readSpec(wf)
	waiter := AnyNode
	if written.Synchronization.AsLists().Asks() && record.Holding[Workflow] == nil {
		waiter = Workflow // No node begins before the workflow has its own locks.
		possible = append(possible, namedIn(&written.Synchronization, Workflow, wf.Namespace)...)
	}
	for lock := range record.Waiting {
		if lock.nameable() {
			possible = append(possible, Permit{waiter, lock})
		}
	}
	for _, templates := range append(slices.Collect(maps.Values(wf.Status.StoredTemplates)), written.Templates, written.TemplateDefaults) {
		for _, s := range synchronizationsIn(templates) {
			possible = append(possible, namedIn(s, AnyNode, wf.Namespace)...)
		}
	}
	slices.SortFunc(possible, Compare)
	return slices.Compact(possible)
}

// namedIn returns a holder's permits of a synchronization whose tags are not expanded.
func namedIn(s *spec.Synchronization, holder, ownNamespace string) (permits []Permit) {
	for _, written := range asWritten(s) {
		namespace, kind, name := written.Namespace, written.Kind, written.Name
		if namespace == "" || strings.Contains(namespace, "{{") {
			namespace = ownNamespace
		}
		switch start, _, hasTag := strings.Cut(name, "{{"); {
		case !hasTag:
			permits = append(permits, Permit{holder, NewLock(namespace, kind, name)})
		case namespace == ownNamespace:
			permits = append(permits, Permit{AnyName, NewLock(namespace, kind, start)})
		}
	}
	return slices.DeleteFunc(permits, func(p Permit) bool { return p.Holder != AnyName && !p.Lock.nameable() })
}
