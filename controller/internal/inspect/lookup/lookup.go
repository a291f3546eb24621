// Package lookup finds workflows by name and by label, in a cluster and in its archive, with their pods and the Events
// of those. It is behind `oarlock why`, `timeline` and `diff`.
//
// It only reads, with the caller's own permissions, and gives all that those allow. It opens the database only when the
// cluster may not have the whole answer, and tries to only once.
package lookup

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/rest"

	"oarlock.dev/oarlock/controller/api"
	"oarlock.dev/oarlock/controller/internal/persistence/archive"
	"oarlock.dev/oarlock/controller/internal/store"
)

const (
	// Latest stands for the name of the workflow that was created last.
	Latest = "@latest"
	// maxArchived bounds the workflows that Many takes from the archive.
	maxArchived = 100
)

// Found is a workflow, with what else the cluster knows of it.
type Found struct {
	// Workflow has its nodes expanded, and loaded from the database if they are offloaded.
	Workflow *api.Workflow
	// Pods are those that still exist. PodsForbidden says that there may be some, which the caller may not list.
	Pods          []*corev1.Pod
	PodsForbidden bool
	// Events are those of its pods, even of the ones that are gone, oldest first. They are nil if they may not be listed.
	Events []corev1.Event
	// Archived says that the workflow came from the archive.
	Archived bool
	// Damage, if not nil, is why a part of the workflow could not be read.
	Damage error

	object *store.Object
}

// ObjectOf returns a workflow as it is stored, and so without the nodes that are offloaded.
func ObjectOf(found *Found) *store.Object { return found.object }

// Options say how to reach the archive. All may be zero.
type Options struct {
	// ConfigMap names Argo's ConfigMap, and is called only if the database is needed. By default the cluster is searched for it.
	ConfigMap func(context.Context) (namespace, name string)
	// Database is HOST:PORT, in place of the address in that ConfigMap.
	Database string
	// Warn is told when an answer may lack archived workflows, or may not be the one that was meant.
	Warn func(text string)
}

// A Finder finds workflows. It is not safe for concurrent use.
type Finder struct {
	kube     *store.Kube
	options  Options
	database *database
}

// New returns a Finder, and makes no request.
func New(cluster *rest.Config, options Options) (*Finder, error) {
	if options.Database != "" {
		if _, _, err := archive.SplitAddress(options.Database); err != nil {
			return nil, err
		}
	}
	if options.Warn == nil {
		options.Warn = func(string) {}
	}
	kube, err := store.NewCommandKube(cluster)
	if err != nil {
		return nil, err
	}
	return &Finder{kube: kube, options: options}, nil
}

// KubeOf returns a Finder's client.
func KubeOf(f *Finder) *store.Kube { return f.kube }

// One returns the workflow of a name, or the newest if the name is Latest or empty. It must also match the selector, which
// may be empty. If neither the cluster nor the archive has one, the error is a NotFound that says whether the archive
// could be searched.
func (f *Finder) One(ctx context.Context, namespace, name, selector string) (*Found, error) {
	parsed, err := labels.Parse(selector)
	if err != nil {
		return nil, err
	}
	if name == Latest {
		name = ""
	}
	object, err := f.live(ctx, namespace, name, parsed)
	if err != nil {
		return nil, err
	}
	if object != nil && name != "" {
		return f.completed(ctx, &Found{object: object})
	}
	requirements, _ := parsed.Requirements()
	query := archive.Query{Namespace: namespace, Name: name, Labels: requirements}
	if object != nil {
		// A TTL may have deleted a later run, and left this one.
		query.CreatedAfter = object.CreationTimestamp.Time
		query.Except = object.UID
	}
	archived, err := f.archived(ctx, query, 1, nil)
	if len(archived) > 0 && (object == nil || object.CreationTimestamp.Before(&archived[0].object.CreationTimestamp)) {
		return f.completed(ctx, archived[0])
	}
	if object != nil {
		f.warnUnsearched(err)
		return f.completed(ctx, &Found{object: object})
	}
	what := "workflow"
	if name != "" {
		what += fmt.Sprintf(" %q", name)
	}
	if selector != "" {
		what += " with the labels " + parsed.String()
	}
	return nil, f.notFound(ctx, cmp.Or(name, Latest), fmt.Sprintf("namespace %s has no %s", namespace, what), err)
}

