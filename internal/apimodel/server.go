package apimodel

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"strconv"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/validation"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/validation/field"
)

// A Server is the state of the API server. Each write names the user that makes it.
type Server struct {
	// Changed is told of every change, and must not make one itself.
	Changed func(Change)
	// Admit stands for the mutating webhooks. It may change next, but nothing that next shares with old,
	// or refuse the write. old is nil for a creation, and next for a deletion.
	Admit func(user string, key Key, old, next Object) error
	// Refused is told of every request over HTTP that fails.
	Refused func(user, method string, key Key, err error)
	// Staleness says by how many changes a list that accepts any version is behind.
	Staleness func() int
	// Sharded is the feature gate ShardedListAndWatch. Without it a shardSelector is ignored.
	Sharded bool

	random  *rand.Rand
	objects map[Key]*version
	// history holds the changes after revision compacted.
	history   []*event
	compacted int64
	watchers  []*watcher
}

// A Change is one write. Before is nil for a creation, and After for a removal.
type Change struct {
	Key
	User          string
	Before, After Object
}

// NewServer returns an empty server, which draws UIDs and generated names from random.
func NewServer(random *rand.Rand) *Server {
	return &Server{
		Changed: func(Change) {}, Refused: func(string, string, Key, error) {}, Staleness: func() int { return 0 },
		Admit:  func(string, Key, Object, Object) error { return nil },
		random: random, objects: map[Key]*version{}, compacted: 1,
	}
}

// Revision is that of the latest change.
func (s *Server) Revision() int64 { return s.compacted + int64(len(s.history)) }

// Compact forgets the history, as a restart does. A watch from before it is told to list again.
func (s *Server) Compact() { s.CompactTo(s.Revision()) }

// CompactTo forgets the history up to a revision.
func (s *Server) CompactTo(revision int64) {
	if revision > s.compacted {
		s.compacted, s.history = revision, slices.Clone(s.history[revision-s.compacted:])
	}
}

// Restore stores an object as it is, like a write to a real server's etcd. It takes the object over.
func (s *Server) Restore(user, resource string, o Object) { s.commit(user, KeyOf(resource, o), o) }

// Get returns an object, or nil.
func (s *Server) Get(key Key) Object { return s.objects[key].object() }

// All returns a resource's objects, in the order of their names.
func (s *Server) All(resource string) (all []Object) {
	for _, v := range (selection{resource: resource}).from(s.objects) {
		all = append(all, v.Object)
	}
	return all
}

// commit stores next, or removes the object if that is nil.
func (s *Server) commit(user string, key Key, next Object) {
	e := &event{key: key, before: s.objects[key], revision: strconv.FormatInt(s.Revision()+1, 10)}
	if next == nil {
		delete(s.objects, key)
	} else {
		next.SetResourceVersion(e.revision)
		e.after = &version{Object: next}
		s.objects[key] = e.after
	}
	s.history = append(s.history, e)
	for _, w := range s.watchers {
		w.offer(e)
	}
	s.Changed(Change{Key: key, User: user, Before: e.before.object(), After: next})
}

// Now is the present as an object holds it.
func Now() metav1.Time { return metav1.NewTime(time.Now().Truncate(time.Second)) }

// Create stores a new object, which it takes over.
func (s *Server) Create(user, resource string, o Object) (Object, error) {
	if err := s.prepare(user, resource, o); err != nil {
		return nil, err
	}
	s.commit(user, KeyOf(resource, o), o)
	return o, nil
}

