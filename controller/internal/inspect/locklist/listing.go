package locklist

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"oarlock.dev/oarlock/controller/api"
	"oarlock.dev/oarlock/controller/internal/engine"
	"oarlock.dev/oarlock/controller/internal/locks/limits"
	"oarlock.dev/oarlock/controller/internal/locks/permit"
	"oarlock.dev/oarlock/controller/internal/locks/waitfor"
	"oarlock.dev/oarlock/controller/internal/pod"
	"oarlock.dev/oarlock/controller/internal/statustext"
	"oarlock.dev/oarlock/controller/internal/store"
)

// maxHoldersNamed bounds the holders that each Place repeats.
const maxHoldersNamed = 10

// A Listing puts together what workflows and pods record of their permits.
type Listing struct {
	locks map[permit.Lock]*Lock
	// held keeps a permit from being listed twice, since a workflow and its pod both record it.
	held map[heldPermit]bool
	// reserved names the workflow, if any, for which a permit of each lock is reserved.
	reserved map[permit.Lock]Holder
	parties  map[store.Key]*party
	// partial says that only one namespace could be read.
	partial bool

	// analyse sets these. ranked has the parties by their numbers in graph.
	ranked     []*party
	graph      *waitfor.Graph
	deadlocks  map[*waitfor.Deadlock]*Deadlock
	deadlocked map[int]bool
}

type heldPermit struct {
	workflow store.Key
	permit.Permit
}

// Read lists the locks of all namespaces, since a lock may be used from any. If that is forbidden, it reads only fallback.
func Read(ctx context.Context, kube *store.Kube, fallback string) (*Listing, error) {
	return Options{Fallback: fallback}.read(ctx, kube, limits.NewReader(kube.GetConfigMap))
}

func (o Options) read(ctx context.Context, kube *store.Kube, reader *limits.Reader) (*Listing, error) {
	listing, err := readNamespace(ctx, kube, "")
	if apierrors.IsForbidden(err) && o.Fallback != "" {
		listing, err = readNamespace(ctx, kube, o.Fallback)
	}
	if err != nil {
		return nil, err
	}
	listing.analyse(func(lock permit.Lock) *int { return o.readLimit(ctx, kube, reader, lock) })
	return listing, nil
}

func readNamespace(ctx context.Context, kube *store.Kube, namespace string) (*Listing, error) {
	l := &Listing{
		locks: map[permit.Lock]*Lock{}, held: map[heldPermit]bool{}, reserved: map[permit.Lock]Holder{},
		parties: map[store.Key]*party{}, partial: namespace != "",
	}
	const whole = true
	_, err := kube.EachWorkflow(ctx, namespace, api.LabelCompleted+"!=true", whole, func(o *store.Object) {
		if o.Annotations[api.AnnotationPermits] != "" {
			l.addWorkflow(o.Key(), store.Decode(o).Workflow)
		}
	})
	if err != nil {
		return nil, fmt.Errorf("listing workflows: %w", err)
	}
	// Pods come second, so they add only the holders that their workflows have let go of. A listing without those is still useful.
	pods, err := listPods(ctx, kube, namespace)
	if err != nil && !apierrors.IsForbidden(err) {
		return nil, fmt.Errorf("listing pods: %w", err)
	}
	for workflow, own := range pods {
		for _, p := range own {
			if pod.StepLive(p) && len(p.Spec.SchedulingGates) == 0 {
				for _, held := range permit.OnPod(&p.ObjectMeta) {
					l.addHolder(workflow, held, Holder{Stopping: true})
				}
			}
		}
	}
	l.addReservations()
	l.sort()
	return l, nil
}

// listPods returns, by workflow, the pods that Oarlock still has something to do with.
func listPods(ctx context.Context, kube *store.Kube, namespace string) (map[store.Key][]*corev1.Pod, error) {
	selector := api.LabelShard + "," + api.LabelWorkflow
	list, err := kube.Core().Pods(namespace).List(ctx, metav1.ListOptions{LabelSelector: selector})
	if err != nil {
		return nil, err
	}
	pods := map[store.Key][]*corev1.Pod{}
	for i := range list.Items {
		key := store.WorkflowOf(&list.Items[i])
		pods[key] = append(pods[key], &list.Items[i])
	}
	return pods, nil
}

// lock returns a lock's entry, which it makes the first time.
func (l *Listing) lock(id permit.Lock) *Lock {
	if l.locks[id] == nil {
		kind := "semaphore"
		if id.IsMutex() {
			kind = "mutex"
		} else if id.IsParallelism() {
			kind = "parallelism"
		}
		l.locks[id] = &Lock{id: id, Name: id.Name(), Kind: kind, Database: id.InDatabase(), Holders: []Holder{}, Queue: []Waiter{}}
	}
	return l.locks[id]
}

func (l *Listing) addHolder(workflow store.Key, p permit.Permit, holder Holder) {
	if l.held[heldPermit{workflow, p}] {
		return
	}
	l.held[heldPermit{workflow, p}] = true
	holder.Namespace, holder.Workflow = workflow.Namespace, workflow.Name
	if p.Holder != permit.Admission {
		holder.NodeID = p.Holder
	}
	lock := l.lock(p.Lock)
	lock.Holders = append(lock.Holders, holder)

	own := l.party(workflow)
	if holder.Stopping {
		// It waits for nothing, whatever a later run of the same node does.
		p.Holder = "/stopping/" + p.Holder
		own.doing[p.Holder] = activity{text: "has ended, but its containers have yet to exit"}
	}
	own.Held, own.holders[p.Holder] = append(own.Held, p), holder
}

