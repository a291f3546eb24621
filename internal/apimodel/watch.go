package apimodel

import (
	"cmp"
	"slices"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/sharding"
	"k8s.io/apimachinery/pkg/watch"
)

// A selection is the scope of a list or a watch. An empty namespace or selector leaves nothing out.
type selection struct {
	resource, namespace string
	labels              labels.Selector
	fields              fields.Selector
	shards              sharding.Selector
}

func (s selection) holds(key Key, v *version) bool {
	return v != nil && key.Resource == s.resource && (s.namespace == "" || key.Namespace == s.namespace) &&
		(s.labels == nil || s.labels.Matches(labels.Set(v.GetLabels()))) &&
		(s.fields == nil || s.fields.Matches(fieldsOf(key, v.Object))) &&
		(s.shards == nil || must(s.shards.Matches(v.Object)))
}

// fieldsOf returns the fields by which an object can be selected. With no object it only names them.
func fieldsOf(key Key, o Object) fields.Set {
	set := fields.Set{"metadata.name": key.Name, "metadata.namespace": key.Namespace}
	if key.Resource == Events {
		event, _ := o.(*corev1.Event)
		event = cmp.Or(event, &corev1.Event{})
		set["involvedObject.kind"], set["reason"] = event.InvolvedObject.Kind, event.Reason
	}
	return set
}

func (s selection) from(objects map[Key]*version) (selected []*version) {
	for key, v := range objects {
		if s.holds(key, v) {
			selected = append(selected, v)
		}
	}
	slices.SortFunc(selected, func(a, b *version) int {
		return cmp.Or(cmp.Compare(a.GetNamespace(), b.GetNamespace()), cmp.Compare(a.GetName(), b.GetName()))
	})
	return selected
}

// An event is a change, as the history keeps it.
type event struct {
	key           Key
	revision      string
	before, after *version
	left          *version
}

// lastSeen is what a watcher is shown when an object stops matching its selector: the old content with the new version.
func (e *event) lastSeen() *version {
	if e.left == nil {
		e.left = &version{Object: clone(e.before.Object)}
		e.left.SetResourceVersion(e.revision)
	}
	return e.left
}

type watcher struct {
	selection
	format format
	send   func(any)
}

func (w *watcher) offer(e *event) {
	if e.key.Resource != w.resource {
		return
	}
	switch was, is := w.holds(e.key, e.before), w.holds(e.key, e.after); {
	case was && is:
		w.show(watch.Modified, e.after)
	case is:
		w.show(watch.Added, e.after)
	case was:
		w.show(watch.Deleted, e.lastSeen())
	}
}

func (w *watcher) show(kind watch.EventType, v *version) {
	w.send(frame(kind, v.encode(w.format), w.format))
}

// watch sends every change after a revision. From zero, it begins with the objects that there are.
func (s *Server) watch(w *watcher, after int64) (stop func()) {
	switch {
	case after == 0:
		for _, v := range w.from(s.objects) {
			w.show(watch.Added, v)
		}
	case after < s.compacted:
		w.send(frame(watch.Error, encodeStatus(apierrors.NewResourceExpired("too old resource version").Status(), w.format), w.format))
		w.send(nil)
		return func() {}
	default:
		for _, e := range s.history[after-s.compacted:] {
			w.offer(e)
		}
	}
	s.watchers = append(s.watchers, w)
	return func() { s.watchers = slices.DeleteFunc(s.watchers, func(other *watcher) bool { return other == w }) }
}
