package controller

import (
	"cmp"
	"encoding/json"
	"maps"
	"slices"
	"time"

	"oarlock.dev/oarlock/controller/api"
	"oarlock.dev/oarlock/controller/internal/engine"
	"oarlock.dev/oarlock/controller/internal/permit"
	"oarlock.dev/oarlock/controller/internal/store"
)

// maxHoldersExplained bounds the holders that each wait repeats.
const maxHoldersExplained = 10

// Lock is a mutex, a semaphore or a limit on parallelism that is in use.
type Lock struct {
	Name string `json:"name"`
	// Kind is mutex, semaphore or parallelism.
	Kind string `json:"kind"`
	// Database says that other installations may hold it and wait for it too. Theirs are not listed.
	Database bool `json:"database,omitempty"`
	// Limit is nil if it could not be read.
	Limit   *int     `json:"limit,omitempty"`
	Holders []Holder `json:"holders"`
	// Queue is in the order in which it is served.
	Queue []Waiter `json:"queue"`

	id permit.Lock
}

// Holder has one of a lock's permits.
type Holder struct {
	Namespace string `json:"namespace"`
	Workflow  string `json:"workflow"`
	// Node is a display name. It and NodeID are empty if the whole workflow holds the permit.
	Node   string `json:"node,omitempty"`
	NodeID string `json:"nodeID,omitempty"`
	// Stopping says that it has ended, and keeps the permit until its containers have exited.
	Stopping bool `json:"stopping,omitempty"`
}

func (h Holder) String() string {
	name := h.Namespace + "/" + h.Workflow
	if node := cmp.Or(h.Node, h.NodeID); node != "" {
		name += " (" + node + ")"
	}
	return name
}

// Waiter is a workflow in a lock's queue.
type Waiter struct {
	// Place counts from 1.
	Place     int       `json:"place"`
	Namespace string    `json:"namespace"`
	Workflow  string    `json:"workflow"`
	Priority  int32     `json:"priority"`
	Created   time.Time `json:"created"`
	// Nodes are the display names of those of its nodes that this lock keeps waiting.
	Nodes []string `json:"nodes,omitempty"`
}

func (w Waiter) rank() permit.Rank {
	return permit.Rank{Priority: w.Priority, Created: w.Created.Unix(), Namespace: w.Namespace, Name: w.Workflow}
}

// Place is where a workflow stands in the queue of one lock.
type Place struct {
	Lock string `json:"lock"`
	// Holders names the first few of those that hold its Held permits.
	Holders []string `json:"holders"`
	Held    int      `json:"held"`
	// Place counts from 1, among the Waiting workflows.
	Place   int `json:"place"`
	Waiting int `json:"waiting"`
	// Partial says that there may be more of both, in namespaces or installations that were not read.
	Partial bool `json:"partial,omitempty"`
}

// A survey puts together what workflows and pods record of their permits.
type survey struct {
	locks map[permit.Lock]*Lock
	held  map[hold]bool
	// waits has, for each workflow, the locks that it waits for and the holders that it was last told of.
	waits   map[[2]string]map[permit.Lock][]string
	partial bool
}

type hold struct {
	workflow store.Key
	permit.Permit
}

func newSurvey() *survey {
	return &survey{locks: map[permit.Lock]*Lock{}, held: map[hold]bool{}, waits: map[[2]string]map[permit.Lock][]string{}}
}

func (s *survey) lock(id permit.Lock) *Lock {
	if s.locks[id] == nil {
		kind := "semaphore"
		if id.IsMutex() {
			kind = "mutex"
		} else if id.IsSlot() {
			kind = "parallelism"
		}
		s.locks[id] = &Lock{id: id, Name: id.Name(), Kind: kind, Database: id.InDatabase(), Holders: []Holder{}, Queue: []Waiter{}}
	}
	return s.locks[id]
}

func (s *survey) addHolder(key store.Key, p permit.Permit, h Holder) {
	if s.held[hold{key, p}] {
		return
	}
	if h.Namespace, h.Workflow = key.Namespace, key.Name; p.Holder != permit.Admission {
		h.NodeID = p.Holder
	}
	l := s.lock(p.Lock)
	s.held[hold{key, p}], l.Holders = true, append(l.Holders, h)
}

