package doctor

import (
	"fmt"
	"slices"
	"strings"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/yaml"

	"oarlock.dev/oarlock/deploy"
)

// A rendering is what the chart would install. The checks read it, and so cannot drift from the chart.
type rendering struct {
	objects  []object
	replicas appsv1.Deployment
	// etcd is nil if the installation has an etcd of the user's.
	etcd *appsv1.StatefulSet
}

type object struct {
	metav1.PartialObjectMetadata
	// Rules are a role's.
	Rules []rbacv1.PolicyRule `json:"rules"`
}

func render(o deploy.Options) (*rendering, error) {
	text, err := deploy.Manifests(o)
	if err != nil {
		return nil, err
	}
	r := &rendering{}
	for document := range strings.SplitSeq(string(text), "\n---\n") {
		var o object
		err := yaml.Unmarshal([]byte(document), &o)
		switch {
		case err != nil:
		case o.Kind == "Deployment":
			err = yaml.Unmarshal([]byte(document), &r.replicas)
		case o.Kind == "StatefulSet":
			err = yaml.Unmarshal([]byte(document), &r.etcd)
		}
		if err != nil {
			return nil, fmt.Errorf("reading the chart's %s %s: %w", o.Kind, o.Name, err)
		}
		if o.Kind != "" {
			r.objects = append(r.objects, o)
		}
	}
	return r, nil
}

func (r *rendering) has(kind, name string) bool {
	return slices.ContainsFunc(r.objects, func(o object) bool { return o.Kind == kind && o.Name == name })
}

func (r *rendering) controller() corev1.Container { return r.replicas.Spec.Template.Spec.Containers[0] }

// switchedOn reports whether the replicas have a flag that takes no value.
func (r *rendering) switchedOn(flag string) bool {
	return slices.Contains(r.controller().Args, flag) || slices.Contains(r.controller().Args, flag+"=true")
}