// party returns a workflow's entry, which it makes the first time.
func (l *Listing) party(key store.Key) *party {
	if l.parties[key] == nil {
		rank := Waiter{Namespace: key.Namespace, Workflow: key.Name}
		l.parties[key] = &party{rank: rank, holders: map[string]Holder{}, doing: map[string]activity{}}
	}
	return l.parties[key]
}

func (l *Listing) addWorkflow(key store.Key, wf *api.Workflow) {
	record := permit.RecordOf(wf)
	for _, p := range record.Held() {
		var holder Holder
		if node := wf.Status.Nodes[p.Holder]; node != nil {
			holder.Node = node.DisplayName
		}
		l.addHolder(key, p, holder)
	}
	// Until it is admitted, a workflow waits for its limits on parallelism too.
	if !record.Admitted {
		for _, id := range record.Parallelism {
			record.Waiting[id] = nil
		}
	}
	own := l.party(key)
	open, nesting := engine.OpenNodes(wf, record)
	own.readActivities(wf, nesting, open)
	if len(record.Waiting) > 0 {
		own.rank, own.waiting = waiterOf(wf), record.Waiting
		own.readWaits(wf, record, nesting, open)
		l.addWaiter(wf, own)
	}
}

func (l *Listing) addWaiter(wf *api.Workflow, own *party) {
	// Both are keyed by the name of the lock that the nodes wait for.
	nodes, messages := map[string][]string{}, map[string]string{}
	for _, node := range wf.Status.Nodes {
		if node.AwaitsLock() {
			name := node.Synchronization.Waiting
			nodes[name] = append(nodes[name], node.DisplayName)
			messages[name] = max(messages[name], node.Message)
		}
	}
	waiter := own.rank
	waiter.party = own
	for id := range own.waiting {
		lock := l.lock(id)
		waiter.Nodes = slices.Sorted(slices.Values(nodes[lock.Name]))
		lock.Queue = append(lock.Queue, waiter)
		// A reservation is stored only in etcd, but the workflow at the head of the queue names it in a message.
		if namespace, name, ok := statustext.ReservedFor(id.Name(), wf.Status.Message+messages[lock.Name]); ok {
			l.reserved[id] = Holder{Namespace: namespace, Workflow: name, Reserved: true}
		}
	}
}

// addReservations marks a holder that is listed already, and lists any other.
func (l *Listing) addReservations() {
	for id, reserved := range l.reserved {
		lock := l.locks[id]
		same := func(h Holder) bool { return h.Namespace == reserved.Namespace && h.Workflow == reserved.Workflow }
		if i := slices.IndexFunc(lock.Holders, same); i >= 0 {
			lock.Holders[i].Reserved = true
		} else {
			lock.Holders = append(lock.Holders, reserved)
		}
	}
}

func (l *Listing) sort() {
	for _, lock := range l.locks {
		slices.SortFunc(lock.Holders, func(a, b Holder) int { return cmp.Compare(a.String(), b.String()) })
		slices.SortFunc(lock.Queue, Waiter.compare)
		for i := range lock.Queue {
			lock.Queue[i].Place = i + 1
		}
	}
}

// AwaitsPermits reports whether a workflow stands in any queue. A caller need not Read for one that does not.
func AwaitsPermits(wf *api.Workflow) bool {
	record := permit.RecordOf(wf)
	return len(record.Waiting) > 0 || len(record.Parallelism) > 0 && !record.Admitted
}

// Places returns where a workflow stands in its queues. If nodeID names a node, only the locks that it waits for count.
func (l *Listing) Places(wf *api.Workflow, nodeID string) (places []Place) {
	only := ""
	if node := wf.Status.Nodes[nodeID]; node != nil {
		only = node.Synchronization.Waiting
	}
	own := l.parties[store.Key{Namespace: wf.Namespace, Name: wf.Name, UID: wf.UID}]
	if own == nil {
		return nil
	}
	waiter, waits := own.rank, own.waiting
	for _, id := range slices.Sorted(maps.Keys(waits)) {
		lock := l.locks[id]
		at, found := slices.BinarySearchFunc(lock.Queue, waiter, Waiter.compare)
		// A node names one of the locks that it asks for, which need not be the one that is stuck.
		alsoOwn := own.unnamed[id] && (own.oneRequest || l.graph.Blocking(own.index, id) != nil)
		if !found || only != "" && only != lock.Name && !alsoOwn {
			continue
		}
		place := Place{
			Lock: lock.Name, Holders: []string{}, Held: len(lock.Holders),
			Place: at + 1, Waiting: len(lock.Queue), Partial: l.partial || lock.Database,
		}
		for _, holder := range lock.Holders[:min(place.Held, maxHoldersNamed)] {
			place.Holders = append(place.Holders, holder.String())
		}
		// The holders are out of sight, so the workflow's own record of them is the best that there is.
		if place.Held == 0 && place.Partial {
			place.Holders, place.Held = append(place.Holders, waits[id]...), len(waits[id])
		}
		l.follow(&place, own, id)
		places = append(places, place)
	}
	return places
}