func (s *survey) addWorkflow(wf *api.Workflow) {
	record := permit.RecordOf(wf)
	for _, p := range record.Held() {
		var h Holder
		if node := wf.Status.Nodes[p.Holder]; node != nil {
			h.Node = node.DisplayName
		}
		s.addHolder(store.Key{Namespace: wf.Namespace, Name: wf.Name, UID: wf.UID}, p, h)
	}
	if !record.Admitted {
		for _, slot := range record.Slots {
			record.Waiting[slot] = nil
		}
	}
	if len(record.Waiting) == 0 {
		return
	}
	nodes := map[string][]string{}
	for _, node := range wf.Status.Nodes {
		if node.AwaitsLock() {
			nodes[node.Synchronization.Waiting] = append(nodes[node.Synchronization.Waiting], node.DisplayName)
		}
	}
	waiter := Waiter{Namespace: wf.Namespace, Workflow: wf.Name, Priority: priorityOf(wf), Created: wf.CreationTimestamp.UTC()}
	for id := range record.Waiting {
		l := s.lock(id)
		waiter.Nodes = slices.Sorted(slices.Values(nodes[l.Name]))
		l.Queue = append(l.Queue, waiter)
	}
	s.waits[[2]string{wf.Namespace, wf.Name}] = record.Waiting
}

func priorityOf(wf *api.Workflow) int32 {
	var spec struct{ Priority int32 }
	// A workflow whose spec cannot be read has ended, and its own priority wins over its template's.
	_, _ = json.Unmarshal(wf.Status.StoredWorkflowTemplateSpec, &spec), json.Unmarshal(wf.Spec, &spec)
	return spec.Priority
}

// addPod takes the permits of a pod that may be running. Call it once the workflows are in.
func (s *survey) addPod(workflow store.Key, permits []permit.Permit) {
	for _, p := range permits {
		s.addHolder(workflow, p, Holder{Stopping: true})
	}
}

func (s *survey) sort() {
	for _, l := range s.locks {
		slices.SortFunc(l.Holders, func(a, b Holder) int { return cmp.Compare(a.String(), b.String()) })
		slices.SortFunc(l.Queue, func(a, b Waiter) int { return a.rank().Compare(b.rank()) })
		for i := range l.Queue {
			l.Queue[i].Place = i + 1
		}
	}
}

// locksOf returns the locks that lie in a namespace or are used from it, or with no namespace all.
func (s *survey) locksOf(namespace string) []*Lock {
	locks := []*Lock{}
	for _, id := range slices.Sorted(maps.Keys(s.locks)) {
		l := s.locks[id]
		if home, _, _ := id.Parts(); namespace == "" || home == namespace ||
			slices.ContainsFunc(l.Holders, func(h Holder) bool { return h.Namespace == namespace }) ||
			slices.ContainsFunc(l.Queue, func(w Waiter) bool { return w.Namespace == namespace }) {
			locks = append(locks, l)
		}
	}
	return locks
}

func awaitsPermits(wf *api.Workflow) bool {
	record := permit.RecordOf(wf)
	return len(record.Waiting) > 0 || len(record.Slots) > 0 && !record.Admitted
}

// addPlaces fills in the Locks of a workflow's waits.
func (s *survey) addPlaces(wf *api.Workflow, waits []Wait) {
	rank := permit.Rank{Priority: priorityOf(wf), Created: wf.CreationTimestamp.Unix(), Namespace: wf.Namespace, Name: wf.Name}
	for i, w := range waits {
		// Of a workflow whose nodes are in the database, only the record tells.
		if w.Kind != string(engine.WaitLock) && w.Kind != string(engine.WaitOffloaded) {
			continue
		}
		only := ""
		if node := wf.Status.Nodes[w.NodeID]; node != nil {
			only = node.Synchronization.Waiting
		}
		waits[i].Locks = s.places(rank, only)
	}
}

// places returns where a workflow stands in its queues or, if a lock is named, in that one's.
func (s *survey) places(rank permit.Rank, only string) (places []Place) {
	waits := s.waits[[2]string{rank.Namespace, rank.Name}]
	for _, id := range slices.Sorted(maps.Keys(waits)) {
		l := s.locks[id]
		at, found := slices.BinarySearchFunc(l.Queue, rank, func(w Waiter, rank permit.Rank) int { return w.rank().Compare(rank) })
		if !found || only != "" && only != l.Name {
			continue
		}
		p := Place{Lock: l.Name, Holders: []string{}, Held: len(l.Holders), Place: at + 1, Waiting: len(l.Queue), Partial: s.partial || l.Database}
		for _, h := range l.Holders[:min(p.Held, maxHoldersExplained)] {
			p.Holders = append(p.Holders, h.String())
		}
		if p.Held == 0 && p.Partial {
			p.Holders, p.Held = append(p.Holders, waits[id]...), len(waits[id])
		}
		places = append(places, p)
	}
	return places
}
