package recordings

import (
	"context"
	"crypto/tls"
	"encoding/json"
	"hash/crc32"
	"net"
	"net/http"
	"net/http/httptest"
	"net/netip"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/informers"
	typedcore "k8s.io/client-go/kubernetes/typed/core/v1"
	"k8s.io/client-go/tools/cache"

	"oarlock.dev/oarlock/test/generate"
	"oarlock.dev/oarlock/test/internal/client"
	"oarlock.dev/oarlock/test/internal/rig"
)

const (
	nodeName   = "stand-in"
	longestRun = 3 * time.Second
	// terminated is the exit code of a container that SIGTERM ended.
	terminated = 143
)

// node plays the kubelet and Argo's executor for generated pods.
type node struct {
	pods    typedcore.PodInterface
	results dynamic.ResourceInterface
	// stops holds a context.CancelFunc for the name of each pod that runs.
	stops   sync.Map
	started atomic.Uint32
}

func startNode(t *testing.T, cluster *rig.Cluster, certificate tls.Certificate) {
	n := &node{pods: cluster.Kube.CoreV1().Pods(namespace), results: cluster.Dynamic.Resource(client.Resource("workflowtaskresults")).Namespace(namespace)}
	_, err := cluster.Kube.CoreV1().Nodes().Create(t.Context(), &corev1.Node{
		ObjectMeta: metav1.ObjectMeta{Name: nodeName},
		Status: corev1.NodeStatus{
			Addresses:       []corev1.NodeAddress{{Type: corev1.NodeInternalIP, Address: "127.0.0.1"}},
			DaemonEndpoints: corev1.NodeDaemonEndpoints{KubeletEndpoint: corev1.DaemonEndpoint{Port: n.serveExec(t, certificate)}},
		},
	}, metav1.CreateOptions{})
	rig.Check(t, err)

	var running sync.WaitGroup
	factory := informers.NewSharedInformerFactoryWithOptions(cluster.Kube, 0, informers.WithNamespace(namespace))
	_, err = factory.Core().V1().Pods().Informer().AddEventHandler(cache.ResourceEventHandlerFuncs{
		AddFunc: func(object any) {
			pod := object.(*corev1.Pod)
			running.Go(func() {
				// Argo may delete a pod at any time.
				if err := n.run(t.Context(), pod); err != nil && !apierrors.IsNotFound(err) && t.Context().Err() == nil {
					t.Errorf("pod %s: %v", pod.Name, err)
				}
			})
		},
		UpdateFunc: func(_, object any) {
			if pod := object.(*corev1.Pod); pod.DeletionTimestamp != nil {
				n.stop(pod.Name)
			}
		},
	})
	rig.Check(t, err)
	factory.Start(t.Context().Done())
	t.Cleanup(func() {
		factory.Shutdown()
		running.Wait()
	})
}

// serveExec takes the requests that the API server passes on to a kubelet, and returns their port.
// Argo runs a command in a pod only to signal it, and does not mind that no stream follows.
func (n *node) serveExec(t *testing.T, certificate tls.Certificate) int32 {
	routes := http.NewServeMux()
	routes.HandleFunc("/exec/{namespace}/{pod}/{container}", func(w http.ResponseWriter, r *http.Request) {
		n.stop(r.PathValue("pod"))
		w.WriteHeader(http.StatusNotImplemented)
	})
	server := httptest.NewUnstartedServer(routes)
	server.TLS = &tls.Config{Certificates: []tls.Certificate{certificate}}
	server.StartTLS()
	t.Cleanup(server.Close)
	return int32(server.Listener.Addr().(*net.TCPAddr).Port)
}

func (n *node) stop(pod string) {
	if stop, runs := n.stops.Load(pod); runs {
		stop.(context.CancelFunc)()
	}
}

// run takes a pod from its binding to its end.
func (n *node) run(ctx context.Context, pod *corev1.Pod) error {
	alive, stop := context.WithCancel(ctx)
	defer stop()
	n.stops.Store(pod.Name, stop)
	defer n.stops.Delete(pod.Name)

	binding := &corev1.Binding{ObjectMeta: metav1.ObjectMeta{Name: pod.Name}, Target: corev1.ObjectReference{Kind: "Node", Name: nodeName}}
	if err := n.pods.Bind(ctx, binding, metav1.CreateOptions{}); err != nil {
		return err
	}
	count := n.started.Add(1)
	status := runningStatus(pod, netip.AddrFrom4([4]byte{10, byte(count >> 16), byte(count >> 8), byte(count)}), metav1.Now())
	if err := n.setStatus(ctx, pod.Name, status); err != nil {
		return err
	}
	if err := n.openResult(ctx, pod); err != nil {
		return err
	}

	result := generate.Predict(mainOf(pod).Env)
	var done <-chan time.Time
	if !result.Daemon {
		done = time.After(durationOf(pod))
	}
	select {
	case <-done:
	case <-alive.Done():
		result.ExitCode = terminated
	}
	ended := metav1.Now()
	if err := n.closeResult(ctx, pod, result); err != nil {
		return err
	}
	return n.setStatus(ctx, pod.Name, endedStatus(status, int32(result.ExitCode), ended))
}

// setStatus also completes the deletion of a pod that has ended.
func (n *node) setStatus(ctx context.Context, name string, status corev1.PodStatus) error {
	patch, err := json.Marshal([]struct {
		Op    string           `json:"op"`
		Path  string           `json:"path"`
		Value corev1.PodStatus `json:"value"`
	}{{"replace", "/status", status}})
	if err != nil {
		return err
	}
	pod, err := n.pods.Patch(ctx, name, types.JSONPatchType, patch, metav1.PatchOptions{}, "status")
	if err != nil || pod.DeletionTimestamp == nil || status.Phase == corev1.PodRunning {
		return err
	}
	return n.pods.Delete(ctx, name, *metav1.NewDeleteOptions(0))
}

// durationOf gives half of the pods some time, so that the order of results varies. A pod's name depends on the seed alone.
func durationOf(pod *corev1.Pod) time.Duration {
	draw := time.Duration(crc32.ChecksumIEEE([]byte(pod.Name))) * time.Millisecond
	return max(0, draw%(2*longestRun)-longestRun)
}

func mainOf(pod *corev1.Pod) corev1.Container {
	return pod.Spec.Containers[slices.IndexFunc(pod.Spec.Containers, func(c corev1.Container) bool { return c.Name == "main" })]
}
