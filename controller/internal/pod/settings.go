package pod

import (
	"cmp"
	"errors"
	"fmt"
	"math"
	"slices"
	"strconv"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/utils/ptr"

	"oarlock.dev/oarlock/controller/internal/language/spec"
)

// setPodFields takes each field whole from the nearest place that sets it: the template, then for some fields the
// enclosing template, then the workflow.
func (b *builder) setPodFields() error {
	t, w := b.Template, b.Spec
	var boundary spec.PodSettings
	if b.Boundary != nil {
		boundary = b.Boundary.PodSettings
	}
	s := &b.pod.Spec
	*s = corev1.PodSpec{
		RestartPolicy:      corev1.RestartPolicyNever,
		ServiceAccountName: cmp.Or(t.ServiceAccountName, w.ServiceAccountName),
		Affinity:           cmp.Or(t.Affinity, boundary.Affinity, w.Affinity),
		Tolerations:        firstFilled(t.Tolerations, boundary.Tolerations, w.Tolerations),
		SchedulerName:      cmp.Or(t.SchedulerName, w.SchedulerName),
		PriorityClassName:  cmp.Or(t.PriorityClassName, w.PodPriorityClassName),
		SecurityContext:    cmp.Or(t.SecurityContext, w.SecurityContext),
		Resources:          cmp.Or(t.PodResources, w.PodResources),
		ResourceClaims:     firstFilled(t.ResourceClaims, w.ResourceClaims),
		HostAliases:        slices.Concat(w.HostAliases, t.HostAliases),
		ImagePullSecrets:   w.ImagePullSecrets,
		HostNetwork:        isTrue(w.HostNetwork),
		DNSConfig:          w.DNSConfig,
		DNSPolicy:          ptr.Deref(w.DNSPolicy, ""),
	}
	// Without a class the API server refuses a pod that states a priority, and Argo 3.7 and later run it with none.
	if s.PriorityClassName != "" {
		s.Priority = cmp.Or(t.Priority, w.PodPriority)
	}
	for _, selector := range []map[string]string{w.NodeSelector, boundary.NodeSelector, t.NodeSelector} {
		if len(selector) > 0 {
			s.NodeSelector = selector
		}
	}
	if mount := cmp.Or(t.AutomountServiceAccountToken, w.AutomountServiceAccountToken); isFalse(mount) {
		if b.tokens.executorAccount == "" {
			return errors.New("executor.serviceAccountName must not be empty if automountServiceAccountToken is false")
		}
		s.AutomountServiceAccountToken = mount
	}
	return nil
}

func firstFilled[T any](lists ...[]T) []T {
	for _, list := range lists {
		if len(list) > 0 {
			return list
		}
	}
	return nil
}

// setDeadline gives the pod the earlier of the template's deadline and the request's, unless it may pause for a debugger.
func (b *builder) setDeadline() error {
	seconds := int64(math.MaxInt64)
	if own := b.Template.ActiveDeadlineSeconds; own != nil {
		var err error
		if seconds, err = strconv.ParseInt(own.String(), 10, 64); err != nil || seconds <= 0 {
			return fmt.Errorf("activeDeadlineSeconds is %q, and must be a whole number above 0", own.String())
		}
	}
	if !b.Deadline.IsZero() {
		seconds = min(seconds, max(1, int64(math.Ceil(b.Deadline.Sub(b.Now).Seconds()))))
	}
	// The API server takes no more than 32 bits, which is 68 years.
	if seconds <= math.MaxInt32 && !slices.ContainsFunc(b.pod.Spec.Containers, pauses) {
		b.pod.Spec.ActiveDeadlineSeconds = &seconds
	}
	return nil
}

func onWindows(s *corev1.PodSpec) bool {
	return s.OS != nil && s.OS.Name == corev1.Windows || s.NodeSelector[corev1.LabelOSStable] == string(corev1.Windows) ||
		requiresLabel(s, corev1.LabelOSStable, string(corev1.Windows))
}
