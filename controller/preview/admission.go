package preview

import (
	"context"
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
	admitted *corev1.Pod
	err      error
	took     time.Duration
}

// checkAdmission tries a pod in each namespace that has something to run.
func (r *review) checkAdmission(ctx context.Context) {
	if r.Namespace != "" {
		r.namespaces[r.Namespace] = true
	}
	delete(r.namespaces, "")
	namespaces := slices.Sorted(maps.Keys(r.namespaces))
	dryRuns := make([]dryRun, len(namespaces))
	var group errgroup.Group
	group.SetLimit(dryRunsAtOnce)
	for i, namespace := range namespaces {
		group.Go(func() error {
			ctx, cancel := context.WithTimeout(ctx, dryRunTimeout)
			defer cancel()
			start := time.Now()
			admitted, err := r.kube.DryRunPod(ctx, samplePod(namespace))
			dryRuns[i] = dryRun{admitted, err, time.Since(start)}
			return nil
		})
	}
	_ = group.Wait()
	for i, namespace := range namespaces {
		r.judgeDryRun(objectName("Namespace", "", namespace), dryRuns[i])
	}
}

func (r *review) judgeDryRun(at string, p dryRun) {
	if p.took > slowAdmission {
		r.warn(at, "a dry run of a step's pod took %s, and each step would start that much later: "+
			"look for a webhook that does not answer", p.took.Round(time.Second))
	}
	if p.err != nil {
		if cause := store.Cause(p.err); strings.Contains(cause, "cannot create resource") {
			r.warn(at, "its admission webhooks and policies were not checked: %s", cause)
		} else {
			r.warn(at, "a dry run of a step's pod failed, as your steps may: %s", cause)
		}
		return
	}
	if lost := lostMarks(p.admitted); len(lost) > 0 {
		r.fail(at, "every step would end in Error: an admission webhook removes a pod's %s", strings.Join(lost, " and "))
	}
	for _, c := range p.admitted.Spec.Containers {
		if c.Name != sampleContainer {
			r.warn(at, "a webhook adds the container %s. "+
				"Unless it ends by itself, a step's pod is stopped and shows as Failed: have it injected as a native sidecar", c.Name)
		}
	}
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
				Resources: corev1.ResourceRequirements{Requests: small, Limits: small},
				SecurityContext: &corev1.SecurityContext{
					RunAsNonRoot: new(true), AllowPrivilegeEscalation: new(false),
					Capabilities:   &corev1.Capabilities{Drop: []corev1.Capability{"ALL"}},
					SeccompProfile: &corev1.SeccompProfile{Type: corev1.SeccompProfileTypeRuntimeDefault},
				},
			}},
		},
	}
}
