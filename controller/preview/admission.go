package preview

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"golang.org/x/sync/errgroup"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"oarlock.dev/oarlock/controller/api"
	"oarlock.dev/oarlock/controller/internal/store"
	"oarlock.dev/oarlock/internal/checkup"
)

const (
	// dryRunsAtOnce is how many namespaces are tried in parallel.
	dryRunsAtOnce = 8
	// slowAdmission is far longer than working webhooks take.
	slowAdmission = 2 * time.Second
	// dryRunTimeout is longer than a webhook may be given.
	dryRunTimeout = 35 * time.Second
)

// dryRun is how admission answered a dry run of a step's pod.
type dryRun struct {
	sent, admitted *corev1.Pod
	err            error
	took           time.Duration
}

func try(ctx context.Context, create func(context.Context, *corev1.Pod) (*corev1.Pod, error), p *corev1.Pod) dryRun {
	ctx, cancel := context.WithTimeout(ctx, dryRunTimeout)
	defer cancel()
	start := time.Now()
	admitted, err := create(ctx, p)
	return dryRun{p, admitted, err, time.Since(start)}
}

// forbidden reports whether the caller may not create pods, so that admission was never asked.
func (d dryRun) forbidden() bool {
	return d.err != nil && strings.Contains(d.err.Error(), "cannot create resource")
}

// inEachNamespace makes a check in each namespace that has something to run, several at once.
func (r *review) inEachNamespace(check func(namespace string) checkup.Findings) {
	namespaces := slices.Sorted(maps.Keys(r.namespaces))
	findings := make([]checkup.Findings, len(namespaces))
	var group errgroup.Group
	group.SetLimit(dryRunsAtOnce)
	for i, namespace := range namespaces {
		group.Go(func() error {
			findings[i] = check(namespace)
			return nil
		})
	}
	_ = group.Wait()
	r.addAll(slices.Concat(findings...))
}

func namespaceSubject(namespace string) string { return checkup.Subject("Namespace", "", namespace) }

func judgeDryRun(namespace string, d dryRun) (findings checkup.Findings) {
	at := namespaceSubject(namespace)
	if d.took > slowAdmission {
		findings.Add(checkup.Warning, at,
			fmt.Sprintf("a dry run of a step's pod took %s, and each step would start that much later", d.took.Round(time.Second)),
			"look for a webhook that does not answer")
	}
	if d.forbidden() {
		findings.Add(checkup.Warning, at, "its admission webhooks and policies were not checked: "+store.Cause(d.err),
			"check it as a user who may create pods there")
		return findings
	}
	if d.err != nil {
		findings.Add(checkup.Warning, at, "a dry run of a step's pod failed, as your steps may: "+store.Cause(d.err),
			"see whether that applies to your steps")
		return findings
	}
	if lost := lostMarks(d.admitted); len(lost) > 0 {
		findings.Add(checkup.Error, at, "every step would end in Error: an admission webhook removes a pod's "+strings.Join(lost, " and "),
			"upgrade that webhook, or have it pass over pods with the label "+api.LabelShard)
	}
	for _, c := range d.admitted.Spec.Containers {
		if !slices.ContainsFunc(d.sent.Spec.Containers, func(sent corev1.Container) bool { return sent.Name == c.Name }) {
			findings.Add(checkup.Warning, at,
				"a webhook adds the container "+c.Name+". Unless it ends by itself, a step's pod is stopped and shows as Failed",
				"have it injected as a native sidecar")
		}
	}
	return findings
}

func lostMarks(p *corev1.Pod) (lost []string) {
	for mark, kept := range map[string]bool{
		"scheduling gate":                   api.Gated(p),
		"finalizer":                         slices.Contains(p.Finalizers, api.Finalizer),
		"label " + api.LabelShard:           p.Labels[api.LabelShard] != "",
		"annotation " + api.AnnotationFence: p.Annotations[api.AnnotationFence] != "",
	} {
		if !kept {
			lost = append(lost, mark)
		}
	}
	slices.Sort(lost)
	return lost
}

const sampleContainer = "main"

// samplePod returns a pod with Oarlock's gate, finalizer, labels and annotation, and nothing else that Pod Security or
// a quota could refuse.
func samplePod(namespace string) *corev1.Pod {
	small := corev1.ResourceList{corev1.ResourceCPU: resource.MustParse("100m"), corev1.ResourceMemory: resource.MustParse("64Mi")}
	return &corev1.Pod{
		ObjectMeta: metav1.ObjectMeta{
			GenerateName: "oarlock-lint-", Namespace: namespace, Finalizers: []string{api.Finalizer},
			Labels:      map[string]string{api.LabelWorkflow: "oarlock-lint", api.LabelCompleted: "false", api.LabelShard: "0"},
			Annotations: map[string]string{api.AnnotationFence: "dry-run"},
		},
		Spec: corev1.PodSpec{
			RestartPolicy: corev1.RestartPolicyNever, ShareProcessNamespace: new(true),
			SchedulingGates: []corev1.PodSchedulingGate{{Name: api.SchedulingGate}},
			Containers: []corev1.Container{{
				Name: sampleContainer, Image: "busybox", Command: []string{"true"},
				Resources:       corev1.ResourceRequirements{Requests: small, Limits: small},
				SecurityContext: hardened(),
			}},
		},
	}
}

// hardened returns a security context that meets the strictest Pod Security level.
func hardened() *corev1.SecurityContext {
	return &corev1.SecurityContext{
		RunAsNonRoot: new(true), AllowPrivilegeEscalation: new(false),
		Capabilities:   &corev1.Capabilities{Drop: []corev1.Capability{"ALL"}},
		SeccompProfile: &corev1.SeccompProfile{Type: corev1.SeccompProfileTypeRuntimeDefault},
	}
}
