package permit

import (
	"path"
	"slices"
	"strings"
	"sync"

	"oarlock.dev/oarlock/controller/api"
)

// Argo names a holder NAMESPACE/WORKFLOW[/NODE-ID]. Before 3.5.11 it wrote only the last of those parts, the bare name.

// holderReader returns a function that turns either form of name into a Permit's holder, and reports whether that is in this workflow.
func holderReader(wf *api.Workflow) func(lock Lock, name string) (holder string, own bool) {
	asked := sync.OnceValue(func() []Written { return asWritten(&readSpec(wf).Synchronization) })
	return func(lock Lock, name string) (string, bool) {
		switch {
		case strings.Contains(name, "/"):
			rest, own := strings.CutPrefix(name+"/", HolderName(wf.Namespace, wf.Name, Workflow)+"/")
			return strings.TrimSuffix(rest, "/"), own
		// The root node's ID is the workflow's name, so only the spec tells the two apart.
		case name == wf.Name && slices.ContainsFunc(asked(), lock.mayBe):
			return Workflow, true
		}
		return name, name != ""
	}
}

// mayBe reports whether a lock as it is written in a spec could mean this one. A name with a tag may stand for any.
func (l Lock) mayBe(written Written) bool {
	_, kind, name := l.Parts()
	return kind == written.Kind && (name == written.Name || strings.Contains(written.Name, "{{"))
}

// WithBareHolders returns a copy of a workflow's status.synchronization, which must be set, with the bare name of each holder.
func WithBareHolders(wf *api.Workflow) *api.SynchronizationStatus {
	status := *wf.Status.Synchronization
	status.Semaphore.Holding, status.Mutex.Holding = slices.Clone(status.Semaphore.Holding), slices.Clone(status.Mutex.Holding)
	for i, entry := range status.Semaphore.Holding {
		bare := make([]string, len(entry.Holders))
		for j, holder := range entry.Holders {
			bare[j] = path.Base(holder)
		}
		status.Semaphore.Holding[i].Holders = bare
	}
	for i, entry := range status.Mutex.Holding {
		status.Mutex.Holding[i].Holder = path.Base(entry.Holder)
	}
	return &status
}
