package reconciler

import (
	"errors"
	"fmt"
	"runtime/debug"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"oarlock.dev/oarlock/controller/api"
	"oarlock.dev/oarlock/controller/internal/store"
)

// panicError is a bug that one workflow ran into.
type panicError struct {
	value any
	stack []byte
}

func (e *panicError) Error() string { return fmt.Sprint("internal error: ", e.value) }

func guard(do func() error) (err error) {
	defer func() {
		if value := recover(); value != nil {
			err = &panicError{value, debug.Stack()}
		}
	}()
	return do()
}

// each runs do for every i below n, and returns all their errors.
func (o *Reconciler) each(n int, do func(i int) error) error {
	errs := make([]error, n)
	o.Env.Each(n, func(i int) { errs[i] = guard(func() error { return do(i) }) })
	return errors.Join(errs...)
}

// Abandon leaves what is kept of a workflow to a pass that has hung, and whose context has ended.
// Reconcile may then be called again, and starts afresh.
func (o *Reconciler) Abandon(key store.Key) {
	o.mu.Lock()
	defer o.mu.Unlock()
	delete(o.memories, key)
}

// decode is store.Decode. It takes a workflow that has hung in this process as labelled, since the label may have been refused.
func (o *Reconciler) decode(snapshot *store.Object) *store.Document {
	if o.Hung != nil && o.Hung(snapshot.Key()) {
		snapshot = &store.Object{ObjectMeta: *snapshot.DeepCopy(), JSON: snapshot.JSON}
		metav1.SetMetaDataLabel(&snapshot.ObjectMeta, api.LabelHung, string(snapshot.UID))
	}
	return store.Decode(snapshot)
}
