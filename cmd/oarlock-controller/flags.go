package main

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"strings"
	"time"

	"github.com/spf13/pflag"
	"k8s.io/client-go/tools/clientcmd"
	"sigs.k8s.io/yaml"

	"oarlock.dev/oarlock/controller"
	"oarlock.dev/oarlock/internal/argocontroller"
	"oarlock.dev/oarlock/internal/argoversion"
	"oarlock.dev/oarlock/internal/install"
)

// settings are what the command line and the environment say.
type settings struct {
	controller.Options
	cluster             clientcmd.ClientConfig
	namespaced, version bool
	release             bool
	logLevel, logFormat string
	prepareEtcd         string
	klogLevel           int
	warnings            []string
}

// maxWriteTimeout is past the API server's own limit of a minute on any request.
const maxWriteTimeout = 65 * time.Second

func parse(args []string, getenv func(string) string) (*settings, error) {
	s := &settings{}
	flags := pflag.NewFlagSet(program, pflag.ContinueOnError)
	flags.SortFlags = false
	s.addOwnFlags(flags, getenv)
	argo := s.argoFlags()
	flags.AddFlagSet(argo)
	s.addClusterFlags(flags)
	if err := flags.Parse(args); err != nil {
		return nil, err
	}
	if flags.NArg() > 0 {
		return nil, fmt.Errorf("unexpected argument %q", flags.Arg(0))
	}
	if err := applyVariables(argo, getenv); err != nil {
		return nil, err
	}

	if !flags.Changed("write-timeout") {
		s.MaxWriteTimeout = maxWriteTimeout
	}
	s.Pods.Names, s.Pods.TransientErrorPattern = getenv("POD_NAMES"), getenv("TRANSIENT_ERROR_PATTERN")
	s.Getenv = getenv
	s.AllowedOverrides = strings.Fields(strings.ReplaceAll(getenv("WORKFLOW_USER_OVERRIDE_ALLOWLIST"), ",", " "))
	if s.namespaced {
		s.ManagedNamespace = cmp.Or(s.ManagedNamespace, s.Namespace)
	} else if s.ManagedNamespace != "" {
		s.ManagedNamespace = ""
		s.warnings = append(s.warnings, "--managed-namespace is ignored without --namespaced")
	}
	for _, flag := range argocontroller.IgnoredFlags {
		if argo.Lookup(flag.Name).Value.String() != "" {
			s.warnings = append(s.warnings, "--"+flag.Name+" is ignored: "+flag.Reason)
		}
	}
	return s, nil
}

func (s *settings) addOwnFlags(flags *pflag.FlagSet, getenv func(string) string) {
	hostname, _ := os.Hostname() // With none, --name is asked for.
	flags.BoolVar(&s.version, "version", false, "print the version and exit")
	flags.BoolVar(&s.release, "release", false, "hand the installation's workflows back, as oarlock release does, and exit")
	flags.StringVar(&s.Name, "name", cmp.Or(getenv("LEADER_ELECTION_IDENTITY"), hostname), "the replica's name")
	flags.StringVarP(&s.Namespace, "namespace", "n", install.DefaultNamespace, "the installation's namespace")
	flags.StringVar(&s.ArgoNamespace, "argo-namespace", "", "the namespace of Argo's ConfigMap and leader Lease (default --namespace)")
	flags.StringVar(&s.ArgoVersion, "argo-version", argoversion.Default, "the `version` of Argo to follow where versions conflict")
	flags.BoolVar(&s.SkipArgoCheck, "skip-argo-check", false, "go by Argo's leader Lease alone, and do not look for its Deployment or pods")
	flags.BoolVar(&s.StrictFields, "strict-fields", false, "fail a workflow that has an unknown field, rather than warn of it")
	flags.BoolVar(&s.NoLastLines, "no-last-lines", false, "do not keep the end of a failed step's log in its workflow")
	flags.IntVar(&s.Shards, "shards", 0, "refuse to start unless this is the recorded shard count")
	flags.StringVar(&s.GossipAddress, "gossip-address", "127.0.0.1:0",
		"the `HOST:PORT`, for TCP and UDP, at which other replicas reach this one")
	flags.StringVar(&s.HTTPAddress, "http-address", ":6060", "the `HOST:PORT` of /healthz, /readyz, /status and /metrics")
	flags.IntVar(&s.MetricsPort, "metrics-port", 0,
		"also serve the metrics on this `port` of that host, as Argo's metricsConfig says: by default over TLS")
	flags.BoolVar(&s.Profiles, "pprof", getenv("ARGO_PPROF") == "true", "serve Go's profiles at /debug/pprof/ on that address")
	flags.StringVar(&s.Pods.HelperImage, "helper-image", install.Image, "an image with oarlock-exec and oarlock-io in /usr/local/bin")
	flags.BoolVar(&s.Pods.ImageVolumes, "image-volumes", false, "mount the helper image as a volume, not through an init container")
	flags.Func("artifact-repository", "the default repository, as `YAML`, unless the ConfigMap names one", func(text string) error {
		return yaml.UnmarshalStrict([]byte(text), &s.Pods.Repository)
	})
	flags.DurationVar(&s.WriteTimeout, "write-timeout", 5*time.Second,
		"how long a write to the API server may take; unless this is given, it grows for a namespace whose writes time out")
	flags.DurationVar(&s.HangTimeout, "hang-timeout", 30*time.Second,
		"how much CPU time a reconcile may take without a request before it counts as hung")

	flags.Func("etcd-endpoints", "etcd's `URLs`, separated by commas: http, https, unix or unixs", func(urls string) error {
		s.Etcd.Endpoints = strings.Split(urls, ",")
		return nil
	})
	flags.StringVar(&s.Etcd.Prefix, "etcd-prefix", "", "the prefix of every key (default /oarlock/NAMESPACE)")
	flags.StringVar(&s.Etcd.CAFile, "etcd-cacert", "", "the `file` of the authority that signed etcd's certificate")
	flags.StringVar(&s.Etcd.CertFile, "etcd-cert", "", "the `file` of the client certificate")
	flags.StringVar(&s.Etcd.KeyFile, "etcd-key", "", "the `file` of that certificate's key")
	flags.BoolVar(&s.Etcd.AutoTLS, "etcd-auto-tls", false,
		"use the certificate in Secret "+install.EtcdSecret+", and create it if there is none")
	flags.StringVar(&s.prepareEtcd, "prepare-etcd", "", "write the configuration `file` of a member of the bundled etcd, and exit")
	flags.StringVar(&s.Etcd.User, "etcd-user", "", "the user to log in to etcd as")
	flags.StringVar(&s.Etcd.PasswordFile, "etcd-password-file", "", "the `file` of that user's password")
}

