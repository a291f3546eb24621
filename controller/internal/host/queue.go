package host

import (
	"k8s.io/client-go/util/workqueue"

	"oarlock.dev/oarlock/controller/internal/store"
)

// newQueue returns a queue in which a burst of events for one workflow makes one pass, and
// a burst of workflows in one namespace does not hold up another's.
func newQueue() workqueue.TypedDelayingInterface[store.Key] {
	return workqueue.NewTypedDelayingQueueWithConfig(workqueue.TypedDelayingQueueConfig[store.Key]{
		Queue: workqueue.NewTypedWithConfig(workqueue.TypedQueueConfig[store.Key]{Queue: &fairOrder{lines: map[string][]store.Key{}}}),
	})
}

// fairOrder serves namespaces in turn, and each one's workflows in order of arrival.
type fairOrder struct {
	turns  []string
	lines  map[string][]store.Key
	length int
}

func (q *fairOrder) Len() int { return q.length }

func (q *fairOrder) Touch(store.Key) {}

func (q *fairOrder) Push(key store.Key) {
	if len(q.lines[key.Namespace]) == 0 {
		q.turns = append(q.turns, key.Namespace)
	}
	q.lines[key.Namespace] = append(q.lines[key.Namespace], key)
	q.length++
}

func (q *fairOrder) Pop() store.Key {
	namespace := q.turns[0]
	line := q.lines[namespace]
	q.turns = q.turns[1:]
	if len(line) > 1 {
		q.lines[namespace], q.turns = line[1:], append(q.turns, namespace)
	} else {
		delete(q.lines, namespace)
	}
	q.length--
	return line[0]
}
