package apimodel

import (
	jsonpatch "gopkg.in/evanphx/json-patch.v4"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/strategicpatch"
	"k8s.io/apimachinery/pkg/util/validation/field"
)

// Patch changes an object, with the libraries that a real server uses.
func (s *Server) Patch(user string, key Key, kind types.PatchType, patch []byte) (Object, error) {
	old := s.Get(key)
	if old == nil {
		return nil, notFound(key)
	}
	subject := old
	pod, isPod := old.(*corev1.Pod)
	if isPod {
		subject = changeable(pod)
	}
	text, err := apply(key, subject, kind, patch)
	if err != nil {
		return nil, err
	}
	next, err := decode(key.Resource, text)
	if err != nil {
		return nil, err
	}
	if isPod {
		patched := next.(*corev1.Pod)
		if patched.Size() != changeable(patched).Size() {
			return nil, unmodelled("patches to a pod other than of its metadata, gates and deadline")
		}
		gates, deadline := patched.Spec.SchedulingGates, patched.Spec.ActiveDeadlineSeconds
		patched.Spec = pod.Spec
		patched.Spec.SchedulingGates, patched.Spec.ActiveDeadlineSeconds = gates, deadline
	}
	return s.replace(user, key, old, next)
}

// changeable returns the part of a pod that can be patched. The whole would take five times as long.
func changeable(p *corev1.Pod) *corev1.Pod {
	return &corev1.Pod{TypeMeta: p.TypeMeta, ObjectMeta: p.ObjectMeta, Spec: corev1.PodSpec{
		SchedulingGates: p.Spec.SchedulingGates, ActiveDeadlineSeconds: p.Spec.ActiveDeadlineSeconds,
	}}
}

func apply(key Key, subject Object, kind types.PatchType, patch []byte) (text []byte, err error) {
	text = encodeJSON(subject)
	switch {
	case kind == types.MergePatchType:
		text, err = jsonpatch.MergePatch(text, patch)
	case kind == types.StrategicMergePatchType && !isCustom(key.Resource):
		text, err = strategicMerge(text, patch, subject)
	case kind == types.JSONPatchType:
		var steps jsonpatch.Patch
		if steps, err = jsonpatch.DecodePatch(patch); err != nil {
			break
		}
		if text, err = steps.Apply(text); err != nil {
			return nil, invalid(key, field.Invalid(field.NewPath("patch"), "", err.Error()))
		}
	default:
		return nil, unmodelled(string(kind) + " for " + key.Resource)
	}
	if err != nil {
		return nil, apierrors.NewBadRequest(err.Error())
	}
	return text, nil
}

func strategicMerge(text, patch []byte, schema Object) ([]byte, error) {
	var original, changes map[string]any
	if err := JSON.Unmarshal(text, &original); err != nil {
		return nil, err
	}
	if err := JSON.Unmarshal(patch, &changes); err != nil {
		return nil, err
	}
	merged, err := strategicpatch.StrategicMergeMapPatch(original, changes, schema)
	if err != nil {
		return nil, err
	}
	return JSON.Marshal(merged)
}
