package records

import (
	"encoding/json"
	"fmt"
	"io"
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"oarlock.dev/oarlock/controller/api"
	"oarlock.dev/oarlock/controller/internal/offline/runner"
)

// Files are files of workflows, and of the pods, templates and ConfigMaps that go with them, in any order.
//
// Pods are held in memory until their workflow is visited. Those in the same file as their workflow are read only with that file.
type Files struct {
	Objects runner.Files

	open  func(name string) (io.ReadCloser, error)
	names []string
	// withPods has the files that hold pods, and apart the pods whose workflow is in another file.
	withPods map[string]bool
	apart    podsByWorkflow
}

type podsByWorkflow map[types.UID][]*corev1.Pod

// head is what is read of every object.
type head struct {
	Kind     string
	Metadata struct{ UID types.UID }
	// Argo's clients leave out the kind, so a workflow is also known by its status.
	Status struct{ FinishedAt json.RawMessage }
}

// OpenFiles reads the files once, for all but the workflows.
func OpenFiles(names []string, open func(name string) (io.ReadCloser, error)) (*Files, error) {
	f := &Files{open: open, withPods: map[string]bool{}, apart: podsByWorkflow{}}
	for _, name := range names {
		pods, own := podsByWorkflow{}, []types.UID{}
		err := f.each(name, func(h *head, data json.RawMessage) error {
			switch h.Kind {
			case api.KindWorkflow:
				own = append(own, h.Metadata.UID)
				return nil
			case "Pod":
				return pods.add(data)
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
		for _, uid := range slices.Sorted(maps.Keys(pods)) {
			f.apart[uid] = append(f.apart[uid], pods[uid]...)
		}
	}
	return f, nil
}

func (all podsByWorkflow) add(data json.RawMessage) error {
	p := &corev1.Pod{}
	if err := decodeInto(data, p); err != nil {
		return fmt.Errorf("reading a Pod: %w", err)
	}
	if owner := metav1.GetControllerOf(p); owner != nil && owner.Kind == api.KindWorkflow {
		p.Status, p.ManagedFields = corev1.PodStatus{}, nil
		all[owner.UID] = append(all[owner.UID], p)
	}
	return nil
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
			err := f.each(name, func(h *head, data json.RawMessage) error {
				if h.Kind != "Pod" {
					return nil
				}
				return pods.add(data)
			})
			if err != nil {
				return err
			}
		}
		err := f.each(name, func(h *head, data json.RawMessage) error {
			if h.Kind != api.KindWorkflow {
				return nil
			}
			if r := decode(data); filter.wants(r) {
				r.Pods = slices.Concat(pods[h.Metadata.UID], f.apart[h.Metadata.UID])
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
