package store

import (
	"context"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"oarlock.dev/oarlock/controller/internal/pod"
)

// Some clusters, such as OpenShift, assign a user to each pod, and only a dry run shows that. Most do not. So a service account
// whose pods are assigned no user is remembered for a while, and its steps then cost no dry run.
const (
	maxOpenAccounts = 1024
	openAccountTTL  = time.Minute
)

// openAccount is a service account whose pods are assigned no user. What was learned with a helper that is not root
// does not hold for one that is, so toRoot is part of the key.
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
		// A policy may insist on a named user, so try one. If that is refused too, report the first refusal, whose cause
		// is not of our making. But if only the second refusal may pass with time, report that, so that the step waits.
		created, err := k.createPod(ctx, users.Preferred)
		if Refused(err) && (Permanent(err) || !Permanent(errUnnamed)) {
			return nil, errUnnamed
		}
		return created, err
	}
	var created *corev1.Pod
	var err error
	for _, choice := range users.Choices(admitted) {
		created, err = k.createPod(ctx, choice)
		if err == nil && choice == users.Preferred {
			k.openAccounts.Add(account, nil, openAccountTTL)
		}
		if !refusedAsWritten(err) {
			break
		}
	}
	return created, err
}

// refusedAsWritten reports whether a pod with other users or tolerations might be admitted where this one was not.
// A quota looks at neither.
func refusedAsWritten(err error) bool {
	return Refused(err) && !mentions(err, "exceeded quota", "status unknown for quota")
}

func (k *Kube) createPod(ctx context.Context, p *corev1.Pod) (*corev1.Pod, error) {
	return trimmed(k.core.Pods(p.Namespace).Create(ctx, p, metav1.CreateOptions{}))
}

// DryRunPod returns a pod as admission would leave it, untrimmed, and creates nothing.
func (k *Kube) DryRunPod(ctx context.Context, p *corev1.Pod) (*corev1.Pod, error) {
	return k.core.Pods(p.Namespace).Create(ctx, p, dryRun)
}
