package preview

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"strings"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/rest"

	"oarlock.dev/oarlock/controller/api"
	"oarlock.dev/oarlock/controller/internal/config"
	"oarlock.dev/oarlock/controller/internal/store"
	"oarlock.dev/oarlock/controller/manifest"
	"oarlock.dev/oarlock/internal/argoversion"
	"oarlock.dev/oarlock/internal/install"
)

// pageSize bounds the objects of a list that are held at once.
const pageSize = 100

// Options say whose objects to look at.
type Options struct {
	// Namespace is empty for all.
	Namespace string
	// ArgoNamespace and ConfigMap name Argo's ConfigMap. Only the workflows of its instanceID count.
	ArgoNamespace, ConfigMap string
	// ArgoVersion and StrictFields are the controller's --argo-version and --strict-fields.
	ArgoVersion  string
	StrictFields bool
}

// review is the state of one migration check.
type review struct {
	Options
	kube     *store.Kube
	settings config.Settings
	// defaults are the ConfigMap's workflowDefaults. A workflow that has started has them in its spec already.
	defaults json.RawMessage
	problems manifest.Problems
	objects  int
	// templates holds the WorkflowTemplates and ClusterWorkflowTemplates, by objectName.
	templates map[string]json.RawMessage
	// namespaces are those of the objects that were looked at.
	namespaces map[string]bool
}

// Cluster checks Argo's settings, the stored templates and CronWorkflows, the unfinished workflows, and whether their
// namespaces admit Oarlock's pods. It returns the problems, and how many objects it looked at. A problem's File is
// KIND/NAMESPACE/NAME.
func Cluster(ctx context.Context, cluster *rest.Config, o Options) (manifest.Problems, int, error) {
	rules, err := argoversion.Parse(o.ArgoVersion)
	if err != nil {
		return nil, 0, err
	}
	kube, err := store.NewCommandKube(cluster)
	if err != nil {
		return nil, 0, err
	}
	r := &review{Options: o, kube: kube, problems: manifest.Problems{}}
	r.templates, r.namespaces = map[string]json.RawMessage{}, map[string]bool{}
	r.settings = config.Settings{Argo: rules, StrictFields: o.StrictFields}
	instanceID, err := r.checkSettings(ctx)
	if err == nil {
		err = r.checkTemplates(ctx)
	}
	if err == nil {
		err = r.each(ctx, store.CronWorkflows, r.Namespace, store.OfInstance(instanceID), func(o *store.Object) {
			r.lint(api.KindCronWorkflow, o, specOf(o))
		})
	}
	if err == nil {
		err = r.each(ctx, store.Workflows, r.Namespace, store.OfInstance(instanceID)+","+api.LabelCompleted+"!=true", r.checkWorkflow)
	}
	if err == nil {
		r.checkAdmission(ctx)
	}
	return r.problems, r.objects, err
}

// objectName names an object in a problem's File.
func objectName(kind, namespace, name string) string {
	return strings.Replace(kind+"/"+namespace+"/"+name, "//", "/", 1)
}

func (r *review) warn(at, format string, args ...any) {
	r.problems = append(r.problems, manifest.Problem{File: at, Cause: fmt.Sprintf(format, args...), Warning: true})
}

func (r *review) fail(at, format string, args ...any) {
	r.problems = append(r.problems, manifest.Problem{File: at, Cause: fmt.Sprintf(format, args...)})
}

func (r *review) checkSettings(ctx context.Context) (instanceID string, _ error) {
	at := objectName("ConfigMap", r.ArgoNamespace, r.ConfigMap)
	configMap, err := r.kube.GetConfigMap(ctx, r.ArgoNamespace, r.ConfigMap)
	if apierrors.IsNotFound(err) || apierrors.IsForbidden(err) {
		r.warn(at, "Argo's settings were not checked: %v; see --argo-namespace and --configmap", err)
		return "", nil
	} else if err != nil {
		return "", err
	}
	r.objects++
	cfg, warnings, err := config.Parse(configMap.Data, r.settings)
	if err != nil {
		r.fail(at, "no replica would start: %v", err)
		return "", nil
	}
	for _, warning := range warnings {
		r.warn(at, "%s", warning)
	}
	r.defaults, r.Namespace = cfg.WorkflowDefaults, cmp.Or(r.Namespace, cfg.Namespace)
	name := install.ArgoLeaseName(cfg.InstanceID)
	if _, err := r.kube.Core().Leases(r.ArgoNamespace).Get(ctx, name, metav1.GetOptions{}); apierrors.IsNotFound(err) {
		r.warn(objectName("Lease", r.ArgoNamespace, name), "there is none, so Oarlock would not wait for Argo's controller: "+
			"turn on its leader election, or stop it before you install")
	}
	return cfg.InstanceID, nil
}

func (r *review) checkTemplates(ctx context.Context) error {
	var checks []func()
	note := func(kind string) func(*store.Object) {
		return func(o *store.Object) {
			r.templates[objectName(kind, o.Namespace, o.Name)] = o.JSON
			checks = append(checks, func() { r.lint(kind, o, specOf(o)) })
		}
	}
	if err := r.each(ctx, store.ClusterWorkflowTemplates, "", "", note(api.KindClusterWorkflowTemplate)); apierrors.IsForbidden(err) {
		r.warn(api.KindClusterWorkflowTemplate, "they were not checked, and count as missing: %v", err)
	} else if err != nil {
		return err
	}
	if err := r.each(ctx, store.WorkflowTemplates, r.Namespace, "", note(api.KindWorkflowTemplate)); err != nil {
		return err
	}
	for _, check := range checks {
		check()
	}
	return nil
}

func (r *review) each(ctx context.Context, resource store.Resource, namespace, labels string, visit func(*store.Object)) error {
	for options := (metav1.ListOptions{LabelSelector: labels, Limit: pageSize}); ; {
		page, err := r.kube.List(ctx, resource, namespace, options)
		if err != nil {
			return fmt.Errorf("listing %s: %w", resource, err)
		}
		for _, o := range page.Items {
			r.namespaces[o.Namespace] = true
			visit(o)
		}
		options.Continue = page.Continue
		if options.Continue == "" {
			return nil
		}
	}
}

func specOf(o *store.Object) json.RawMessage {
	var parts api.WorkflowTemplate
	_ = json.Unmarshal(o.JSON, &parts) // Lint reports a spec that is missing.
	return parts.Spec
}

func (r *review) lint(kind string, o *store.Object, spec json.RawMessage) {
	r.objects++
	// It holds only strings, and JSON that has been parsed.
	text, _ := json.Marshal(api.WorkflowTemplate{
		TypeMeta: metav1.TypeMeta{APIVersion: api.APIVersion, Kind: kind}, Spec: spec,
		ObjectMeta: metav1.ObjectMeta{Name: o.Name, Namespace: o.Namespace, Labels: o.Labels, Annotations: o.Annotations},
	})
	docs, problems := manifest.Read(objectName(kind, o.Namespace, o.Name), bytes.NewReader(text))
	problems = append(problems, manifest.Lint(docs, manifest.Options{
		Submit: kind == api.KindWorkflow, Stored: true, Lenient: !r.StrictFields, ArgoVersion: r.ArgoVersion, CronDefaults: r.defaults,
		Library: func(kind, namespace, name string) json.RawMessage {
			return r.templates[objectName(kind, namespace, name)]
		},
	})...)
	for _, p := range problems {
		p.Line, p.Column = 0, 0
		r.problems = append(r.problems, p)
	}
}
