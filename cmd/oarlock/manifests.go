package main

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/client-go/discovery"

	"oarlock.dev/oarlock/controller/api"
	"oarlock.dev/oarlock/controller/manifest"
	"oarlock.dev/oarlock/deploy"
	"oarlock.dev/oarlock/internal/install"
)

// manifestsFlags are the chart's most used values, and the files that hold the rest.
type manifestsFlags struct {
	cluster                        clusterFlags
	settings                       settingsFlags
	files, endpoints               []string
	registry, image, argoNamespace string
	argoVersion                    argoVersionFlag
	replicas, shards               int
	namespaced, skipCRDs           bool
}

func newManifestsCommand() *cobra.Command {
	var f manifestsFlags
	command := &cobra.Command{
		Use:   "manifests",
		Short: "Print a complete installation",
		Long: `Manifests prints what the Helm chart installs, with its namespace: --oarlock-namespace, or else "oarlock".
It asks no cluster, unless --kubeconfig or --context is given: it then leaves out the CRDs that the cluster has.`,
		Example: "  oarlock manifests --image example.com/team/oarlock:dev | kubectl apply --server-side -f -",
		Args:    cobra.NoArgs,
		RunE: func(command *cobra.Command, _ []string) (err error) {
			namespace, err := f.settings.named(&f.cluster)
			if err != nil {
				return err
			}
			options := deploy.Options{Namespace: cmp.Or(namespace, install.DefaultNamespace)}
			if options.Values, err = f.values(command.Flags(), command.InOrStdin()); err != nil {
				return badInput(err)
			}
			if f.cluster.kubeconfig != "" || f.cluster.context != "" {
				if options.Served, err = servedKinds(&f.cluster); err != nil {
					return err
				}
			}
			text, err := deploy.Manifests(options)
			if err != nil {
				return badInput(err)
			}
			_, err = command.OutOrStdout().Write(text)
			return err
		},
	}
	f.cluster.register(command)
	f.argoVersion.register(command)
	flags := command.Flags()
	f.settings.registerInstallation(command)
	flags.Lookup("namespace").Usage = olderNameUsage
	flags.Lookup("oarlock-namespace").Usage = oarlockNamespaceUsage + " (default: " + install.DefaultNamespace + ")"
	flags.StringArrayVarP(&f.files, "values", "f", nil, "a `file` of the chart's values; later files win, and flags over them")
	flags.StringVar(&f.image, "image", "", "the image of the controller and the helpers (default "+install.Image+")")
	flags.StringVar(&f.registry, "registry", "", "the `HOST[/PATH]` that holds every image, etcd's too")
	flags.Var((*namespaceFlag)(&f.argoNamespace), "argo-namespace", argoNamespaceUsage+" and leader Lease (default: the installation's)")
	flags.IntVar(&f.replicas, "replicas", install.DefaultReplicas, "how many replicas to run")
	flags.IntVar(&f.shards, "shards", install.DefaultShards, "how many shards to divide workflows among: a power of two")
	flags.BoolVar(&f.namespaced, "namespaced", false, "run the workflows of that namespace only, with no cluster-wide permissions")
	flags.StringSliceVar(&f.endpoints, "etcd-endpoints", nil, "the `URLs` of an etcd of your own, in place of the bundled one")
	flags.BoolVar(&f.skipCRDs, "skip-crds", false, "leave Argo's CRDs out")
	return command
}

// values returns those of the files, and then those of the flags that were given.
func (f *manifestsFlags) values(flags *pflag.FlagSet, stdin io.Reader) (layers []deploy.Values, _ error) {
	in := readFiles(manifest.Read, stdin)
	for _, file := range f.files {
		for _, document := range in.readFile(file) {
			values, err := valuesOf(document)
			if err != nil {
				return nil, fmt.Errorf("%s: %w", document.File, err)
			}
			layers = append(layers, values)
		}
	}
	for _, problem := range in.problems {
		if !problem.Warning {
			return nil, errors.New(problem.String())
		}
	}
	settings := map[string]deploy.Values{
		"image": {"image": f.image}, "registry": {"registry": f.registry},
		"argo-namespace": {"argo": deploy.Values{"namespace": f.argoNamespace}},
		"replicas":       {"replicas": f.replicas}, "shards": {"shards": f.shards}, "namespaced": {"namespaced": f.namespaced},
		"etcd-endpoints": {"etcd": deploy.Values{"endpoints": f.endpoints}}, "skip-crds": {"crds": !f.skipCRDs},
		"argo-version": {"argo": deploy.Values{"version": string(f.argoVersion)}},
	}
	var faults []error
	flags.Visit(func(flag *pflag.Flag) {
		layers = append(layers, settings[flag.Name])
		if err := deploy.CheckValues(settings[flag.Name]); err != nil {
			faults = append(faults, fmt.Errorf("--%s %q: %w", flag.Name, flag.Value, err))
		}
	})
	return layers, errors.Join(faults...)
}

func valuesOf(document manifest.Document) (values deploy.Values, _ error) {
	if json.Unmarshal(document.JSON, &values) != nil {
		return nil, errors.New("it is not a map of values")
	}
	return values, deploy.CheckValues(values)
}

// servedKinds returns the workflow kinds that a cluster has, each as GROUP/VERSION/KIND.
func servedKinds(cluster *clusterFlags) (kinds []string, _ error) {
	config, _, err := cluster.load()
	if err != nil {
		return nil, err
	}
	client, err := discovery.NewDiscoveryClientForConfig(config)
	if err != nil {
		return nil, badInput(err)
	}
	list, err := client.ServerResourcesForGroupVersion(api.APIVersion)
	if apierrors.IsNotFound(err) {
		return nil, nil
	} else if err != nil {
		return nil, fmt.Errorf("asking the cluster for its CRDs: %w", err)
	}
	for _, resource := range list.APIResources {
		kinds = append(kinds, api.APIVersion+"/"+resource.Kind)
	}
	return kinds, nil
}
