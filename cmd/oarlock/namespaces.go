package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"strings"

	"github.com/spf13/cobra"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/validation"
	"k8s.io/client-go/rest"

	"oarlock.dev/oarlock/internal/install"
	"oarlock.dev/oarlock/internal/kubeclient"
	"oarlock.dev/oarlock/internal/locate"
)

// Each of these flags has one meaning, with which its help begins in every command.
const (
	namespaceUsage        = "the `namespace` of your workflows"
	oarlockNamespaceUsage = "the `namespace` that Oarlock is installed in"
	argoNamespaceUsage    = "the `namespace` of Argo's ConfigMap"
	configMapUsage        = "the `name` of Argo's ConfigMap"
	databaseUsage         = "reach the archive at this `HOST:PORT`, such as that of a port-forward"

	// olderNameUsage is the help of -n in a command that is about a whole installation.
	olderNameUsage = "an older name of --oarlock-namespace"
	foundByDefault = " (default: found on the cluster)"
)

// namespaceFlag is a flag that names a namespace. It is empty unless it is given.
type namespaceFlag string

func (f *namespaceFlag) Set(name string) error {
	if faults := validation.IsDNS1123Label(name); name != "" && len(faults) > 0 {
		return fmt.Errorf("%q is not the name of a namespace: %s", name, strings.Join(faults, "; "))
	}
	*f = namespaceFlag(name)
	return nil
}

func (f *namespaceFlag) String() string { return string(*f) }

func (f *namespaceFlag) Type() string { return "namespace" }

// addAllNamespaces adds -A to a command that looks in every namespace unless -n is given.
func addAllNamespaces(command *cobra.Command) {
	command.Flags().BoolP("all-namespaces", "A", false, "look in every namespace, as without -n")
	command.MarkFlagsMutuallyExclusive("namespace", "all-namespaces")
}

// settingsFlags say where the installation and Argo's ConfigMap are. What they leave out is found on the cluster.
type settingsFlags struct {
	installation string
	argo         locate.Argo
}

func (f *settingsFlags) register(command *cobra.Command) {
	f.registerInstallation(command)
	command.Flags().Var((*namespaceFlag)(&f.argo.Namespace), "argo-namespace", argoNamespaceUsage+foundByDefault)
	command.Flags().StringVar(&f.argo.ConfigMap, "configmap", "", configMapUsage+foundByDefault)
}

func (f *settingsFlags) registerInstallation(command *cobra.Command) {
	command.Flags().Var((*namespaceFlag)(&f.installation), "oarlock-namespace", oarlockNamespaceUsage+foundByDefault)
}

// locator makes no request. workflows is the namespace that the command is about, or empty, and home that of the context.
func (f *settingsFlags) locator(config *rest.Config, workflows, home string) (*locate.Locator, error) {
	config = rest.CopyConfig(config)
	config.QPS, config.Timeout = -1, readTimeout
	client, err := kubeclient.New(config, nil)
	if err != nil {
		return nil, badInput(err)
	}
	return &locate.Locator{Client: client, Namespace: f.installation, Given: f.argo, Workflows: workflows, Home: home}, nil
}

// findArgo loads the kubeconfig, and completes Argo's settings. version is that of --argo-version.
func (f *settingsFlags) findArgo(ctx context.Context, cluster *clusterFlags, version argoVersionFlag) (*rest.Config, locate.Argo, error) {
	config, home, err := cluster.load()
	if err != nil {
		return nil, locate.Argo{}, err
	}
	locator, err := f.locator(config, cluster.namespace, home)
	if err != nil {
		return nil, locate.Argo{}, err
	}
	locator.Given.Version = string(version)
	return config, locator.Argo(ctx), nil
}

// named returns the installation that --oarlock-namespace or its older name -n gives, or "".
func (f *settingsFlags) named(cluster *clusterFlags) (string, error) {
	if f.installation != "" && cluster.namespace != "" && f.installation != cluster.namespace {
		return "", badInput(errors.New("this command is about a whole installation: give --oarlock-namespace, and no -n"))
	}
	return cmp.Or(f.installation, cluster.namespace), nil
}

// soleInstallation returns the namespace of the installation that a command is to work on, and refuses to choose among
// several. One that it finds outside the default namespace is named in the log.
func soleInstallation(ctx context.Context, locator *locate.Locator, log io.Writer) (string, error) {
	found, err := locator.Installation(ctx)
	switch {
	case err != nil:
		return "", err
	case !found.Found && len(found.Others) > 0:
		return "", badInput(fmt.Errorf("choose an installation with --oarlock-namespace: %s", strings.Join(found.Others, ", ")))
	case locator.Namespace == "" && found.Namespace != install.DefaultNamespace:
		fmt.Fprintf(log, "Using the installation in namespace %s.\n", found.Namespace)
	}
	return found.Namespace, nil
}

// onlyHasWorkflows reports whether a namespace that -n names may be meant as that of workflows: it has no installation, but
// may well exist.
func onlyHasWorkflows(ctx context.Context, client *kubeclient.Client, namespace string) bool {
	if _, err := install.Shards(ctx, client, namespace); !apierrors.IsNotFound(err) {
		return false
	}
	_, err := client.Namespaces().Get(ctx, namespace, metav1.GetOptions{})
	return !apierrors.IsNotFound(err)
}
