package cron

import (
	"cmp"
	"maps"
	"slices"
	"strconv"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"oarlock.dev/oarlock/controller/api"
	"oarlock.dev/oarlock/controller/internal/store"
)

// A child is a summary of one of a CronWorkflow's workflows.
type child struct {
	key             store.Key
	resourceVersion string
	// scheduled is its scheduled time, or zero if a person submitted it.
	scheduled time.Time
	// phase and finishedAt are set once it has finished.
	phase      api.Phase
	finishedAt time.Time

	// held says that it has api.LabelHeld, and so runs only if its CronWorkflow lists it.
	held                    bool
	deleting, awaitsArchive bool
	// waiting names it, if nothing but the hold keeps it from running. Every replica keeps this, so it is small,
	// except on the replica that created the workflow (Cache.keepContent).
	waiting *store.Object
}

func childOf(wf *store.Object) child {
	c := child{
		key: wf.Key(), resourceVersion: wf.ResourceVersion, held: wf.Labels[api.LabelHeld] != "",
		deleting: wf.DeletionTimestamp != nil, awaitsArchive: wf.Labels[api.LabelArchiving] == api.ArchivePending,
	}
	if c.held && !c.deleting && wf.Labels[api.LabelCompleted] != "true" {
		c.waiting = &store.Object{ObjectMeta: metav1.ObjectMeta{
			Namespace: wf.Namespace, Name: wf.Name, UID: wf.UID, ResourceVersion: wf.ResourceVersion, CreationTimestamp: wf.CreationTimestamp,
			Labels: map[string]string{api.LabelInstanceID: wf.Labels[api.LabelInstanceID]},
		}}
	}
	if name, at := splitName(wf); name == parentOf(wf).Name {
		c.scheduled = at
	}
	if phase := api.Phase(wf.Labels[api.LabelPhase]); wf.Labels[api.LabelCompleted] == "true" && phase.Completed() {
		// The metadata of one that Argo finished does not say when. Its creation time will do, as it is older than any of ours.
		c.phase, c.finishedAt = phase, cmp.Or(api.EndingOf(&wf.ObjectMeta).At, wf.CreationTimestamp.UTC())
	}
	return c
}

// splitName takes apart a name of the form CRON-SECONDS. A generated name has no scheduled time, even if it ends in digits.
func splitName(wf *store.Object) (cron string, scheduled time.Time) {
	dash := strings.LastIndexByte(wf.Name, '-')
	seconds, err := strconv.ParseInt(wf.Name[dash+1:], 10, 64)
	if dash < 0 || err != nil || wf.GenerateName != "" {
		return wf.Name, time.Time{}
	}
	return wf.Name[:dash], time.Unix(seconds, 0).UTC()
}

// parentOf names a workflow's CronWorkflow. The UID is empty if it has none. Deleting a CronWorkflow
// with --cascade=orphan strips the owner reference, but the label of a held workflow still has the UID.
func parentOf(wf *store.Object) store.Key {
	if owner := metav1.GetControllerOfNoCopy(wf); owner != nil && owner.Kind == api.KindCronWorkflow {
		return store.Key{Namespace: wf.Namespace, Name: owner.Name, UID: owner.UID}
	}
	name, _ := splitName(wf)
	return store.Key{Namespace: wf.Namespace, Name: name, UID: types.UID(wf.Labels[api.LabelHeld])}
}

func (c child) version() store.Version { return store.VersionOf(c.resourceVersion) }

func (c child) finished() bool { return c.phase != "" }

func (c child) reference() corev1.ObjectReference {
	return corev1.ObjectReference{
		APIVersion: api.APIVersion, Kind: api.KindWorkflow,
		Namespace: c.key.Namespace, Name: c.key.Name, UID: c.key.UID, ResourceVersion: c.resourceVersion,
	}
}

// childSet is the children of one CronWorkflow.
type childSet map[types.UID]child

// anyHeldBetween reports whether a workflow is held for a scheduled time that lies between two times.
func (s childSet) anyHeldBetween(from, to time.Time) bool {
	return slices.ContainsFunc(s.sorted(), func(c child) bool { return c.held && c.scheduled.After(from) && c.scheduled.Before(to) })
}

// sorted returns them by name, which is also the order of their scheduled times.
func (s childSet) sorted() []child {
	return slices.SortedFunc(maps.Values(s), func(a, b child) int {
		return cmp.Or(strings.Compare(a.key.Name, b.key.Name), cmp.Compare(a.key.UID, b.key.UID))
	})
}

// childSets holds a set for each CronWorkflow that has any.
type childSets map[store.Key]childSet

func (s childSets) put(parent store.Key, c child) {
	if s[parent] == nil {
		s[parent] = childSet{}
	}
	s[parent][c.key.UID] = c
}

func (s childSets) remove(parent store.Key, uid types.UID) {
	if delete(s[parent], uid); len(s[parent]) == 0 {
		delete(s, parent)
	}
}
