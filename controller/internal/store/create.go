package store

import (
	"context"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"oarlock.dev/oarlock/controller/internal/pod"
)

// A service account whose pods are assigned no user is remembered for a while, so that on most clusters a step costs no dry run.
const (
	maxOpenAccounts = 1024
	openAccountTTL  = time.Minute
)

// openAccount is such an account. What was learned with a helper that is not root does not hold for one that is.
type openAccount struct {
	namespace, name string
	toRoot          bool
}

// CreatePod implements API. Where a policy refuses what Oarlock added of its own accord, the pod does without.
func (k *Kube) CreatePod(ctx context.Context, p *corev1.Pod) (*corev1.Pod, error) {
	created, err := k.createWithUsers(ctx, p)
	if without := pod.WithoutPinToleration(p); without != nil && refusedAsWritten(err) {
		return k.createWithUsers(ctx, without)
	}
	return created, err
}

// createWithUsers creates a pod. If Oarlock chose a user for its helpers, a dry run first shows whether the cluster would assign one.
func (k *Kube) createWithUsers(ctx context.Context, p *corev1.Pod) (*corev1.Pod, error) {
	users, ok := pod.DefaultUsersOf(p)
	if !ok {
		return k.createPod(ctx, p)
	}
	account := openAccount{p.Namespace, p.Spec.ServiceAccountName, users.HasRoot()}
	if _, open := k.openAccounts.Get(account); open {
		if created, err := k.createPod(ctx, users.Preferred); !refusedAsWritten(err) {
			return created, err
		}
		k.openAccounts.Remove(account)
	}

	admitted, errUnnamed := k.DryRunPod(ctx, users.Unnamed())
	if errUnnamed != nil && !refusedAsWritten(errUnnamed) {
		return nil, errUnnamed
	}
	if errUnnamed != nil {
		// A policy may insist on a named user. If that is refused too, the first refusal has the cause that is
		// not of our making, unless only the second can pass.
		created, err := k.createPod(ctx, users.Preferred)
		if Refused(err) && (Permanent(err) || !Permanent(errUnnamed)) {
			return nil, errUnnamed
		}
		return created, err
	}
	var created *corev1.Pod
	var err error
	for _, choice := range users.Choices(admitted) {
		if created, err = k.createPod(ctx, choice); err == nil && choice == users.Preferred {
			k.openAccounts.Add(account, nil, openAccountTTL)
		}
		if !refusedAsWritten(err) {
			break
		}
	}
	return created, err
}

// refusedAsWritten reports whether a pod with other users or tolerations might be admitted where this one was not. A quota heeds neither.
func refusedAsWritten(err error) bool {
	return Refused(err) && !strings.Contains(err.Error(), "exceeded quota") && !strings.Contains(err.Error(), "status unknown for quota")
}

func (k *Kube) createPod(ctx context.Context, p *corev1.Pod) (*corev1.Pod, error) {
	return trimmed(k.core.Pods(p.Namespace).Create(ctx, p, metav1.CreateOptions{}))
}

// DryRunPod returns a pod as admission would leave it, whole, and creates nothing.
func (k *Kube) DryRunPod(ctx context.Context, p *corev1.Pod) (*corev1.Pod, error) {
	return k.core.Pods(p.Namespace).Create(ctx, p, metav1.CreateOptions{DryRun: []string{metav1.DryRunAll}})
}
