package contract

import (
	"context"
	"fmt"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	typedcore "k8s.io/client-go/kubernetes/typed/core/v1"
	"k8s.io/client-go/rest"
)

const gate = "example.com/gate"

// pod is a pod with the client that its subresources need.
type pod struct {
	*corev1.Pod
	client typedcore.PodInterface
}

func pods(config *rest.Config) resource[pod] {
	c := typedcore.NewForConfigOrDie(config).Pods(namespace)
	with := func(p *corev1.Pod, err error) (pod, error) { return pod{p, c}, err }
	return resource[pod]{
		create: func(ctx context.Context, p pod, options metav1.CreateOptions) (pod, error) {
			return with(c.Create(ctx, p.Pod, options))
		},
		get: func(ctx context.Context, name string) (pod, error) {
			return with(c.Get(ctx, name, metav1.GetOptions{}))
		},
		update: func(ctx context.Context, p pod) error { return errorOf(c.Update(ctx, p.Pod, metav1.UpdateOptions{})) },
		patch: func(ctx context.Context, name string, kind types.PatchType, patch string) error {
			return errorOf(c.Patch(ctx, name, kind, []byte(patch), metav1.PatchOptions{}))
		},
		delete: c.Delete, watch: c.Watch,
		list: func(ctx context.Context, options metav1.ListOptions) (listing, error) { return c.List(ctx, options) },
		fresh: func(meta metav1.ObjectMeta) pod {
			return pod{Pod: &corev1.Pod{ObjectMeta: meta, Spec: corev1.PodSpec{
				Containers: []corev1.Container{{Name: "main", Image: "image"}}, SchedulingGates: []corev1.PodSchedulingGate{{Name: gate}},
			}}}
		},
		describe: describePod,
	}
}

func describePod(o metav1.Object) (words []string) {
	p, ok := o.(*corev1.Pod)
	if !ok {
		p = o.(pod).Pod
	}
	if len(p.Spec.SchedulingGates) > 0 {
		words = append(words, "gated")
	}
	if p.Spec.NodeName != "" {
		words = append(words, "bound")
	}
	if seconds := p.Spec.ActiveDeadlineSeconds; seconds != nil {
		words = append(words, fmt.Sprint("deadline/", *seconds))
	}
	if p.Status.Phase != corev1.PodPending {
		words = append(words, string(p.Status.Phase))
	}
	return words
}

// strategic patches the pod that is known, by its UID.
func strategic(metadata, spec string) operation[pod] {
	return func(s *subject[pod]) error {
		return s.patch(s.ctx, s.name, types.StrategicMergePatchType, fmt.Sprintf(`{"metadata":{"uid":%q%s},"spec":{%s}}`, s.known.UID, metadata, spec))
	}
}

func deleteWithin(seconds int64) operation[pod] {
	return func(s *subject[pod]) error { return s.delete(s.ctx, s.name, *metav1.NewDeleteOptions(seconds)) }
}

// report sets a phase as a kubelet does: by UID, for a bound pod that has not ended.
func report(phase corev1.PodPhase) operation[pod] {
	return func(s *subject[pod]) error {
		p, err := s.get(s.ctx, s.name)
		if err != nil || p.Spec.NodeName == "" || p.Status.Phase == corev1.PodSucceeded {
			return err
		}
		p.UID, p.ResourceVersion, p.Status.Phase = s.known.UID, "", phase
		return errorOf(p.client.UpdateStatus(s.ctx, p.Pod, metav1.UpdateOptions{}))
	}
}

func bind(s *subject[pod]) error {
	return s.known.client.Bind(s.ctx, &corev1.Binding{
		ObjectMeta: metav1.ObjectMeta{Name: s.name, UID: s.known.UID}, Target: corev1.ObjectReference{Name: "node"},
	}, metav1.CreateOptions{})
}

var ungate = strategic("", `"schedulingGates":[{"name":"`+gate+`","$patch":"delete"}]`)

var podOperations = map[string]operation[pod]{
	"ungate":         ungate,
	"gate again":     strategic("", `"schedulingGates":[{"name":"`+gate+`"}]`),
	"release by UID": strategic(`,"$deleteFromPrimitiveList/finalizers":["`+finalizer+`"]`, ""),
	"deadline 1":     strategic("", `"activeDeadlineSeconds":1`),
	"deadline 9":     strategic("", `"activeDeadlineSeconds":9`),
	"ungate by put": func(s *subject[pod]) error {
		p := s.known.DeepCopy()
		p.Spec.SchedulingGates, p.Status = nil, corev1.PodStatus{}
		return s.update(s.ctx, pod{Pod: p})
	},
	"bind":            bind,
	"ungate and bind": func(s *subject[pod]) error { _ = ungate(s); return bind(s) },
	"run":             report(corev1.PodRunning),
	"succeed":         report(corev1.PodSucceeded),
	"delete at once":  deleteWithin(0),
	// The seconds that pass between two operations do not change what this does.
	"delete slowly": deleteWithin(600),
}

func TestPods(t *testing.T) {
	checkResource(t, pods, podOperations, map[string]string{
		"a gate holds a pod, and cannot come back": `
			create: ok, g1 gated
			create: AlreadyExists, same
			bind: Conflict, same
			ungate: ok, g2
			ungate: ok, same
			gate again: Invalid, same
			bind: ok, g2 bound
			watch: ADDED g1 gated, MODIFIED g2, MODIFIED g2 bound`,
		"a pod that is being deleted is never bound": `
			create held: ok, g1 held gated
			ungate by put: ok, g2 held
			delete: ok, g3 held deleting/0
			bind: Conflict, same
			release by UID: ok, gone
			watch: ADDED g1 held gated, MODIFIED g2 held, MODIFIED g3 held deleting/0, DELETED g3 held deleting/0`,
		"a running pod outlasts its finalizer, until the kubelet is done": `
			create held: ok, g1 held gated
			ungate and bind: ok, g2 held bound
			run: ok, g2 held bound Running
			delete: ok, g3 held deleting/30 bound Running
			release by UID: ok, g3 deleting/30 bound Running
			hold: Invalid, same
			delete at once: ok, gone
			watch: ADDED g1 held gated, MODIFIED g2 held, MODIFIED g2 held bound, MODIFIED g2 held bound Running, MODIFIED g3 held deleting/30 bound Running, MODIFIED g3 deleting/30 bound Running, MODIFIED g3 deleting/0 bound Running, DELETED g3 deleting/0 bound Running`,
		"a dry run stores nothing": `
			create as a dry run: ok, gone
			create: ok, g1 gated
			create as a dry run: AlreadyExists, same
			watch: ADDED g1 gated`,
		"a deadline only comes nearer": `
			create: ok, g1 gated
			deadline 1: ok, g2 gated deadline/1
			deadline 9: Invalid, same
			watch: ADDED g1 gated, MODIFIED g2 gated deadline/1`,
		"a stale version is refused": `
			create: ok, g1 gated
			unlabel: ok, g1 unlabelled gated
			ungate by put: Conflict, same
			delete by version: Conflict, same
			delete by UID: ok, gone
			watch: ADDED g1 gated, DELETED g1 gated`,
		"a UID keeps a late request from the next pod of that name": `
			create: ok, g1 gated
			replace: ok, g1 gated
			ungate: Invalid, same
			ungate by put: Conflict, same
			delete by UID: Conflict, same
			watch: ADDED g1 gated, MODIFIED g2 deleting/0 gated, DELETED g2 deleting/0 gated, ADDED g1 gated`,
	})
}