// argoFlags returns the flags of Argo's workflow-controller.
func (s *settings) argoFlags() *pflag.FlagSet {
	flags := pflag.NewFlagSet("argo", pflag.ContinueOnError)
	flags.StringVar(&s.ConfigMap, "configmap", install.ArgoConfigMap, "the name of Argo's ConfigMap")
	flags.BoolVar(&s.namespaced, "namespaced", false, "run the workflows of one namespace only")
	flags.StringVar(&s.ManagedNamespace, "managed-namespace", "", "with --namespaced, that namespace (default --namespace)")
	flags.StringVar(&s.Pods.HelperPullPolicy, "executor-image-pull-policy", "", "the pull policy of the helper image")
	flags.BoolVar(&s.Pods.Plugins, "executor-plugins", false, "offer plugin templates to the plugins in labelled ConfigMaps")
	flags.BoolVar(&s.Pods.WorkflowPlugins, "workflow-level-executor-plugins", false, "let a workflow bring its own plugins")
	flags.StringVar(&s.logLevel, "loglevel", "info", "debug, info, warn or error")
	flags.StringVar(&s.logFormat, "log-format", "text", "text or json")
	flags.IntVar(&s.klogLevel, "gloglevel", 0, "the verbosity of the Kubernetes client")
	flags.IntVar(&s.Workers, "workflow-workers", 32, "how many workflows of each namespace may be reconciled at once")
	// High enough that the API server's own fairness, not this, is the limit.
	flags.Float64Var(&s.QPS, "qps", 2000, "the most requests a second to the API server")
	flags.IntVar(&s.Burst, "burst", 4000, "the most requests at once above --qps")

	for _, flag := range argocontroller.IgnoredFlags {
		flags.String(flag.Name, "", "accepted for Argo's sake, and ignored")
	}
	return flags
}

// addClusterFlags adds kubectl's flags, as Argo does.
func (s *settings) addClusterFlags(flags *pflag.FlagSet) {
	rules := clientcmd.NewDefaultClientConfigLoadingRules()
	flags.StringVar(&rules.ExplicitPath, "kubeconfig", "", "the kubeconfig `file`, if not running in the cluster")
	names := clientcmd.RecommendedConfigOverrideFlags("")
	names.ContextOverrideFlags.Namespace = clientcmd.FlagInfo{} // Ours.
	overrides := &clientcmd.ConfigOverrides{}
	clientcmd.BindOverrideFlags(overrides, flags, names)
	s.cluster = clientcmd.NewNonInteractiveDeferredLoadingClientConfig(rules, overrides)
}

// applyVariables sets each flag that was not given from its variable: --log-format from ARGO_LOG_FORMAT.
func applyVariables(flags *pflag.FlagSet, getenv func(string) string) error {
	var faults []error
	flags.VisitAll(func(flag *pflag.Flag) {
		variable := "ARGO_" + strings.ToUpper(strings.ReplaceAll(flag.Name, "-", "_"))
		if value := getenv(variable); value != "" && !flag.Changed {
			if err := flag.Value.Set(value); err != nil {
				faults = append(faults, fmt.Errorf("%s: %w", variable, err))
			}
		}
	})
	return errors.Join(faults...)
}
