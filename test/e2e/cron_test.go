package e2e

import (
	"context"
	"fmt"
	"net/http"
	"path"
	"slices"
	"sync"
	"syscall"
	"testing"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/tools/cache"
	watchtools "k8s.io/client-go/tools/watch"

	"oarlock.dev/oarlock/controller/api"
	"oarlock.dev/oarlock/internal/proxy"
	"oarlock.dev/oarlock/test/internal/client"
	"oarlock.dev/oarlock/test/internal/rig"
)

// crons is a namespace's CronWorkflows, with a watch of its own on what they let run.
type crons struct {
	*rig.Namespace
	t   *testing.T
	api dynamic.ResourceInterface

	mu sync.Mutex
	// runs holds when each workflow of a name was first seen free to run.
	runs map[string]map[types.UID]time.Time
}

func newCrons(t *testing.T, ns *rig.Namespace) *crons {
	c := &crons{Namespace: ns, t: t, api: cluster.Dynamic.Resource(client.Resource("cronworkflows")).Namespace(ns.Name), runs: map[string]map[types.UID]time.Time{}}
	t.Cleanup(func() {
		rig.Check(t, c.api.DeleteCollection(context.Background(), metav1.DeleteOptions{}, metav1.ListOptions{}))
	})
	list, err := ns.WorkflowAPI.List(t.Context(), metav1.ListOptions{Limit: 1})
	rig.Check(t, err)
	watcher, err := watchtools.NewRetryWatcherWithContext(t.Context(), list.GetResourceVersion(), &cache.ListWatch{WatchFuncWithContext: ns.WorkflowAPI.Watch})
	rig.Check(t, err)
	go func() {
		for event := range watcher.ResultChan() {
			if wf, ok := event.Object.(*unstructured.Unstructured); ok && wf.GetLabels()[api.LabelHeld] == "" {
				c.see(wf.GetName(), wf.GetUID())
			}
		}
	}()
	return c
}

func (c *crons) see(name string, uid types.UID) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.runs[name] == nil {
		c.runs[name] = map[types.UID]time.Time{}
	}
	if c.runs[name][uid].IsZero() {
		c.runs[name][uid] = time.Now()
	}
}

// starts returns when each workflow was let run, in order, and fails the test for a name that ran twice.
func (c *crons) starts() (times []time.Time) {
	c.mu.Lock()
	defer c.mu.Unlock()
	for name, runs := range c.runs {
		if len(runs) > 1 {
			c.t.Fatalf("%s ran %d times", name, len(runs))
		}
		for _, at := range runs {
			times = append(times, at)
		}
	}
	slices.SortFunc(times, time.Time.Compare)
	return times
}

func (c *crons) create(count int, fields, workflowFields string) {
	createMany(c.t, c.api, count, "CronWorkflow", fmt.Sprintf("%s, workflowSpec: {entrypoint: main, templates: [%s], %s}", fields, instant, workflowFields))
}

// awaitAll returns the CronWorkflows once a condition holds of each.
func (c *crons) awaitAll(what string, holds func(*unstructured.Unstructured) bool) (all []unstructured.Unstructured) {
	rig.Await(c.t, what, func() bool {
		list, err := c.api.List(c.t.Context(), metav1.ListOptions{})
		rig.Check(c.t, err)
		all = list.Items
		if slices.ContainsFunc(all, func(cron unstructured.Unstructured) bool { return !holds(&cron) }) {
			time.Sleep(time.Duration(len(all)) * 3 * time.Millisecond) // A long list is no light request.
			return false
		}
		return true
	})
	return all
}

func succeeded(cron *unstructured.Unstructured) int {
	count, _, _ := unstructured.NestedInt64(cron.Object, "status", "succeeded")
	return int(count)
}

func stopped(cron *unstructured.Unstructured) bool {
	active, _, _ := unstructured.NestedSlice(cron.Object, "status", "active")
	return cron.GetLabels()[api.LabelCronCompleted] == "true" && len(active) == 0
}

// killOnCreate kills a replica just as a workflow that it made has landed, and so before it has recorded the scheduled time.
func killOnCreate(victim *rig.Replica) (killed <-chan struct{}) {
	done := make(chan struct{})
	kill := sync.OnceFunc(func() {
		_ = victim.Signal(syscall.SIGKILL) // It fails only if the replica has ended.
		close(done)
	})
	victim.Proxy.Set(proxy.Faults{Write: func(w proxy.Write) proxy.Fate {
		if w.Method != http.MethodPost || path.Base(w.Path) != "workflows" {
			return proxy.Fate{}
		}
		return proxy.Fate{Landed: func(proxy.Write) { kill() }}
	}})
	return done
}

// Each workflow is deleted the moment that it ends, by the history limit or its TTL, so its name does not prevent a second run.
func TestEveryScheduledTimeRunsOnceThoughAReplicaDies(t *testing.T) {
	const count, period = 40, 3
	fleet := cluster.Fleet(t)
	silenceEvents(t)
	c := newCrons(t, cluster.Namespace(t))
	killed := killOnCreate(fleet.Leader(t))
	c.create(count, fmt.Sprintf("schedules: ['@every %ds'], successfulJobsHistoryLimit: 0, stopStrategy: {expression: cronworkflow.succeeded >= 2}", period),
		atOnce)
	all := c.awaitAll("every CronWorkflow to stop", stopped)
	select {
	case <-killed:
	default:
		t.Error("the replica made no workflow")
	}
	total := 0
	for _, cron := range all {
		decided, err := time.Parse(time.RFC3339, cron.GetAnnotations()[api.AnnotationDecided])
		rig.Check(t, err)
		due := int(decided.Sub(cron.GetCreationTimestamp().Time).Seconds()) / period
		total += due
		if succeeded(&cron) != due {
			t.Errorf("%d runs were due: %v", due, cron.Object)
		}
	}
	rig.Await(t, fmt.Sprint(total, " runs"), func() bool { return len(c.starts()) == total })
	rig.Await(t, "an empty history", func() bool {
		list, err := c.WorkflowAPI.List(t.Context(), metav1.ListOptions{})
		return err == nil && len(list.Items) == 0
	})
}
