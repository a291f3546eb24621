package follow

import (
	"context"
	"slices"
	"sync"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/watch"
	corev1client "k8s.io/client-go/kubernetes/typed/core/v1"

	"oarlock.dev/oarlock/controller/api"
)

// maxEarly bounds the Events that are kept in case their pod turns out to be the workflow's.
const maxEarly = 256

// inStatus are the reasons of the Events that repeat a pod's status, and so its step's message.
var inStatus = []string{"FailedScheduling", "Failed", "InspectFailed", "ErrImageNeverPull", "Evicted"}

// warnings shows the Warning Events of a workflow's pods, each once. A kubelet tells of a failed mount or a fault in the
// network nowhere else.
type warnings struct {
	display Display

	mu sync.Mutex
	// nodes has the node's name for each pod of the workflow.
	nodes map[types.UID]string
	// early are the latest Events of other pods. Events and pods come through two watches, and either may be ahead.
	early []warning
	shown map[warning]bool
}

type warning struct {
	pod  types.UID
	text string
}

func newWarnings(display Display) *warnings {
	return &warnings{display: display, nodes: map[types.UID]string{}, shown: map[warning]bool{}}
}

// watch returns when the context ends, or when Events cannot be read.
func (w *warnings) watch(ctx context.Context, events corev1client.EventInterface) {
	err := keepUp(ctx, events, metav1.ListOptions{FieldSelector: "involvedObject.kind=Pod,type=" + corev1.EventTypeWarning},
		func(list *corev1.EventList) error {
			for i := range list.Items {
				w.seeEvent(&list.Items[i])
			}
			return nil
		},
		func(change watch.Event) error {
			w.seeEvent(change.Object.(*corev1.Event))
			return nil
		})
	if ctx.Err() == nil {
		w.display.Note("The pods' warnings are not shown: " + err.Error())
	}
}

func (w *warnings) seeEvent(event *corev1.Event) {
	if slices.Contains(inStatus, event.Reason) {
		return
	}
	w.mu.Lock()
	defer w.mu.Unlock()
	one := warning{event.InvolvedObject.UID, event.Reason + ": " + event.Message}
	if _, ours := w.nodes[one.pod]; ours {
		w.show(one)
	} else {
		w.early = append(w.early[max(0, len(w.early)+1-maxEarly):], one)
	}
}

// seePod takes a pod of the workflow.
func (w *warnings) seePod(pod *corev1.Pod) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if _, known := w.nodes[pod.UID]; known {
		return
	}
	w.nodes[pod.UID] = pod.Annotations[api.AnnotationNodeName]
	for _, one := range w.early {
		if one.pod == pod.UID {
			w.show(one)
		}
	}
}

func (w *warnings) show(one warning) {
	if !w.shown[one] {
		w.shown[one] = true
		w.display.Warn(w.nodes[one.pod], one.text)
	}
}