// prepare is all of a creation but the storing, and so is a dry run.
func (s *Server) prepare(user, resource string, o Object) error {
	meta := metaOf(o)
	if meta.Name == "" {
		meta.Name = fmt.Sprintf("%s%05x", meta.GenerateName, s.random.Uint32N(1<<20))
	}
	if err := s.Admit(user, KeyOf(resource, o), nil, o); err != nil {
		return err
	}
	key := KeyOf(resource, o)
	if meta.ResourceVersion != "" {
		return apierrors.NewInternalError(errors.New("resourceVersion should not be set on objects to be created"))
	}
	o.GetObjectKind().SetGroupVersionKind(kinds[resource])
	meta.UID = types.UID(fmt.Sprintf("%016x", s.random.Uint64()))
	meta.CreationTimestamp, meta.DeletionTimestamp, meta.DeletionGracePeriodSeconds = Now(), nil, nil
	meta.ManagedFields, meta.Generation = nil, 0
	if resource == Workflows {
		meta.ManagedFields = []metav1.ManagedFieldsEntry{{Manager: user, Operation: metav1.ManagedFieldsOperationUpdate}}
	}
	if resource == Pods || isCustom(resource) {
		meta.Generation = 1
	}
	faults := checkAnnotations(meta)
	if p, ok := o.(*corev1.Pod); ok {
		faults = append(faults, admitPod(p)...)
	}
	switch {
	case len(faults) > 0:
		return invalid(key, faults...)
	case s.objects[key] != nil:
		return apierrors.NewAlreadyExists(key.groupResource(), key.Name)
	}
	return nil
}

// Update replaces an object, on the condition of the UID and version that next names. It takes next over.
func (s *Server) Update(user, resource string, next Object) (Object, error) {
	key := KeyOf(resource, next)
	old := s.Get(key)
	switch uid := next.GetUID(); {
	case old == nil && resource != Leases:
		return nil, notFound(key)
	case uid != "" && (old == nil || uid != old.GetUID()):
		return nil, conflict(key, "Precondition failed: UID in precondition: "+string(uid))
	case old == nil:
		next.SetResourceVersion("")
		return s.Create(user, resource, next)
	case next.GetResourceVersion() == "" && (resource == Leases || isCustom(resource)):
		return nil, invalid(key, field.Invalid(field.NewPath("metadata", "resourceVersion"), 0, "must be specified for an update"))
	}
	return s.replace(user, key, old, next)
}

// replace is the part that an update and a patch share.
func (s *Server) replace(user string, key Key, old, next Object) (Object, error) {
	if err := s.Admit(user, key, old, next); err != nil {
		return nil, err
	}
	was, meta := metaOf(old), metaOf(next)
	meta.ResourceVersion = cmp.Or(meta.ResourceVersion, was.ResourceVersion)
	if meta.ResourceVersion != was.ResourceVersion {
		return nil, conflict(key, "the object has been modified; please apply your changes to the latest version and try again")
	}
	next.GetObjectKind().SetGroupVersionKind(kinds[key.Resource])
	meta.UID, meta.Generation, meta.CreationTimestamp = cmp.Or(meta.UID, was.UID), was.Generation, was.CreationTimestamp
	// One empty entry turns the tracking of fields off for good. Who owns which field is not modelled.
	if slices.Equal(meta.ManagedFields, []metav1.ManagedFieldsEntry{{}}) {
		meta.ManagedFields = nil
	} else {
		meta.ManagedFields = was.ManagedFields
	}
	meta.DeletionTimestamp = cmp.Or(was.DeletionTimestamp, meta.DeletionTimestamp)
	meta.DeletionGracePeriodSeconds = cmp.Or(meta.DeletionGracePeriodSeconds, was.DeletionGracePeriodSeconds)

	faults := checkMetadata(was, meta)
	var same bool
	switch next := next.(type) {
	case *corev1.Pod:
		var podFaults field.ErrorList
		same, podFaults = revisePod(old.(*corev1.Pod), next)
		faults = append(faults, podFaults...)
	case *Custom:
		same = maps.EqualFunc(old.(*Custom).Fields, next.Fields, SameJSON)
	default:
		same = bytes.Equal(s.objects[key].encode(asProtobuf), encodeProtobuf(next))
	}
	if !same && meta.Generation > 0 {
		meta.Generation++
	}
	switch {
	case len(faults) > 0:
		return nil, invalid(key, faults...)
	case was.DeletionTimestamp != nil && len(meta.Finalizers) == 0 && *was.DeletionGracePeriodSeconds == 0:
		// Watchers are shown the object as it was before this write.
		s.commit(user, key, nil)
	case !same || !bytes.Equal(must(was.Marshal()), must(meta.Marshal())):
		s.commit(user, key, next)
	}
	return next, nil
}

