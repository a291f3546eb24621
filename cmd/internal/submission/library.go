package submission

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"strings"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/validation"

	"oarlock.dev/oarlock/controller/api"
	"oarlock.dev/oarlock/controller/manifest"
)

// Lint checks a submission, looking on the cluster for the templates that its files lack.
func (c *Cluster) Lint(ctx context.Context, s *Submission) (manifest.Problems, error) {
	var failure error
	problems := s.lint(false, c.library(ctx, s.namespace, &failure))
	return problems, failure
}

// LintDocuments is manifest.Lint with the cluster as its library. It looks in defaultNamespace for the templates of
// an object that has no namespace.
func (c *Cluster) LintDocuments(
	ctx context.Context, docs []manifest.Document, options manifest.Options, defaultNamespace string,
) (manifest.Problems, error) {
	var failure error
	options.Library = c.library(ctx, defaultNamespace, &failure)
	problems := manifest.Lint(docs, options)
	return problems, failure
}

// library asks for each template once, and for none after a failure.
func (c *Cluster) library(ctx context.Context, defaultNamespace string, failure *error) templateSource {
	fetched := map[templateKey]json.RawMessage{}
	return func(kind, namespace, name string) json.RawMessage {
		key := templateKey{kind: kind, name: name}
		if kind == api.KindWorkflowTemplate {
			key.namespace = cmp.Or(namespace, defaultNamespace)
		}
		if _, asked := fetched[key]; !asked && *failure == nil {
			fetched[key], *failure = c.template(ctx, key)
		}
		return fetched[key]
	}
}

// Lacks returns an [Options.Lacks] for the cluster. The empty namespace stands for all. An object that the user may not read
// counts as present, and so do all of them once the cluster has failed to answer.
func (c *Cluster) Lacks(ctx context.Context) func(resource, namespace, name string) bool {
	known, silent := map[[3]string]bool{}, false
	return func(resource, namespace, name string) bool {
		key := [3]string{resource, namespace, name}
		if _, asked := known[key]; !asked && !silent {
			found, err := c.client.Resource(schema.GroupVersionResource{Version: "v1", Resource: resource}).Namespace(namespace).
				List(ctx, metav1.ListOptions{FieldSelector: fields.OneTermEqualSelector("metadata.name", name).String()})
			known[key], silent = err == nil && len(found.Items) == 0, err != nil && !apierrors.IsForbidden(err)
		}
		return known[key]
	}
}

// templateKey names a WorkflowTemplate or a ClusterWorkflowTemplate.
type templateKey struct{ kind, namespace, name string }

// template returns nil if the cluster has no such template.
func (c *Cluster) template(ctx context.Context, key templateKey) (json.RawMessage, error) {
	// No object has such a name, and the client would refuse to ask for some of them.
	if len(validation.IsDNS1123Subdomain(key.name)) > 0 || key.namespace != "" && len(validation.IsDNS1123Label(key.namespace)) > 0 {
		return nil, nil
	}
	resource := schema.GroupVersionResource{Group: api.Group, Version: api.Version, Resource: strings.ToLower(key.kind) + "s"}
	template, err := c.client.Resource(resource).Namespace(key.namespace).Get(ctx, key.name, metav1.GetOptions{})
	switch {
	case apierrors.IsNotFound(err):
		return nil, nil
	case err != nil:
		return nil, fmt.Errorf("reading %s %s: %w", key.kind, key.name, err)
	}
	return template.MarshalJSON()
}
