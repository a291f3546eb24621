package locate

import (
	"cmp"
	"context"
	"io"
	"slices"

	"github.com/spf13/pflag"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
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
// a ConfigMap in the installation's namespace, a controller or a ConfigMap in Argo's usual namespace, and a controller anywhere.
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

// Configured returns the settings that the installation's replicas are started with, if they can be read and are in the
// namespace that is Given, if any.
func (l *Locator) Configured(ctx context.Context) (_ Argo, ok bool) {
	installation, _ := l.Installation(ctx)
	if !installation.Found {
		return Argo{}, false
	}
	flags, read := readReplicaFlags(ctx, l.Client, installation.Namespace)
	if !read || cmp.Or(l.Given.Namespace, flags.Namespace) != flags.Namespace {
		return Argo{}, false
	}
	return Argo{Namespace: flags.Namespace, ConfigMap: cmp.Or(flags.ConfigMap, install.ArgoConfigMap), Version: known(flags.Version)}, true
}

func (l *Locator) findArgo(ctx context.Context) Argo {
	installation, err := l.Installation(ctx)
	if err != nil {
		// The command's own requests will say what is wrong with the cluster.
		return Argo{Namespace: DefaultArgoNamespace}
	}
	own, read := l.Configured(ctx)
	switch {
	case read && (own.Namespace != installation.Namespace || l.Given.Namespace != ""):
		return own
	case l.Given.Namespace != "":
		found, _ := l.controller(ctx, l.Given.Namespace)
		return found
	}
	// An installation that has been given no settings may stand beside an Argo that it is yet to be told of.
	own.Namespace = installation.Namespace
	has, err := l.hasSettings(ctx, own)
	if has || read && err != nil {
		return own
	}
	// Anyone who may create a Deployment can make one that looks like Argo's, so the usual namespace goes first.
	usual := Argo{Namespace: DefaultArgoNamespace}
	if found, ok := l.controller(ctx, usual.Namespace); ok {
		return found
	}
	if has, _ := l.hasSettings(ctx, usual); has {
		return usual
	}
	if found, ok := l.controller(ctx, metav1.NamespaceAll); ok {
		return found
	}
	if read {
		return own
	}
	return usual
}

// hasSettings reports whether a ConfigMap exists and sets anything. The error says that this cannot be told.
func (l *Locator) hasSettings(ctx context.Context, at Argo) (bool, error) {
	name := cmp.Or(l.Given.ConfigMap, at.ConfigMap, install.ArgoConfigMap)
	configMap, err := l.Client.ConfigMaps(at.Namespace).Get(ctx, name, metav1.GetOptions{})
	if apierrors.IsNotFound(err) {
		return false, nil
	}
	return err == nil && len(configMap.Data) > 0, err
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