func checkAnnotations(meta *metav1.ObjectMeta) field.ErrorList {
	if validation.ValidateAnnotationsSize(meta.Annotations) == nil {
		return nil
	}
	return field.ErrorList{field.TooLong(field.NewPath("metadata", "annotations"), "", validation.TotalAnnotationSizeLimitB)}
}

func checkMetadata(was, meta *metav1.ObjectMeta) field.ErrorList {
	faults := checkAnnotations(meta)
	if meta.UID != was.UID {
		faults = append(faults, field.Invalid(field.NewPath("metadata", "uid"), meta.UID, "field is immutable"))
	}
	if was.DeletionTimestamp != nil {
		faults = append(faults, validation.ValidateNoNewFinalizers(meta.Finalizers, was.Finalizers, field.NewPath("metadata", "finalizers"))...)
	}
	return faults
}

// Delete removes an object, or marks it if it has a finalizer or a grace period.
func (s *Server) Delete(user string, key Key, options metav1.DeleteOptions) error {
	old := s.Get(key)
	if old == nil {
		return notFound(key)
	}
	if c := options.Preconditions; c != nil &&
		(c.UID != nil && *c.UID != old.GetUID() || c.ResourceVersion != nil && *c.ResourceVersion != old.GetResourceVersion()) {
		return conflict(key, "the precondition does not match the record")
	}
	if policy := options.PropagationPolicy; policy != nil && *policy != metav1.DeletePropagationBackground {
		return unmodelled("propagation policy " + string(*policy))
	}
	next := clone(old)
	meta := metaOf(next)
	if p, ok := next.(*corev1.Pod); ok {
		markPodDeleted(p, options.GracePeriodSeconds)
	} else if len(meta.Finalizers) > 0 && meta.DeletionTimestamp == nil {
		meta.DeletionTimestamp, meta.DeletionGracePeriodSeconds = new(Now()), new(int64(0))
	}
	if old.GetDeletionTimestamp() == nil && meta.Generation > 0 {
		meta.Generation++
	}
	grace, was := meta.DeletionGracePeriodSeconds, old.GetDeletionGracePeriodSeconds()
	marks := grace != nil && (was == nil || *was != *grace)
	// No webhook hears of a deletion that leaves a grace period running as it was.
	if marks || grace == nil || *grace == 0 {
		if err := s.Admit(user, key, old, nil); err != nil {
			return err
		}
	}
	if marks {
		s.commit(user, key, next)
	}
	if len(meta.Finalizers) == 0 && (grace == nil || *grace == 0) {
		s.commit(user, key, nil)
	}
	return nil
}

// list returns the selected objects and the revision that they are from.
func (s *Server) list(selected selection, anyVersion bool) ([]*version, int64) {
	objects, revision := s.objects, s.Revision()
	if anyVersion {
		objects = maps.Clone(objects)
		for _, e := range slices.Backward(s.history[max(0, len(s.history)-s.Staleness()):]) {
			objects[e.key], revision = e.before, revision-1
			if e.before == nil {
				delete(objects, e.key)
			}
		}
	}
	return selected.from(objects), revision
}

func notFound(key Key) error { return apierrors.NewNotFound(key.groupResource(), key.Name) }

func conflict(key Key, why string) error {
	return apierrors.NewConflict(key.groupResource(), key.Name, errors.New(why))
}

func invalid(key Key, faults ...*field.Error) error {
	return apierrors.NewInvalid(kinds[key.Resource].GroupKind(), key.Name, faults)
}

// Denied returns what a client is told when a webhook refuses its write, and gives no status code.
func Denied(webhook, words string) error {
	return &apierrors.StatusError{ErrStatus: metav1.Status{
		Status: metav1.StatusFailure, Code: 400, Message: fmt.Sprintf("admission webhook %q denied the request: %s", webhook, words),
	}}
}

// ReasonUnmodelled marks the refusal of a request that a real server might have carried out.
const ReasonUnmodelled metav1.StatusReason = "Unmodelled"

func unmodelled(what string) error {
	return &apierrors.StatusError{ErrStatus: metav1.Status{
		Status: metav1.StatusFailure, Code: 501, Reason: ReasonUnmodelled, Message: "the model of the API server lacks " + what,
	}}
}