// live returns the workflow of a name, or with no name the newest. It returns nil if the cluster has none.
func (f *Finder) live(ctx context.Context, namespace, name string, selector labels.Selector) (*store.Object, error) {
	if name == "" {
		return f.latest(ctx, namespace, selector.String())
	}
	object, err := f.kube.Get(ctx, store.Workflows, namespace, name)
	if apierrors.IsNotFound(err) || err == nil && !selector.Matches(labels.Set(object.Labels)) {
		return nil, nil
	}
	return object, err
}

// Many returns the workflows that a selector matches in a namespace, or in all if that is empty, oldest first. With a
// selector, and unless unfinishedOnly is set, they include the newest 100 that match in the archive. It lists workflows,
// pods and Events once each, however many it finds.
func (f *Finder) Many(ctx context.Context, namespace, selector string, unfinishedOnly bool) ([]*Found, error) {
	parsed, err := labels.Parse(selector)
	if err != nil {
		return nil, err
	}
	options := metav1.ListOptions{LabelSelector: parsed.String()}
	if unfinishedOnly {
		options.LabelSelector = and(options.LabelSelector, api.LabelCompleted+"!=true")
	}
	list, err := f.kube.List(ctx, store.Workflows, namespace, options)
	if err != nil {
		return nil, err
	}
	all, live := make([]*Found, len(list.Items)), map[string]bool{}
	for i, object := range list.Items {
		all[i], live[string(object.UID)] = &Found{object: object}, true
	}
	if !parsed.Empty() && !unfinishedOnly {
		requirements, _ := parsed.Requirements()
		archived, err := f.archived(ctx, archive.Query{Namespace: namespace, Labels: requirements}, maxArchived, live)
		if f.warnUnsearched(err); len(archived) == maxArchived {
			f.options.Warn(fmt.Sprintf("only the newest %d were taken from the archive", maxArchived))
		}
		all = append(all, archived...)
	}
	slices.SortFunc(all, func(a, b *Found) int {
		return cmp.Or(a.object.CreationTimestamp.Compare(b.object.CreationTimestamp.Time), a.object.Key().Compare(b.object.Key()))
	})
	return all, f.complete(ctx, namespace, all)
}

func and(selector, requirement string) string {
	if selector == "" {
		return requirement
	}
	return selector + "," + requirement
}

func (f *Finder) completed(ctx context.Context, found *Found) (*Found, error) {
	if err := f.complete(ctx, found.object.Namespace, []*Found{found}); err != nil {
		return nil, err
	}
	return found, nil
}

// complete fills in workflows of which only the object is known.
func (f *Finder) complete(ctx context.Context, namespace string, all []*Found) error {
	if len(all) == 0 {
		return nil
	}
	for _, found := range all {
		document := store.Decode(found.object)
		err := f.loadNodes(ctx, found.object.Key(), document)
		found.Workflow, found.Damage = document.Workflow, cmp.Or(err, document.Damage)
	}
	if err := f.addPods(ctx, namespace, all); err != nil {
		return err
	}
	return f.addEvents(ctx, namespace, all)
}

// notFound adds to what the cluster lacks whether the archive was searched. unsearched is why it was not, or nil.
func (f *Finder) notFound(ctx context.Context, name, lack string, unsearched error) error {
	if ctx.Err() != nil {
		return ctx.Err()
	}
	if errors.Is(unsearched, errNoDatabase) && f.options.Database == "" {
		return missing(name, lack+", and no archive is configured")
	}
	if unsearched != nil {
		return missing(name, lack+". The archive was not searched: "+unsearched.Error())
	}
	return missing(name, lack+", and neither has the archive")
}

// missing returns a NotFound with a message of its own.
func missing(name, message string) error {
	err := apierrors.NewNotFound(schema.GroupResource{Group: api.Group, Resource: string(store.Workflows)}, name)
	err.ErrStatus.Message = message
	return err
}
