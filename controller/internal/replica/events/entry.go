package events

import (
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/tools/record/util"

	"oarlock.dev/oarlock/controller/api"
	"oarlock.dev/oarlock/controller/internal/reconciler"
)

// component is the source that Argo's UI and users' alerts select by.
const component = "workflow-controller"

// An entry is an Event that waits. It is smaller than the object, and most of that would be empty.
type entry struct {
	about                      corev1.ObjectReference
	eventType, reason, message string
	annotations                map[string]string
	at                         metav1.Time
}

func entryOf(e reconciler.Event, about corev1.ObjectReference, annotations map[string]string) entry {
	return entry{about: about, eventType: e.Type, reason: e.Reason, message: e.Message, annotations: annotations}
}

func rankOf(e reconciler.Event) rank {
	switch {
	case e.Node == nil:
		return urgent
	case e.Type == corev1.EventTypeWarning:
		return failure
	// The node may have ended already, so its phase does not tell what the Event is for.
	case e.Reason == "WorkflowNode"+string(api.Running), e.Node.Type == api.TypeStepGroup:
		return progress
	}
	return success
}

// object has the time at which the entry was queued, however late it is sent.
func (e *entry) object(replica string) *corev1.Event {
	return &corev1.Event{
		ObjectMeta: metav1.ObjectMeta{
			Name: util.GenerateEventName(e.about.Name, e.at.UnixNano()), Namespace: e.about.Namespace, Annotations: e.annotations,
		},
		InvolvedObject: e.about, Type: e.eventType, Reason: e.reason, Message: e.message,
		FirstTimestamp: e.at, LastTimestamp: e.at, Count: 1,
		Source: corev1.EventSource{Component: component}, ReportingController: component, ReportingInstance: replica,
	}
}
