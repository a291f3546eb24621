package store

import (
	"context"
	"encoding/json"
	"strconv"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"oarlock.dev/oarlock/controller/api"
	"oarlock.dev/oarlock/controller/internal/pod"
	"oarlock.dev/oarlock/controller/internal/reconciler/fence"
)

// ApplyAction makes the requests of a pod action. gcGrace, if set, is the grace period for fence.Collect.
// It returns the pod as a patch left it, p itself if there was no patch, and nil if a stop had to become a deletion.
func ApplyAction(ctx context.Context, client API, p *corev1.Pod, a fence.Action, gcGrace *int64) (*corev1.Pod, error) {
	if a.Delete != fence.Keep {
		var options metav1.DeleteOptions
		switch a.Delete {
		case fence.DeleteUnchanged:
			options.Preconditions = &metav1.Preconditions{ResourceVersion: &p.ResourceVersion}
		case fence.Collect:
			options.GracePeriodSeconds = gcGrace
		}
		if err := client.DeletePod(ctx, p, options); err != nil {
			return nil, err
		}
	}
	if a.Change == (fence.PodChange{}) {
		return p, nil
	}
	after, err := client.PatchPod(ctx, p, a.Change)
	if a.Change.Stop && Denied(err) {
		// A stop sets a deadline, which moves the pod into the Terminating scope of quotas, and that may be full.
		// A webhook may refuse it too. A deletion meets no quota, and few webhooks.
		return nil, client.DeletePod(ctx, p, metav1.DeleteOptions{})
	}
	return after, err
}

// PatchPod implements API.
func (k *Kube) PatchPod(ctx context.Context, p *corev1.Pod, change fence.PodChange) (*corev1.Pod, error) {
	patch, err := encodePatch(p, change)
	if err != nil {
		return nil, err
	}
	options := metav1.PatchOptions{FieldValidation: metav1.FieldValidationIgnore}
	return trimmed(k.core.Pods(p.Namespace).Patch(ctx, p.Name, types.StrategicMergePatchType, patch, options))
}

// DeletePod implements API.
func (k *Kube) DeletePod(ctx context.Context, p *corev1.Pod, options metav1.DeleteOptions) error {
	conditions := metav1.Preconditions{UID: &p.UID}
	if options.Preconditions != nil {
		conditions.ResourceVersion = options.Preconditions.ResourceVersion
	}
	options.Preconditions = &conditions
	return k.core.Pods(p.Namespace).Delete(ctx, p.Name, options)
}

type podPatch struct {
	Metadata struct {
		UID              types.UID          `json:"uid"`
		Labels           map[string]*string `json:"labels,omitempty"`
		Annotations      map[string]string  `json:"annotations,omitempty"`
		AddFinalizers    []string           `json:"finalizers,omitempty"`
		RemoveFinalizers []string           `json:"$deleteFromPrimitiveList/finalizers,omitempty"`
		ManagedFields    []struct{}         `json:"managedFields,omitempty"`
	} `json:"metadata"`
	Spec struct {
		SchedulingGates       []listDeletion `json:"schedulingGates,omitempty"`
		ActiveDeadlineSeconds int64          `json:"activeDeadlineSeconds,omitempty"`
	} `json:"spec,omitzero"`
}

type listDeletion struct {
	Name      string `json:"name"`
	Directive string `json:"$patch"`
}

// encodePatch returns a change as a strategic merge patch. The patch sets the pod's UID. A UID cannot be changed,
// so the API server refuses the patch for any other pod of the same name.
func encodePatch(of *corev1.Pod, c fence.PodChange) ([]byte, error) {
	var p podPatch
	p.Metadata.UID = of.UID
	p.Metadata.Labels, p.Metadata.Annotations = map[string]*string{}, map[string]string{}
	mark := func(key, value string) {
		if pod.HasRoomForMarks(of) {
			p.Metadata.Annotations[key] = value
		} else {
			p.Metadata.Labels[key] = &value
		}
	}
	if c.Ungate {
		p.Spec.SchedulingGates = []listDeletion{{api.SchedulingGate, "delete"}}
		mark(api.AnnotationAdmitted, "true")
		// With field tracking off, every later write to the pod costs the API server far less.
		p.Metadata.ManagedFields = []struct{}{{}}
	}
	if c.Stop {
		p.Spec.ActiveDeadlineSeconds = 1
	}
	if c.StoppedAt != 0 {
		mark(pod.AnnotationStoppedAt, strconv.FormatInt(c.StoppedAt, 10))
	}
	if c.Exited != "" {
		p.Metadata.Annotations[api.AnnotationExited] = c.Exited
	}
	if c.Adopt {
		p.Metadata.AddFinalizers = []string{api.Finalizer}
		mark(api.AnnotationAdmitted, "true")
	}
	if c.HandBack {
		p.Metadata.RemoveFinalizers = []string{api.Finalizer}
	}
	if c.Complete {
		p.Metadata.RemoveFinalizers = []string{api.Finalizer, api.ArgoFinalizer}
		p.Metadata.Labels[api.LabelCompleted] = new("true")
	}
	if c.Shard != "" {
		p.Metadata.Labels[api.LabelShard] = &c.Shard
	}
	if c.Unwatch {
		p.Metadata.Labels[api.LabelShard] = nil
	}
	return json.Marshal(&p)
}

// PodMarks is a merge patch of the metadata that says whose a pod is. A label or annotation that is nil is removed,
// and a list that is set takes the place of the pod's.
type PodMarks struct {
	Labels      map[string]*string      `json:"labels,omitempty"`
	Annotations map[string]*string      `json:"annotations,omitempty"`
	Owners      []metav1.OwnerReference `json:"ownerReferences,omitempty"`
	Finalizers  []string                `json:"finalizers,omitempty"`
}

// SetLabel adds what gives p's label the value, unless it has that already. The empty value removes the label.
func (m *PodMarks) SetLabel(p *corev1.Pod, key, value string) {
	if p.Labels[key] == value {
		return
	}
	if m.Labels == nil {
		m.Labels = map[string]*string{}
	}
	m.Labels[key] = nil
	if value != "" {
		m.Labels[key] = new(value)
	}
}

// Empty reports whether the patch changes nothing.
func (m PodMarks) Empty() bool {
	return len(m.Labels)+len(m.Annotations)+len(m.Owners)+len(m.Finalizers) == 0
}

// metadataPatch is the metadata in a merge patch. The UID is a condition, and so is the resourceVersion if it is set.
type metadataPatch struct {
	UID             types.UID `json:"uid"`
	ResourceVersion string    `json:"resourceVersion,omitempty"`
	PodMarks
}

// MarkPod implements API.
func (k *Kube) MarkPod(ctx context.Context, p *corev1.Pod, marks PodMarks) (*corev1.Pod, error) {
	patch, err := json.Marshal(map[string]metadataPatch{"metadata": {p.UID, p.ResourceVersion, marks}})
	if err != nil {
		return nil, err
	}
	return trimmed(k.core.Pods(p.Namespace).Patch(ctx, p.Name, types.MergePatchType, patch, metav1.PatchOptions{}))
}
