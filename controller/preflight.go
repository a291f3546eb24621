package controller

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"

	"golang.org/x/sync/errgroup"
	authorizationv1 "k8s.io/api/authorization/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	utilversion "k8s.io/apimachinery/pkg/util/version"
	"k8s.io/apimachinery/pkg/version"

	"oarlock.dev/oarlock/controller/api"
	"oarlock.dev/oarlock/internal/install"
	"oarlock.dev/oarlock/internal/kubeclient"
)

// maxReviews bounds the access reviews that are in flight at once.
const maxReviews = 16

// A permission is one verb on one resource.
type permission = authorizationv1.ResourceAttributes

// permissions spells the installation's RBAC rules out into what can be asked in an access review.
func (o Options) permissions() (needed []permission) {
	add := func(scope install.RuleScope, namespace string) {
		for _, rule := range install.Rules(scope) {
			p := permission{Namespace: namespace, Group: rule.Group}
			p.Resource, p.Subresource, _ = strings.Cut(rule.Resource, "/")
			names := rule.Names
			if len(names) == 0 {
				names = []string{""}
			}
			for _, name := range names {
				for _, verb := range rule.Verbs {
					p.Name, p.Verb = name, verb
					if !slices.Contains(needed, p) {
						needed = append(needed, p)
					}
				}
			}
		}
	}
	add(install.Managed, o.ManagedNamespace)
	if o.ManagedNamespace == "" {
		add(install.Cluster, "")
	}
	add(install.Own, o.Namespace)
	add(install.Argo, o.ArgoNamespace)
	return needed
}

// servedResources returns the names of the workflow resources that the API server has.
func servedResources(ctx context.Context, client *kubeclient.Client) ([]string, error) {
	text, err := client.Core.Get().AbsPath("/apis", api.APIVersion).SetHeader("Accept", "application/json").DoRaw(ctx)
	if apierrors.IsNotFound(err) {
		return nil, nil
	}
	var list metav1.APIResourceList
	if err == nil {
		err = json.Unmarshal(text, &list)
	}
	var names []string
	for _, resource := range list.APIResources {
		names = append(names, resource.Name)
	}
	return names, err
}

func checkCRDs(served []string, needed []permission) error {
	var missing []string
	for _, p := range needed {
		crd := p.Resource + "." + p.Group
		if p.Group == api.Group && !slices.Contains(served, p.Resource) && !slices.Contains(missing, crd) {
			missing = append(missing, crd)
		}
	}
	if len(missing) > 0 {
		return errors.New("missing CRDs: " + strings.Join(missing, ", "))
	}
	return nil
}

func checkPermissions(ctx context.Context, client *kubeclient.Client, needed []permission) error {
	denied := make([]string, len(needed))
	var reviews errgroup.Group
	reviews.SetLimit(maxReviews)
	for i, p := range needed {
		reviews.Go(func() error {
			question := &authorizationv1.SelfSubjectAccessReview{Spec: authorizationv1.SelfSubjectAccessReviewSpec{ResourceAttributes: &p}}
			answer, err := client.AccessReviews().Create(ctx, question, metav1.CreateOptions{})
			// A review that fails says nothing, and must not keep a replica on a lossy network from starting.
			if err == nil && !answer.Status.Allowed {
				denied[i] = describePermission(p)
			}
			return ctx.Err()
		})
	}
	if err := reviews.Wait(); err != nil {
		return fmt.Errorf("asking the API server about rights: %w", err)
	}
	if denied = slices.DeleteFunc(denied, func(s string) bool { return s == "" }); len(denied) > 0 {
		return errors.New("missing rights: " + strings.Join(denied, ", "))
	}
	return nil
}

// describePermission returns, for example, "get secrets oarlock-gossip in namespace oarlock".
func describePermission(p permission) string {
	text := p.Verb + " " + strings.TrimSuffix(p.Resource+"/"+p.Subresource, "/")
	if p.Name != "" {
		text += " " + p.Name
	}
	if p.Namespace == "" {
		return text + " cluster-wide"
	}
	return text + " in namespace " + p.Namespace
}

// cachedListsSince is the first Kubernetes that serves a consistent list from its cache by default.
var cachedListsSince = utilversion.MajorMinor(1, 31)

// maxUncachedLists bounds a replica's lists on an older API server, which holds every workflow or every pod in memory for each list.
const maxUncachedLists = 2

// readServerVersion sets the limit on lists. An API server that does not tell its version is taken for a recent one.
func (p *process) readServerVersion(ctx context.Context) {
	var info version.Info
	text, err := p.clients.own.Core.Get().AbsPath("/version").SetHeader("Accept", "application/json").DoRaw(ctx)
	if err != nil || json.Unmarshal(text, &info) != nil {
		return
	}
	if v, err := utilversion.ParseGeneric(info.GitVersion); err == nil && v.LessThan(cachedListsSince) && p.maxLists == 0 {
		p.maxLists = maxUncachedLists
		p.Log.Warn("Before 1.31, Kubernetes reads every workflow and pod from etcd for each shard that starts, "+
			"so shards will start a few at a time", "version", info.GitVersion)
	}
}
