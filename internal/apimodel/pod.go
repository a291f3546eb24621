package apimodel

import (
	"cmp"
	"reflect"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/validation/field"
)

var specPath = field.NewPath("spec")

// admitPod gives a new pod its defaults and first status.
func admitPod(p *corev1.Pod) (faults field.ErrorList) {
	p.Spec.RestartPolicy = cmp.Or(p.Spec.RestartPolicy, corev1.RestartPolicyAlways)
	p.Spec.TerminationGracePeriodSeconds = cmp.Or(p.Spec.TerminationGracePeriodSeconds,
		new(int64(corev1.DefaultTerminationGracePeriodSeconds)))
	p.Status = corev1.PodStatus{Phase: corev1.PodPending}
	if len(p.Spec.SchedulingGates) == 0 {
		return nil
	}
	p.Status.Conditions = []corev1.PodCondition{{Type: corev1.PodScheduled,
		Status: corev1.ConditionFalse, Reason: corev1.PodReasonSchedulingGated}}
	if p.Spec.NodeName != "" {
		faults = append(faults, field.Forbidden(specPath.Child("nodeName"), "cannot be set until all schedulingGates have been cleared"))
	}
	return faults
}

// revisePod keeps the status from an update, and reports whether the spec is the same. All that
// may change in it is that gates go and the deadline comes nearer.
func revisePod(old, next *corev1.Pod) (same bool, faults field.ErrorList) {
	next.Status = old.Status
	for _, gate := range next.Spec.SchedulingGates {
		if !slices.Contains(old.Spec.SchedulingGates, gate) {
			faults = append(faults, field.Forbidden(specPath.Child("schedulingGates"), "only deletion is allowed"))
		}
	}
	was, deadline := old.Spec.ActiveDeadlineSeconds, next.Spec.ActiveDeadlineSeconds
	if deadline != nil && *deadline < 1 || was != nil && (deadline == nil || *deadline > *was) {
		faults = append(faults,
			field.Invalid(specPath.Child("activeDeadlineSeconds"), deadline, "must be positive, and no more than its previous value"))
	}
	rest := next.Spec
	rest.SchedulingGates, rest.ActiveDeadlineSeconds = old.Spec.SchedulingGates, was
	if !reflect.DeepEqual(&rest, &old.Spec) {
		faults = append(faults, field.Forbidden(specPath, "pod updates may not change other fields"))
	}
	return len(next.Spec.SchedulingGates) == len(old.Spec.SchedulingGates) && reflect.DeepEqual(was, deadline), faults
}

// Ended reports whether a pod's phase is final.
func Ended(p *corev1.Pod) bool {
	return p.Status.Phase == corev1.PodSucceeded || p.Status.Phase == corev1.PodFailed
}

// markPodDeleted begins a pod's grace period, or shortens it.
func markPodDeleted(p *corev1.Pod, asked *int64) {
	now, grace := Now().Time, *cmp.Or(asked, p.Spec.TerminationGracePeriodSeconds)
	at := now.Add(time.Duration(grace) * time.Second)
	switch was := p.DeletionGracePeriodSeconds; {
	case was == nil:
		if p.Spec.NodeName == "" || Ended(p) {
			at, grace = now, 0
		}
	case asked == nil || grace >= *was:
		return
	default:
		if at = p.DeletionTimestamp.Add(time.Duration(grace-*was) * time.Second); at.Before(time.Now()) {
			at, grace = now, min(grace, 1)
		}
	}
	p.DeletionTimestamp, p.DeletionGracePeriodSeconds = &metav1.Time{Time: at}, &grace
}

// pod returns a shallow copy of the pod that has this key and UID.
func (s *Server) pod(key Key, uid types.UID) (*corev1.Pod, error) {
	p, _ := s.Get(key).(*corev1.Pod)
	switch {
	case p == nil:
		return nil, notFound(key)
	case p.UID != uid:
		return nil, conflict(key, "Precondition failed: UID in precondition: "+string(uid))
	}
	return new(*p), nil
}

// Bind assigns a pod to a node, as a scheduler does.
func (s *Server) Bind(user string, key Key, uid types.UID, node string) error {
	p, err := s.pod(key, uid)
	if err != nil {
		return err
	}
	if p.DeletionTimestamp != nil || p.Spec.NodeName != "" || len(p.Spec.SchedulingGates) > 0 {
		return conflict(key, "the pod is being deleted, is assigned already, or has scheduling gates")
	}
	p.Spec.NodeName, p.Status.Conditions = node, []corev1.PodCondition{{Type: corev1.PodScheduled, Status: corev1.ConditionTrue}}
	s.commit(user, key, p)
	return nil
}

// SetStatus replaces a pod's status, as a kubelet does.
func (s *Server) SetStatus(user string, key Key, uid types.UID, status corev1.PodStatus) error {
	p, err := s.pod(key, uid)
	if err == nil && !reflect.DeepEqual(&p.Status, &status) {
		p.Status = status
		s.commit(user, key, p)
	}
	return err
}
