//go:build linux

package chaos

import (
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"

	clientv3 "go.etcd.io/etcd/client/v3"
	"go.uber.org/zap"
	"google.golang.org/grpc"
	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/kubernetes/scheme"

	"oarlock.dev/oarlock/controller/api"
	"oarlock.dev/oarlock/internal/install"
	"oarlock.dev/oarlock/shard"
	"oarlock.dev/oarlock/test/internal/invariants"
)

// Where Kubernetes keeps what the run follows.
const (
	workflowKeys = "/registry/argoproj.io/workflows/"
	resultKeys   = "/registry/argoproj.io/workflowtaskresults/"
	podKeys      = "/registry/pods/"
	leaseKeys    = "/registry/leases/"
)

// objects is the record of Kubernetes' own etcd.
type objects struct {
	recorder
	*invariants.Checker

	mu sync.Mutex
	// live holds the latest version of each object that exists, by key.
	live map[string]version
	// pods counts those that exist, by the name of their workflow.
	pods            map[string]int
	epochs, commits []termWrite
}

type version struct {
	object   runtime.Object
	revision int64
}

// A termWrite is a conditional write, by a shard's owner, that replaced revision from with revision to.
type termWrite struct {
	shard    int
	epoch    int64
	replica  string
	from, to int64
}

func (b *bed) recordObjects() (*objects, error) {
	client, err := clientv3.New(clientv3.Config{Endpoints: []string{b.cluster.EtcdEndpoint()}, Logger: zap.NewNop(), DialOptions: []grpc.DialOption{quickReconnect}})
	if err != nil {
		return nil, err
	}
	o := &objects{Checker: invariants.New(), live: map[string]version{}, pods: map[string]int{}}
	o.start(b, client, func(event *clientv3.Event) {
		if err := o.see(event); err != nil {
			b.failf("%s at revision %d: %w", event.Kv.Key, event.Kv.ModRevision, err)
		}
	})
	return o, nil
}

// decode returns nil for a kind that is not followed.
func decode(key string, value []byte) (runtime.Object, error) {
	switch {
	case strings.HasPrefix(key, workflowKeys), strings.HasPrefix(key, resultKeys):
		return runtime.Decode(unstructured.UnstructuredJSONScheme, value)
	case strings.HasPrefix(key, podKeys), strings.HasPrefix(key, leaseKeys):
		return runtime.Decode(scheme.Codecs.UniversalDeserializer(), value)
	}
	return nil, nil
}

func (o *objects) see(event *clientv3.Event) (err error) {
	o.mu.Lock()
	defer o.mu.Unlock()
	key := string(event.Kv.Key)
	before := o.live[key]
	kind, after := watch.Deleted, version{before.object, event.Kv.ModRevision}
	if event.Type == clientv3.EventTypeDelete {
		delete(o.live, key)
	} else {
		if after.object, err = decode(key, event.Kv.Value); after.object == nil {
			return err
		}
		after.object.(metav1.Object).SetResourceVersion(strconv.FormatInt(after.revision, 10))
		o.live[key], kind = after, watch.Modified
		if event.IsCreate() {
			kind = watch.Added
		}
	}

	switch object := after.object.(type) {
	case *coordinationv1.Lease:
		o.seeLease(before, after)
	case *corev1.Pod:
		o.pods[object.Labels[api.LabelWorkflow]] += map[watch.EventType]int{watch.Added: 1, watch.Deleted: -1}[kind]
		o.See(watch.Event{Type: kind, Object: object}, time.Now())
	case *unstructured.Unstructured:
		if strings.HasPrefix(key, workflowKeys) {
			o.See(watch.Event{Type: kind, Object: object}, time.Now())
			if kind == watch.Modified {
				return o.seeCommit(before, after)
			}
		}
	}
	return nil
}

func (o *objects) seeLease(before, after version) {
	lease := after.object.(*coordinationv1.Lease)
	for n := range install.DefaultShards {
		if lease.Name != install.LeaseName(n) {
			continue
		}
		owner := install.OwnerOf(n, lease)
		if before.object == nil || install.OwnerOf(n, before.object.(*coordinationv1.Lease)).Epoch != owner.Epoch {
			o.epochs = append(o.epochs, termWrite{n, owner.Epoch, owner.Replica, before.revision, after.revision})
		}
	}
}

// seeCommit relies on nobody but the replicas changing a workflow.
func (o *objects) seeCommit(before, after version) error {
	old, wf := before.object.(metav1.Object), after.object.(metav1.Object)
	if old.GetLabels()[api.LabelCompleted] == "true" {
		return nil // A finished workflow is not stamped.
	}
	if epochOf(wf) < epochOf(old) {
		return fmt.Errorf("epoch %d wrote over epoch %d", epochOf(wf), epochOf(old))
	}
	n := shard.Of(string(wf.GetUID()), install.DefaultShards)
	o.commits = append(o.commits, termWrite{shard: n, epoch: epochOf(wf), from: before.revision, to: after.revision})
	return nil
}

// epochOf returns zero for a workflow with no stamp.
func epochOf(wf metav1.Object) int64 {
	_, rest, _ := strings.Cut(wf.GetAnnotations()[api.AnnotationFence], "/")
	number, _, _ := strings.Cut(rest, "/")
	epoch, _ := strconv.ParseInt(number, 10, 64)
	return epoch
}

// over reports whether a workflow has finished and its pods have been collected.
func (o *objects) over(name string) bool {
	o.mu.Lock()
	defer o.mu.Unlock()
	return o.Workflow(name).Status.Phase.Finished() && o.pods[name] == 0
}

// leftOver describes every workflow, pod and task result that exists.
func (o *objects) leftOver() (found []string) {
	o.mu.Lock()
	defer o.mu.Unlock()
	for _, key := range slices.Sorted(maps.Keys(o.live)) {
		switch object := o.live[key].object.(type) {
		case *corev1.Pod:
			found = append(found, fmt.Sprintf("%s: %s, gates %v, finalizers %v, annotations %v",
				key, object.Status.Phase, object.Spec.SchedulingGates, object.Finalizers, object.Annotations))
		case *unstructured.Unstructured:
			found = append(found, fmt.Sprintf("%s: annotations %v, status %v", key, object.GetAnnotations(), object.Object["status"]))
		}
	}
	return found
}
