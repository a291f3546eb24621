package controller

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"maps"
	"slices"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"oarlock.dev/oarlock/controller/api"
	"oarlock.dev/oarlock/controller/internal/engine"
	"oarlock.dev/oarlock/controller/internal/locks/permit"
	"oarlock.dev/oarlock/controller/internal/pod"
	"oarlock.dev/oarlock/controller/internal/store"
)

// maxHoldersExplained bounds the holders that each wait repeats.
const maxHoldersExplained = 10

// A survey puts together what workflows and pods record of their permits.
type survey struct {
	locks map[permit.Lock]*Lock
	held  map[hold]bool
	// reserved has a workflow for which a permit of the lock is reserved.
	reserved map[permit.Lock]Holder
	// waits has, for each workflow, the locks that it waits for and the holders that it was last told of.
	waits   map[[2]string]map[permit.Lock][]string
	partial bool
}

type hold struct {
	workflow store.Key
	permit.Permit
}

func newSurvey() *survey {
	return &survey{locks: map[permit.Lock]*Lock{}, held: map[hold]bool{}, reserved: map[permit.Lock]Holder{}, waits: map[[2]string]map[permit.Lock][]string{}}
}

// surveyLocks reads all namespaces, since locks span them, or else the one that is given.
func surveyLocks(ctx context.Context, kube *store.Kube, fallback string) (*survey, error) {
	s := newSurvey()
	err := s.read(ctx, kube, "")
	if apierrors.IsForbidden(err) && fallback != "" {
		s = newSurvey()
		s.partial, err = true, s.read(ctx, kube, fallback)
	}
	s.addReservations()
	s.sort()
	return s, err
}

func (s *survey) read(ctx context.Context, kube *store.Kube, namespace string) error {
	_, err := kube.EachWorkflow(ctx, namespace, api.LabelCompleted+"!=true", true, func(o *store.Object) {
		if o.Annotations[api.AnnotationPermits] != "" {
			s.addWorkflow(store.Decode(o).Workflow)
		}
	})
	if err != nil {
		return fmt.Errorf("listing workflows: %w", err)
	}
	pods, err := podsToExplain(ctx, kube, namespace, "")
	// They add only the holders that are on their way out.
	if err != nil && !apierrors.IsForbidden(err) {
		return fmt.Errorf("listing pods: %w", err)
	}
	for key, own := range pods {
		for _, p := range own {
			if pod.StepLive(p) && len(p.Spec.SchedulingGates) == 0 {
				s.addPod(key, permit.OnPod(&p.ObjectMeta))
			}
		}
	}
	return nil
}

func (s *survey) lock(id permit.Lock) *Lock {
	if s.locks[id] == nil {
		kind := "semaphore"
		if id.IsMutex() {
			kind = "mutex"
		} else if id.IsParallelism() {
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
		for _, slot := range record.Parallelism {
			record.Waiting[slot] = nil
		}
	}
	if len(record.Waiting) == 0 {
		return
	}
	nodes, messages := map[string][]string{}, map[string]string{}
	for _, node := range wf.Status.Nodes {
		if node.AwaitsLock() {
			nodes[node.Synchronization.Waiting] = append(nodes[node.Synchronization.Waiting], node.DisplayName)
			messages[node.Synchronization.Waiting] = max(messages[node.Synchronization.Waiting], node.Message)
		}
	}
	waiter := Waiter{Namespace: wf.Namespace, Workflow: wf.Name, Priority: priorityOf(wf), Created: wf.CreationTimestamp.UTC()}
	for id := range record.Waiting {
		l := s.lock(id)
		waiter.Nodes = slices.Sorted(slices.Values(nodes[l.Name]))
		l.Queue = append(l.Queue, waiter)
		// Reservations are in etcd alone, and the head of the queue is told of them.
		if namespace, name, ok := permit.ReservedFor(id, wf.Status.Message+messages[l.Name]); ok {
			s.reserved[id] = Holder{Namespace: namespace, Workflow: name, Reserved: true}
		}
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

// addReservations marks a holder that is listed already, and lists any other.
func (s *survey) addReservations() {
	for id, r := range s.reserved {
		l := s.locks[id]
		if i := slices.IndexFunc(l.Holders, func(h Holder) bool { return h.Namespace == r.Namespace && h.Workflow == r.Workflow }); i >= 0 {
			l.Holders[i].Reserved = true
		} else {
			l.Holders = append(l.Holders, r)
		}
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
	return len(record.Waiting) > 0 || len(record.Parallelism) > 0 && !record.Admitted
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
