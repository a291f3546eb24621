package doctor

import (
	"context"
	"maps"
	"slices"
	"strings"

	authorizationv1 "k8s.io/api/authorization/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"oarlock.dev/oarlock/controller/api"
	"oarlock.dev/oarlock/internal/argocontroller"
	"oarlock.dev/oarlock/internal/checkup"
	"oarlock.dev/oarlock/internal/install"
)

// A right is one kind of request. With no namespace it is for the whole cluster.
type right struct{ verb, group, resource, namespace, name string }

func (r right) String() string {
	text := r.verb + " " + r.resource
	if r.namespace != "" {
		text += " in " + r.namespace
	}
	return text
}

func (r right) attributes() *authorizationv1.ResourceAttributes {
	resource, subresource, _ := strings.Cut(r.resource, "/")
	return &authorizationv1.ResourceAttributes{
		Verb: r.verb, Group: r.group, Resource: resource, Subresource: subresource, Namespace: r.namespace, Name: r.name,
	}
}

// A caller answers what the user of doctor may do. After a failure it allows everything, and err says why.
type caller struct {
	ask   func(right) (bool, error)
	known map[right]bool
	err   error
}

func (c *caller) may(r right) bool {
	if _, asked := c.known[r]; !asked && c.err == nil {
		c.known[r], c.err = c.ask(r)
	}
	return c.known[r] || c.err != nil
}

// lacks names those of some rights that the caller does not have, each once.
func (c *caller) lacks(rights []right) (names []string) {
	for _, r := range rights {
		if !c.may(r) && !slices.Contains(names, r.String()) {
			names = append(names, r.String())
		}
	}
	return names
}

func (p *Plan) checkRights(ctx context.Context, chart *rendering, namespaceExists bool) (findings checkup.Findings) {
	c := &caller{known: map[right]bool{}, ask: func(r right) (bool, error) {
		review := &authorizationv1.SelfSubjectAccessReview{Spec: authorizationv1.SelfSubjectAccessReviewSpec{ResourceAttributes: r.attributes()}}
		review, err := p.client.AuthorizationV1().SelfSubjectAccessReviews().Create(ctx, review, metav1.CreateOptions{})
		return err == nil && review.Status.Allowed, err
	}}
	const subject = "Your rights"
	if lacking := c.lacks(rightsToInstall(chart, namespaceExists, c.may)); len(lacking) > 0 {
		findings.Add(checkup.Error, subject, "you could not install Oarlock, as you may not "+checkup.Some(lacking),
			"have an administrator, or your deployment tool, install it")
	}
	if p.argo != nil {
		if lacking := c.lacks(p.rightsToMove()); len(lacking) > 0 {
			findings.Add(checkup.Error, subject, "you could not run `oarlock adopt`, as you may not "+checkup.Some(lacking),
				"have an administrator run it, or move through the two charts' values")
		}
	}
	if c.err != nil {
		findings.Unchecked(subject, "they", c.err)
	}
	return findings
}

func rightsToInstall(chart *rendering, namespaceExists bool, may func(right) bool) (rights []right) {
	var granted []right
	for _, o := range chart.objects {
		if o.Kind == "Namespace" && namespaceExists {
			continue
		}
		// The guess is right for every kind in the chart, and a CRD's kind may not be served yet.
		resource, _ := meta.UnsafeGuessKindToResource(o.GroupVersionKind())
		on := func(verb string) right { return right{verb, resource.Group, resource.Resource, o.Namespace, ""} }
		rights = append(rights, on("create"))
		// Nobody may grant a right that they lack, unless they have these two.
		if len(o.Rules) > 0 && (!may(on("escalate")) || !may(on("bind"))) {
			granted = append(granted, rightsIn(o.Rules, o.Namespace)...)
		}
	}
	return append(rights, granted...)
}

func rightsIn(rules []rbacv1.PolicyRule, namespace string) (rights []right) {
	for _, rule := range rules {
		names := rule.ResourceNames
		if len(names) == 0 {
			names = []string{""}
		}
		for _, group := range rule.APIGroups {
			for _, resource := range rule.Resources {
				for _, verb := range rule.Verbs {
					for _, name := range names {
						rights = append(rights, right{verb, group, resource, namespace, name})
					}
				}
			}
		}
	}
	return rights
}

func (p *Plan) rightsToMove() []right {
	own := p.options.Namespace
	rights := []right{
		{"get", "", "configmaps", own, install.ConfigMap}, {"patch", "", "configmaps", own, install.ConfigMap},
		{"list", "coordination.k8s.io", "leases", own, ""},
	}
	for _, resource := range []string{"workflows", "cronworkflows", "workflowtemplates"} {
		rights = append(rights, right{"list", api.Group, resource, p.values.ManagedNamespace, ""})
	}
	a := p.argo
	rights = append(rights, right{"get", "", "configmaps", a.Namespace, ""}, right{"list", "", "pods", a.Namespace, ""},
		right{"list", "apps", "deployments", a.Namespace, ""}, right{"list", "apps", "statefulsets", a.Namespace, ""})
	if !a.Filtered() && a.Kind != argocontroller.Pod {
		rights = append(rights, right{"patch", "apps", strings.ToLower(a.Kind) + "s", a.Namespace, a.Name},
			right{"create", "", "pods", a.Namespace, ""})
	}
	return rights
}

// checkExecutors asks whether each namespace's service accounts may write task results.
func (p *Plan) checkExecutors(ctx context.Context, executors map[string][]string) (findings checkup.Findings) {
	for _, namespace := range slices.Sorted(maps.Keys(executors)) {
		for _, account := range executors[namespace] {
			allowed := true
			for _, verb := range []string{"create", "patch"} {
				review, err := p.client.AuthorizationV1().SubjectAccessReviews().Create(ctx, &authorizationv1.SubjectAccessReview{
					Spec: authorizationv1.SubjectAccessReviewSpec{
						User:               "system:serviceaccount:" + namespace + ":" + account,
						Groups:             []string{"system:authenticated", "system:serviceaccounts", "system:serviceaccounts:" + namespace},
						ResourceAttributes: right{verb, api.Group, "workflowtaskresults", namespace, ""}.attributes(),
					},
				}, metav1.CreateOptions{})
				if err != nil {
					findings.Unchecked("ServiceAccounts", "their right to write task results", err)
					return findings
				}
				allowed = allowed && review.Status.Allowed
			}
			if !allowed {
				findings.Add(checkup.Warning, checkup.Subject("ServiceAccount", namespace, account),
					"it may not write task results, so a step that runs as it cannot report large outputs",
					"bind it to a Role that allows create and patch on workflowtaskresults.argoproj.io")
			}
		}
	}
	return findings
}
