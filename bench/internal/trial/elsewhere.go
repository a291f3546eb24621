package trial

import (
	"context"
	"fmt"
	"strconv"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/wait"

	"oarlock.dev/oarlock/bench/internal/load"
	"oarlock.dev/oarlock/controller/api"
)

const (
	// The keys of load.Limits: a semaphore that the small workflows share, and one that has no permit.
	busySemaphore, shutSemaphore = "busy", "shut"
	busyPermits                  = 3
)

// lockElsewhere puts the small workflows under a semaphore and a limit on parallelism, and leaves a queue standing beside them.
func (t *trial) lockElsewhere(ctx context.Context) error {
	core, namespace := t.env.Client.CoreV1(), t.Beside.Namespace
	t.Beside.Semaphore = busySemaphore
	limits := &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Name: load.Limits},
		Data: map[string]string{busySemaphore: strconv.Itoa(busyPermits), shutSemaphore: "0"}}
	if _, err := core.ConfigMaps(namespace).Create(ctx, limits, metav1.CreateOptions{}); err != nil {
		return err
	}
	// A workflow that waits for a lock also holds a parallelism permit.
	label := fmt.Appendf(nil, `{"metadata":{"labels":{%q:"%d"}}}`, api.LabelParallelismLimit, t.Queued+2*busyPermits)
	if _, err := core.Namespaces().Patch(ctx, namespace, types.MergePatchType, label, metav1.PatchOptions{}); err != nil {
		return err
	}
	submit, err := load.Workflows(t.env, load.Shape{Form: load.Idle, Image: t.Main.Image, Semaphore: shutSemaphore})
	queued := func(i int) types.NamespacedName {
		return types.NamespacedName{Namespace: namespace, Name: fmt.Sprint("queued-", i)}
	}
	for i := 0; i < t.Queued && err == nil; i++ {
		err = submit(ctx, queued(i))
	}
	for i := 0; i < t.Queued && err == nil; i++ {
		err = wait.PollUntilContextTimeout(ctx, tick, warmUpTimeout, true, func(ctx context.Context) (bool, error) {
			status, err := load.Status(ctx, t.env, queued(i))
			return status.Synchronization != nil, err
		})
	}
	return err
}
