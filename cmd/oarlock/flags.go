package main

import (
	"errors"
	"fmt"
	"time"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"
)

// readTimeout keeps a cluster that does not answer from holding up a command that only reads.
const readTimeout = time.Minute

// addDeprecatedName keeps a flag's old name working. The old name is left out of the help, and using it prints a notice on stderr.
func addDeprecatedName(flags *pflag.FlagSet, old, current string) {
	flags.AddFlag(&pflag.Flag{Name: old, Value: flags.Lookup(current).Value, Hidden: true, Deprecated: "use --" + current})
}

// clusterFlags choose a cluster and a namespace, as kubectl's do.
type clusterFlags struct {
	kubeconfig string
	context    string
	// namespace is empty unless -n was given.
	namespace string
}

func (f *clusterFlags) register(command *cobra.Command) {
	flags := command.Flags()
	flags.StringVar(&f.kubeconfig, "kubeconfig", "", "the kubeconfig `file` of the cluster to use")
	flags.StringVar(&f.context, "context", "", "the kubeconfig context to use")
	flags.VarP((*namespaceFlag)(&f.namespace), "namespace", "n", namespaceUsage+" (default: the context's)")
}

// load reads --kubeconfig, or else $KUBECONFIG or ~/.kube/config.
// The namespace is -n, or else the context's.
func (f *clusterFlags) load() (config *rest.Config, namespace string, err error) {
	rules := clientcmd.NewDefaultClientConfigLoadingRules()
	rules.ExplicitPath = f.kubeconfig
	overrides := &clientcmd.ConfigOverrides{CurrentContext: f.context}
	overrides.Context.Namespace = f.namespace
	loader := clientcmd.NewNonInteractiveDeferredLoadingClientConfig(rules, overrides)
	if config, err = loader.ClientConfig(); err == nil {
		namespace, _, err = loader.Namespace()
	}
	if clientcmd.IsEmptyConfig(err) {
		err = errors.New("it names no cluster; give --kubeconfig or set KUBECONFIG")
	}
	if err != nil {
		return nil, "", badInput(fmt.Errorf("kubeconfig: %w", err))
	}
	return config, namespace, nil
}

// checkOptional is for the commands that start an embedded cluster unless --kubeconfig names another.
func (f *clusterFlags) checkOptional(command *cobra.Command) error {
	switch {
	case f.kubeconfig != "":
		return nil
	case command.Flags().Changed("kubeconfig"):
		return errors.New("--kubeconfig is empty")
	case f.context != "":
		return errors.New("--context needs --kubeconfig")
	}
	return nil
}

// outputFlag is -o, which takes "json" or "text".
type outputFlag struct{ json bool }

func (f *outputFlag) register(command *cobra.Command) {
	command.Flags().VarP(f, "output", "o", "the output's format: text or json")
}

func (f *outputFlag) Set(format string) error {
	if format != "json" && format != "text" {
		return errors.New("the formats are text and json")
	}
	f.json = format == "json"
	return nil
}

func (f *outputFlag) String() string {
	if f.json {
		return "json"
	}
	return "text"
}

func (f *outputFlag) Type() string { return "format" }
