package main

import (
	"errors"
	"strings"

	"github.com/spf13/cobra"
	"k8s.io/apimachinery/pkg/util/validation"
	"k8s.io/client-go/rest"

	"oarlock.dev/oarlock/internal/kubeclient"
	"oarlock.dev/oarlock/internal/locate"
)

// Each of these flags has one meaning and one help text, in every command that has it.
const (
	namespaceUsage        = "the `namespace` of your workflows (default the context's, or all for locks and --cluster or --archive)"
	oarlockNamespaceUsage = "the `namespace` that Oarlock is installed in (default: found on the cluster, or else oarlock)"
	argoNamespaceUsage    = "the `namespace` of Argo's ConfigMap (default: the installation's setting, or else where Argo runs)"
	configMapUsage        = "the `name` of Argo's ConfigMap (default: the installation's setting, or else Argo's)"
	databaseUsage         = "reach the archive at this `HOST:PORT`, such as that of a port-forward"
)

// namespaceFlag is a flag that names a namespace. It is empty unless it is given.
type namespaceFlag string

func (f *namespaceFlag) Set(name string) error {
	if faults := validation.IsDNS1123Label(name); name != "" && len(faults) > 0 {
		return errors.New("it is not the name of a namespace: " + strings.Join(faults, "; "))
	}
	*f = namespaceFlag(name)
	return nil
}

func (f *namespaceFlag) String() string { return string(*f) }

func (f *namespaceFlag) Type() string { return "namespace" }

// settingsFlags say where the installation and Argo's ConfigMap are. What they leave out is found on the cluster.
type settingsFlags struct {
	installation string
	argo         locate.Argo
}

func (f *settingsFlags) register(command *cobra.Command) {
	flags := command.Flags()
	flags.Var((*namespaceFlag)(&f.installation), "oarlock-namespace", oarlockNamespaceUsage)
	flags.Var((*namespaceFlag)(&f.argo.Namespace), "argo-namespace", argoNamespaceUsage)
	flags.StringVar(&f.argo.ConfigMap, "configmap", "", configMapUsage)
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
