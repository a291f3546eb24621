package main

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strconv"

	"github.com/spf13/cobra"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"

	"oarlock.dev/oarlock/cmd/internal/embedded"
	"oarlock.dev/oarlock/cmd/internal/view"
	"oarlock.dev/oarlock/internal/install"
)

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
	flags.StringVarP(&f.namespace, "namespace", "n", "", "the namespace to use")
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

func printJSON(out io.Writer, value any) error {
	encoder := json.NewEncoder(out)
	encoder.SetEscapeHTML(false)
	encoder.SetIndent("", "  ")
	return encoder.Encode(value)
}

// replicasFlag is --replicas, for the embedded cluster.
type replicasFlag int

func (f *replicasFlag) register(command *cobra.Command) {
	*f = 1
	command.Flags().Var(f, "replicas", "how many controller replicas the embedded cluster has")
}

func (f *replicasFlag) Set(text string) error {
	n, err := strconv.Atoi(text)
	if err != nil || n < 1 || n > install.DefaultShards {
		return fmt.Errorf("expected a number from 1 to %d, the number of shards", install.DefaultShards)
	}
	*f = replicasFlag(n)
	return nil
}

func (f *replicasFlag) String() string { return strconv.Itoa(int(*f)) }

func (f *replicasFlag) Type() string { return "number" }

// imagesFlag is --images. dir is where pulled images are kept, and is empty if none are pulled.
type imagesFlag struct{ dir string }

func (f *imagesFlag) register(command *cobra.Command) {
	command.Flags().Func("images", "`host` runs steps with this machine's programs, and pull runs them in their images (default host)", func(mode string) error {
		if f.dir = ""; mode == "host" {
			return nil
		} else if mode != "pull" {
			return errors.New("want host or pull")
		}
		cache, err := os.UserCacheDir()
		f.dir = filepath.Join(cache, "oarlock", "images")
		return err
	})
}

func (f imagesFlag) caveat() string {
	if f.dir == "" {
		return embedded.Caveat
	}
	return "Images are pulled into " + view.Clean(f.dir) + ". Steps have no network beyond the cluster."
}
