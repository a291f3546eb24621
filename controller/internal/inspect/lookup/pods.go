package lookup

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/validation"

	"oarlock.dev/oarlock/controller/api"
	"oarlock.dev/oarlock/controller/internal/store"
)

const (
	// maxNamesInSelector keeps a request's URL short. For more workflows, the pods of all are listed.
	maxNamesInSelector = 50
	// eventPage bounds the Events of other workflows' pods that are in memory at once.
	eventPage = 5000
	// lateEvent is how long after a workflow's end an Event may still be about one of its pods. A kubelet sends them in the background.
	lateEvent = 10 * time.Second
)

func (f *Finder) addPods(ctx context.Context, namespace string, all []*Found) error {
	var names []string
	byKey := map[store.Key]*Found{}
	for _, found := range all {
		// No pod can bear any other name in its label.
		if name := found.Workflow.Name; len(validation.IsValidLabelValue(name)) == 0 {
			names, byKey[found.object.Key()] = append(names, name), found
		}
	}
	selector := api.LabelWorkflow
	if len(names) == 0 {
		return nil
	} else if len(names) <= maxNamesInSelector {
		selector += " in (" + strings.Join(names, ",") + ")"
	}
	list, err := f.kube.Core().Pods(namespace).List(ctx, metav1.ListOptions{LabelSelector: selector})
	if apierrors.IsForbidden(err) {
		for _, found := range all {
			found.PodsForbidden = true
		}
		return nil
	} else if err != nil {
		return fmt.Errorf("listing pods: %w", err)
	}
	for i := range list.Items {
		if found := byKey[store.WorkflowOf(&list.Items[i])]; found != nil {
			found.Pods = append(found.Pods, &list.Items[i])
		}
	}
	return nil
}

// addEvents lists the Events of all pods in the namespace. A list for each pod would cost the API server as much each time,
// since it has no index of Events.
func (f *Finder) addEvents(ctx context.Context, namespace string, all []*Found) error {
	owners := indexPods(all)
	events := map[*Found][]corev1.Event{}
	for options := (metav1.ListOptions{FieldSelector: "involvedObject.kind=Pod", Limit: eventPage}); len(owners.byName) > 0; {
		page, err := f.kube.Core().Events(namespace).List(ctx, options)
		if apierrors.IsForbidden(err) {
			return nil
		} else if err != nil {
			return fmt.Errorf("listing Events: %w", err)
		}
		for _, event := range page.Items {
			if found := owners.of(&event); found != nil {
				events[found] = append(events[found], event)
			}
		}
		if options.Continue = page.Continue; page.Continue == "" {
			break
		}
	}
	for _, found := range all {
		found.Events = append([]corev1.Event{}, events[found]...)
		slices.SortStableFunc(found.Events, func(a, b corev1.Event) int { return a.CreationTimestamp.Compare(b.CreationTimestamp.Time) })
	}
	return nil
}

// podOwners says which workflow a pod is of, even if the pod is gone.
type podOwners struct {
	byUID map[types.UID]*Found
	// byName has several workflows, oldest first, where they had the same name.
	byName map[types.NamespacedName][]*Found
}

func indexPods(oldestFirst []*Found) podOwners {
	owners := podOwners{map[types.UID]*Found{}, map[types.NamespacedName][]*Found{}}
	for _, found := range oldestFirst {
		wf := found.Workflow
		add := func(name string) {
			key := types.NamespacedName{Namespace: wf.Namespace, Name: name}
			owners.byName[key] = append(owners.byName[key], found)
		}
		for _, p := range found.Pods {
			owners.byUID[p.UID] = found
			add(p.Name)
		}
		for _, node := range wf.Status.Nodes {
			if node.Type.RunsPod() {
				add(wf.PodName(node))
			}
		}
	}
	return owners
}

// of returns the workflow whose pod an Event is about, or nil. Only an Event in the pod's own namespace counts.
func (o podOwners) of(event *corev1.Event) *Found {
	candidates := o.byName[types.NamespacedName{Namespace: event.Namespace, Name: event.InvolvedObject.Name}]
	if found := o.byUID[event.InvolvedObject.UID]; slices.Contains(candidates, found) {
		return found
	}
	// A workflow that is submitted again under its name has pods of the same names, so the time has to tell.
	at := event.CreationTimestamp.Time
	for _, found := range slices.Backward(candidates) {
		wf := found.Workflow
		if end := wf.Status.FinishedAt; !at.Before(wf.CreationTimestamp.Time) && (end.IsZero() || !at.After(end.Add(lateEvent))) {
			return found
		}
	}
	return nil
}
