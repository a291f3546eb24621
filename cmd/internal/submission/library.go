package submission

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"strings"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/validation"

	"oarlock.dev/oarlock/controller/api"
	"oarlock.dev/oarlock/controller/manifest"
)

// Lint checks a submission, looking on the cluster for the templates that its files lack.
func (c *Cluster) Lint(ctx context.Context, s *Submission) (manifest.Problems, error) {
	return c.LintDocuments(ctx, s.docs, s.lintOptions(), s.namespace)
}

// LintDocuments is manifest.Lint with the cluster as its library. It asks for each template once, and looks
// in defaultNamespace for those of an object that has no namespace.
func (c *Cluster) LintDocuments(
	ctx context.Context, docs []manifest.Document, options manifest.Options, defaultNamespace string,
) (manifest.Problems, error) {
	var failure error
	fetched := map[templateKey]json.RawMessage{}
	options.Library = func(kind, namespace, name string) json.RawMessage {
		key := templateKey{kind: kind, name: name}
		if kind == api.KindWorkflowTemplate {
			key.namespace = cmp.Or(namespace, defaultNamespace)
		}
		if _, asked := fetched[key]; !asked && failure == nil {
			fetched[key], failure = c.template(ctx, key)
		}
		return fetched[key]
	}
	problems := manifest.Lint(docs, options)
	return problems, failure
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
