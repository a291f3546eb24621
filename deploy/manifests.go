package deploy

import (
	"cmp"
	"fmt"
	"strings"

	"k8s.io/apimachinery/pkg/util/validation"

	"oarlock.dev/oarlock/internal/install"
)

// Options shape an installation. The zero value is the default one.
type Options struct {
	// Namespace is where Oarlock runs: "oarlock" by default.
	Namespace string
	// Values are laid over the chart's own, one after another.
	Values []Values
	// Served lists the kinds that the cluster has, each as GROUP/VERSION/KIND. Their CRDs are left out.
	Served []string
}

// Manifests returns a complete installation, as YAML documents in the order to apply them.
func Manifests(o Options) ([]byte, error) {
	documents, err := o.documents()
	if err != nil {
		return nil, err
	}
	return join(documents), nil
}

func (o Options) documents() ([]string, error) {
	namespace := cmp.Or(o.Namespace, install.DefaultNamespace)
	if faults := validation.IsDNS1123Label(namespace); len(faults) > 0 {
		return nil, fmt.Errorf("namespace %q: %s", namespace, faults[0])
	}
	values, err := mergeValues(o.Values...)
	if err != nil {
		return nil, err
	}
	objects := helmObjects{Values: values}
	objects.Release.Namespace = namespace
	objects.Chart = chartMetadata{install.Version, map[string]string{"oarlock.dev/registry": install.Registry}}
	objects.Capabilities.APIVersions = append(apiVersions{crdKind}, o.Served...)
	documents, err := render(objects)
	// A chart cannot hold the namespace that Helm keeps its record in.
	return append([]string{fmt.Sprintf("apiVersion: v1\nkind: Namespace\nmetadata:\n  name: %q", namespace)}, documents...), err
}

func join(documents []string) []byte { return []byte(strings.Join(documents, "\n---\n") + "\n") }
