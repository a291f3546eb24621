package locate

import (
	"cmp"
	"context"
	"io"
	"slices"

	"github.com/spf13/pflag"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"oarlock.dev/oarlock/internal/argocontroller"
	"oarlock.dev/oarlock/internal/argoversion"
	"oarlock.dev/oarlock/internal/install"
	"oarlock.dev/oarlock/internal/kubeclient"
)

// DefaultArgoNamespace is where Argo's own manifests install it.
const DefaultArgoNamespace = "argo"

// Argo names Argo's ConfigMap, and the version of Argo to follow. An empty Version means the default.
type Argo struct{ Namespace, ConfigMap, Version string }

// Argo returns Given, completed from the first of these that agrees with it: the flags of the installation's replicas,
// Argo's controller, and a ConfigMap of the usual name in the installation's namespace or in Argo's usual one.
func (l *Locator) Argo(ctx context.Context) Argo {
	if l.argo == nil {
		var found Argo
		if l.Given.Namespace == "" || l.Given.ConfigMap == "" || l.Given.Version == "" {
			found = l.findArgo(ctx)
		}
		l.argo = &Argo{
			Namespace: cmp.Or(l.Given.Namespace, found.Namespace),
			ConfigMap: cmp.Or(l.Given.ConfigMap, found.ConfigMap, install.ArgoConfigMap),
			Version:   cmp.Or(l.Given.Version, known(found.Version)),
		}
	}
	return *l.argo
}

func (l *Locator) findArgo(ctx context.Context) Argo {
	installation, err := l.Installation(ctx)
	if err != nil {
		// The command's own requests will say what is wrong with the cluster.
		return Argo{Namespace: DefaultArgoNamespace}
	}
	flags, read := readReplicaFlags(ctx, l.Client, installation.Namespace)
	if read && cmp.Or(l.Given.Namespace, flags.Namespace) == flags.Namespace {
		return flags.Argo
	}
	if l.Given.Namespace != "" {
		found, _ := l.controller(ctx, l.Given.Namespace)
		return found
	}
	if l.hasConfigMap(ctx, installation.Namespace) {
		return Argo{Namespace: installation.Namespace}
	}
	// Anyone who may create a Deployment can make one that looks like Argo's, so the usual namespace goes first.
	for _, namespace := range []string{DefaultArgoNamespace, metav1.NamespaceAll} {
		if found, ok := l.controller(ctx, namespace); ok {
			return found
		}
		if namespace != metav1.NamespaceAll && l.hasConfigMap(ctx, namespace) {
			return Argo{Namespace: namespace}
		}
	}
	return Argo{Namespace: DefaultArgoNamespace}
}

func (l *Locator) hasConfigMap(ctx context.Context, namespace string) bool {
	_, err := l.Client.ConfigMaps(namespace).Get(ctx, cmp.Or(l.Given.ConfigMap, install.ArgoConfigMap), metav1.GetOptions{})
	return err == nil
}

// controller returns the settings of Argo's controllers in a namespace, or in all, if there are some and they agree.
func (l *Locator) controller(ctx context.Context, namespace string) (_ Argo, ok bool) {
	controllers, _ := argocontroller.Find(ctx, l.Client, namespace)
	var found []Argo
	for _, c := range controllers {
		if l.Given.ConfigMap == "" || l.Given.ConfigMap == c.ConfigMap() {
			found = append(found, Argo{Namespace: c.Namespace, ConfigMap: c.ConfigMap(), Version: c.Version()})
		}
	}
	if len(slices.Compact(found)) != 1 {
		return Argo{}, false
	}
	return found[0], true
}

// known drops a version that Oarlock cannot follow. An image's tag may be anything.
func known(version string) string {
	if _, err := argoversion.Parse(version); err != nil {
		return ""
	}
	return version
}

// replicaFlags are those flags of oarlock-controller that the commands have to agree with.
type replicaFlags struct {
	Argo
	// managed is the only namespace that the replicas run, or empty.
	managed string
}

func readReplicaFlags(ctx context.Context, client *kubeclient.Client, namespace string) (_ replicaFlags, ok bool) {
	deployment, err := client.Deployments(namespace).Get(ctx, install.ServiceAccount, metav1.GetOptions{})
	if err != nil {
		return replicaFlags{}, false
	}
	containers := deployment.Spec.Template.Spec.Containers
	i := slices.IndexFunc(containers, func(c corev1.Container) bool { return c.Name == "controller" })
	return parseReplicaFlags(containers[max(i, 0)], namespace), true
}

func parseReplicaFlags(container corev1.Container, namespace string) (f replicaFlags) {
	flags := pflag.NewFlagSet("", pflag.ContinueOnError)
	flags.ParseErrorsAllowlist.UnknownFlags = true
	flags.SetOutput(io.Discard)
	flags.StringVar(&f.Namespace, "argo-namespace", "", "")
	flags.StringVar(&f.ConfigMap, "configmap", "", "")
	flags.StringVar(&f.Version, "argo-version", "", "")
	managed, namespaced := flags.String("managed-namespace", "", ""), flags.Bool("namespaced", false, "")
	words := slices.Concat(container.Command, container.Args)
	for i, word := range words {
		words[i] = argocontroller.Expand(container, namespace, word)
	}
	_ = flags.Parse(words) // No replica would start with a command line that fails here.
	if f.Namespace = cmp.Or(f.Namespace, namespace); *namespaced {
		f.managed = cmp.Or(*managed, namespace)
	}
	return f
}
