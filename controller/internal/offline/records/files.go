package records

import (
	"encoding/json"
	"fmt"
	"io"
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"oarlock.dev/oarlock/controller/api"
	"oarlock.dev/oarlock/controller/internal/offline/runner"
)

// Files are files of workflows, and of the pods, templates and ConfigMaps that go with them, in any order.
//
// Pods are the one thing that is held in memory: those of one file at a time, and all whose workflow is in another file.
type Files struct {
	Objects runner.Files

	open func(name string) (io.ReadCloser, error)
	// names are the files that hold workflows, and withPods those that also hold pods of theirs.
	names    []string
	withPods map[string]bool
	apart    podsByWorkflow
}

type podsByWorkflow map[types.UID][]json.RawMessage

// head is what is read of every object.
type head struct {
	Kind     string
	Metadata struct {
		UID             types.UID
		OwnerReferences []metav1.OwnerReference
	}
	// Argo's clients leave out the kind, so a workflow is also known by its status.
	Status struct{ FinishedAt json.RawMessage }
}

// OpenFiles reads the files once, for all but the workflows.
func OpenFiles(names []string, open func(name string) (io.ReadCloser, error)) (*Files, error) {
	f := &Files{open: open, withPods: map[string]bool{}, apart: podsByWorkflow{}}
	for _, name := range names {
		pods, own := podsByWorkflow{}, []types.UID{}
		err := f.each(name, func(h *head, data json.RawMessage) error {
			if pods.add(h, data); h.Kind == api.KindWorkflow {
				own = append(own, h.Metadata.UID)
			}
			return f.Objects.Add(h.Kind, data)
		})
		if err != nil {
			return nil, err
		}
		if len(own) > 0 {
			f.names, f.withPods[name] = append(f.names, name), len(pods) > 0
		}
		for _, uid := range own {
			delete(pods, uid)
		}
		for uid, more := range pods {
			f.apart[uid] = append(f.apart[uid], more...)
		}
	}
	return f, nil
}

// add keeps an object if it is a workflow's pod.
func (all podsByWorkflow) add(h *head, data json.RawMessage) {
	for _, owner := range h.Metadata.OwnerReferences {
		if h.Kind == "Pod" && owner.Kind == api.KindWorkflow {
			all[owner.UID] = append(all[owner.UID], data)
		}
	}
}

func (f *Files) each(name string, visit func(*head, json.RawMessage) error) error {
	file, err := f.open(name)
	if err != nil {
		return err
	}
	defer file.Close()
	return eachObject(name, file, func(data json.RawMessage) error {
		var h head
		_ = json.Unmarshal(data, &h) // What is no object is of no kind.
		if h.Kind == "" && h.Status.FinishedAt != nil {
			h.Kind = api.KindWorkflow
		}
		return visit(&h, data)
	})
}

// Each visits the workflows, in the order of the files.
func (f *Files) Each(filter Filter, visit Visitor) error {
	for _, name := range f.names {
		pods := podsByWorkflow{}
		if f.withPods[name] {
			if err := f.each(name, func(h *head, data json.RawMessage) error { pods.add(h, data); return nil }); err != nil {
				return err
			}
		}
		err := f.each(name, func(h *head, data json.RawMessage) error {
			if h.Kind != api.KindWorkflow {
				return nil
			}
			if r := decode(data); filter.wants(r) {
				for _, data := range slices.Concat(pods[h.Metadata.UID], f.apart[h.Metadata.UID]) {
					r.addPod(data)
				}
				visit(r)
			}
			return nil
		})
		if err != nil {
			return err
		}
	}
	return nil
}

// addPod leaves out the pod's status, which a replay does not read.
func (r *Record) addPod(data json.RawMessage) {
	var parts struct {
		Metadata metav1.ObjectMeta
		Spec     json.RawMessage
	}
	p := &corev1.Pod{}
	err := json.Unmarshal(data, &parts)
	if p.ObjectMeta = parts.Metadata; err == nil {
		err = decodeInto(parts.Spec, &p.Spec)
	}
	if r.Pods = append(r.Pods, p); err != nil {
		r.Damage = fmt.Errorf("pod %s: %w", p.Name, err)
	}
}
