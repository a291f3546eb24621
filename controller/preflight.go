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

	"oarlock.dev/oarlock/controller/api"
	"oarlock.dev/oarlock/internal/install"
	"oarlock.dev/oarlock/internal/kubeclient"
)

// maxReviews bounds the questions about rights that are in flight at once.
const maxReviews = 16

// A need is one verb on one resource.
type need = authorizationv1.ResourceAttributes

// needs spells out the installation's rights.
func (o Options) needs() []need {
	var needs []need
	add := func(scope install.RuleScope, namespace string) {
		for _, right := range install.Rules(scope) {
			resource, subresource, _ := strings.Cut(right.Resource, "/")
			names := right.Names
			if len(names) == 0 {
				names = []string{""}
			}
			for _, name := range names {
				for _, verb := range right.Verbs {
					n := need{Namespace: namespace, Verb: verb, Group: right.Group, Resource: resource, Subresource: subresource, Name: name}
					if !slices.Contains(needs, n) {
						needs = append(needs, n)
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
	return needs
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

func checkCRDs(served []string, needs []need) error {
	var missing []string
	for _, n := range needs {
		if crd := n.Resource + "." + n.Group; n.Group == api.Group && !slices.Contains(served, n.Resource) && !slices.Contains(missing, crd) {
			missing = append(missing, crd)
		}
	}
	if len(missing) > 0 {
		return errors.New("missing CRDs: " + strings.Join(missing, ", "))
	}
	return nil
}

func checkRights(ctx context.Context, client *kubeclient.Client, needs []need) error {
	denied := make([]string, len(needs))
	var reviews errgroup.Group
	reviews.SetLimit(maxReviews)
	for i, n := range needs {
		reviews.Go(func() error {
			question := &authorizationv1.SelfSubjectAccessReview{Spec: authorizationv1.SelfSubjectAccessReviewSpec{ResourceAttributes: &n}}
			answer, err := client.AccessReviews().Create(ctx, question, metav1.CreateOptions{})
			// A review that fails says nothing, and must not keep a replica on a lossy network from starting.
			if err == nil && !answer.Status.Allowed {
				denied[i] = describeNeed(n)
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

// describeNeed returns, for example, "get secrets oarlock-gossip in namespace oarlock".
func describeNeed(n need) string {
	text := n.Verb + " " + strings.TrimSuffix(n.Resource+"/"+n.Subresource, "/")
	if n.Name != "" {
		text += " " + n.Name
	}
	if n.Namespace == "" {
		return text + " cluster-wide"
	}
	return text + " in namespace " + n.Namespace
}
