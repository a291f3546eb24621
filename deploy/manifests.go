package deploy

import (
	"bytes"
	"cmp"
	"embed"
	"encoding/json"
	"fmt"
	"regexp"
	"strings"
	"text/template"

	"k8s.io/apimachinery/pkg/util/validation"

	"oarlock.dev/oarlock/internal/install"
)

// Options shape an installation. The zero value is the default one.
type Options struct {
	// Registry is a host, with an optional path, that holds every image, etcd's too.
	Registry string
	// Namespace is where Oarlock runs: "oarlock" by default.
	Namespace string
	// ArgoNamespace holds Argo's ConfigMap and leader Lease: Namespace by default.
	ArgoNamespace string
	// Replicas is 3 by default.
	Replicas int
	// Shards is a power of two, 16 by default.
	Shards int
	// Namespaced confines workflows, and all rights, to Namespace.
	Namespaced bool
}

const (
	etcdImage    = "etcd:3.7.0-0"
	etcdRegistry = "registry.k8s.io"
)

var registryPattern = regexp.MustCompile(`^[a-zA-Z0-9][-a-zA-Z0-9.]*(:[0-9]+)?(/[a-z0-9][-a-z0-9._]*)*$`)

// Manifests returns a complete installation, as YAML documents in the order to apply them.
func Manifests(o Options) ([]byte, error) {
	o.Registry = strings.TrimSuffix(o.Registry, "/")
	o.Namespace = cmp.Or(o.Namespace, install.DefaultNamespace)
	o.ArgoNamespace = cmp.Or(o.ArgoNamespace, o.Namespace)
	o.Replicas = cmp.Or(o.Replicas, install.DefaultReplicas)
	o.Shards = cmp.Or(o.Shards, install.DefaultShards)
	if err := o.check(); err != nil {
		return nil, err
	}
	return render("install.yaml", installation{
		Options:   o,
		CRDs:      crds,
		Roles:     roles(o),
		Image:     strings.TrimPrefix(o.Registry+"/"+install.Image, "/"),
		EtcdImage: cmp.Or(o.Registry, etcdRegistry) + "/" + etcdImage,
	})
}

func (o Options) check() error {
	for _, namespace := range []string{o.Namespace, o.ArgoNamespace} {
		if faults := validation.IsDNS1123Label(namespace); len(faults) > 0 {
			return fmt.Errorf("namespace %q: %s", namespace, faults[0])
		}
	}
	if o.Registry != "" && !registryPattern.MatchString(o.Registry) {
		return fmt.Errorf("registry %q: want HOST[:PORT][/PATH]", o.Registry)
	}
	if err := install.CheckShards(o.Shards); err != nil {
		return fmt.Errorf("shards: %w", err)
	}
	if o.Replicas < 1 {
		return fmt.Errorf("replicas: %d is less than 1", o.Replicas)
	}
	return nil
}

// installation is the data of templates/install.yaml.
type installation struct {
	Options
	CRDs             []crd
	Roles            []role
	Image, EtcdImage string
}

// A role is a Role, or with no namespace a ClusterRole, and its binding.
type role struct {
	Name, Namespace string
	Rights          []install.Right
}

func roles(o Options) []role {
	// Names outside our namespace include it, so that two installations can share a cluster.
	name := install.ServiceAccount + "-" + o.Namespace
	workflows := role{Name: name, Rights: append(install.Rights(install.Managed), install.Rights(install.Cluster)...)}
	if o.Namespaced {
		workflows = role{Name: name, Namespace: o.Namespace, Rights: install.Rights(install.Managed)}
	}
	return []role{
		workflows,
		{Name: install.ServiceAccount, Namespace: o.Namespace, Rights: install.Rights(install.Own)},
		{Name: name + "-argo", Namespace: o.ArgoNamespace, Rights: install.Rights(install.Argo)},
	}
}

//go:embed templates
var templateFiles embed.FS

func render(name string, data any) ([]byte, error) {
	templates, err := template.New("").Funcs(template.FuncMap{
		"lower": strings.ToLower,
		// JSON is YAML, and keeps a namespace called "no" or "123" a string.
		"json": func(v any) (string, error) {
			text, err := json.Marshal(v)
			return string(text), err
		},
	}).ParseFS(templateFiles, "templates/*.yaml")
	if err != nil {
		return nil, err
	}
	var out bytes.Buffer
	if err := templates.ExecuteTemplate(&out, name, data); err != nil {
		return nil, err
	}
	return out.Bytes(), nil
}
