package controller

import (
	"cmp"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"net/http"
	"regexp"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/validation"
	"k8s.io/client-go/rest"

	"oarlock.dev/oarlock/controller/api/storage"
	"oarlock.dev/oarlock/controller/internal/config"
	"oarlock.dev/oarlock/controller/internal/language/plan"
	"oarlock.dev/oarlock/internal/argoversion"
	"oarlock.dev/oarlock/internal/install"
)

// maxNameLength keeps a replica's name within what gossip can carry.
const maxNameLength = 253

// Options configure a replica. docs/reference/configuration.md describes the flags that they come from.
type Options struct {
	REST *rest.Config
	// Name is shown as the owner of the replica's shards.
	Name string
	// Namespace is the installation's.
	Namespace string
	// ArgoNamespace holds Argo's ConfigMap and leader Lease: Namespace by default.
	ArgoNamespace, ConfigMap string
	// ManagedNamespace, if set, is the only one whose workflows are run.
	ManagedNamespace string
	// Shards, if set, must be the count that was recorded at install.
	Shards int
	// ArgoVersion, such as "3.6", decides where versions of Argo conflict. It is 4.1 by default.
	ArgoVersion string
	// SkipArgoCheck leaves Argo's leader Lease as the only sign that Argo's controller is running.
	SkipArgoCheck bool
	// StrictFields fails a workflow for an unknown field, which is otherwise a warning.
	StrictFields bool
	// NoLastLines keeps the end of a failed step's log out of its workflow.
	NoLastLines bool
	// AllowedOverrides are more spec fields that a workflow may set where it must use a shared template.
	AllowedOverrides []string
	// Workers is how many workflows of each namespace may be reconciled at once.
	Workers int

	// QPS and Burst limit the requests of all shards together. A QPS of zero or less is no limit.
	QPS   float64
	Burst int
	// WriteTimeout bounds each write. If MaxWriteTimeout is more, it grows to that for a namespace whose writes time out.
	WriteTimeout, MaxWriteTimeout time.Duration
	// HangTimeout is how much CPU time a reconcile may take without a request. It is 30 s by default.
	HangTimeout time.Duration

	Etcd                       EtcdOptions
	GossipAddress, HTTPAddress string
	Pods                       PodOptions
	// Getenv, if set, gives Argo's environment variables. docs/reference/configuration.md lists them.
	Getenv func(name string) string
	// LookupEnv, if set, tells a variable that is empty from one that is not set.
	LookupEnv func(name string) (value string, set bool)

	// Metrics is served at /metrics.
	Metrics http.Handler
	// MetricsPort, unless zero, serves it as Argo does too, if Argo's metricsConfig names no other.
	MetricsPort int
	// Profiles serves Go's profiles at /debug/pprof/.
	Profiles bool
	Log      *slog.Logger

	// flags is the part of a Config that comes from the command line and the environment. complete sets it.
	flags config.Settings
}

// EtcdOptions say how to reach Oarlock's etcd.
type EtcdOptions struct {
	Endpoints []string
	// Prefix starts every key: /oarlock/NAMESPACE by default.
	Prefix                    string
	CAFile, CertFile, KeyFile string
	// AutoTLS takes the place of those files with a Secret, which is created if there is none.
	AutoTLS            bool
	User, PasswordFile string
}

// PodOptions shape the pods of workflows.
type PodOptions struct {
	// HelperImage has oarlock-exec and oarlock-io in /usr/local/bin.
	HelperImage, HelperPullPolicy string
	// ImageVolumes mounts that image, which spares an init container.
	ImageVolumes bool
	// Names is the format of pod names: "v1", or else "v2".
	Names string
	// TransientErrorPattern matches more messages for OnTransientError to retry.
	TransientErrorPattern string
	// Plugins admits executor plugins from ConfigMaps, and WorkflowPlugins those in a workflow's spec.
	Plugins, WorkflowPlugins bool
	// Repository, if set, holds artifacts unless the ConfigMap names a store.
	Repository *storage.Repository
}

// complete fills in the defaults, reads the environment, and names the first option that is wrong.
func (o *Options) complete() error {
	o.ArgoNamespace = cmp.Or(o.ArgoNamespace, o.Namespace)
	o.Etcd.Prefix = cmp.Or(o.Etcd.Prefix, "/oarlock/"+o.Namespace)
	for _, namespace := range []string{o.Namespace, o.ArgoNamespace, cmp.Or(o.ManagedNamespace, o.Namespace)} {
		if faults := validation.IsDNS1123Label(namespace); len(faults) > 0 {
			return fmt.Errorf("namespace %q: %s", namespace, faults[0])
		}
	}
	if err := plan.CheckOverrides(o.AllowedOverrides); err != nil {
		return fmt.Errorf("WORKFLOW_USER_OVERRIDE_ALLOWLIST: %w", err)
	}
	if o.Getenv == nil {
		o.Getenv = func(string) string { return "" }
	}
	o.flags = config.Settings{
		StrictFields:          o.StrictFields,
		NoLastLines:           o.NoLastLines,
		HelperImage:           o.Pods.HelperImage,
		HelperPullPolicy:      corev1.PullPolicy(o.Pods.HelperPullPolicy),
		ImageVolumes:          o.Pods.ImageVolumes,
		PodNames:              o.Pods.Names,
		TransientErrorPattern: o.Pods.TransientErrorPattern,
		AllowedOverrides:      o.AllowedOverrides,
		ArgoNamespace:         o.ArgoNamespace,
		Plugins:               o.Pods.Plugins,
		WorkflowPlugins:       o.Pods.WorkflowPlugins,
		FallbackRepository:    o.Pods.Repository,
	}
	var err error
	if o.flags.Switches, err = config.ReadSwitches(o.Getenv); err != nil {
		return err
	}
	if o.LookupEnv != nil {
		o.flags.Switches.ReadEmpty(o.LookupEnv)
	}
	if o.flags.Upkeep, err = config.ReadUpkeep(o.Getenv); err != nil {
		return err
	}
	if o.flags.Argo, err = argoversion.Parse(o.ArgoVersion); err != nil {
		return fmt.Errorf("--argo-version %q: %w", o.ArgoVersion, err)
	}
	if o.Shards != 0 {
		if err := install.CheckShards(o.Shards); err != nil {
			return fmt.Errorf("--shards: %w", err)
		}
	}
	if _, _, err := net.SplitHostPort(o.GossipAddress); err != nil {
		return fmt.Errorf("--gossip-address: %w", err)
	}
	switch {
	case o.Name == "" || len(o.Name) > maxNameLength:
		return fmt.Errorf("--name: want 1 to %d characters", maxNameLength)
	case o.Workers < 1:
		return errors.New("--workflow-workers: want at least 1")
	case o.QPS > 0 && o.Burst < 1:
		return errors.New("--burst: want at least 1")
	case o.WriteTimeout <= 0:
		return errors.New("--write-timeout: want more than zero")
	case o.HangTimeout != 0 && o.HangTimeout < time.Millisecond:
		return errors.New("--hang-timeout: want at least 1ms")
	}
	return errors.Join(o.Etcd.check(), o.Pods.check())
}

// namesConfigMap reports whether the options point to settings that somebody has written. To run without those would lift
// every limit and restriction.
func (o Options) namesConfigMap() bool {
	return o.ConfigMap != "" && (o.ConfigMap != install.ArgoConfigMap || o.ArgoNamespace != o.Namespace)
}

func (o EtcdOptions) check() error {
	switch {
	case len(o.Endpoints) == 0 || slices.Contains(o.Endpoints, ""):
		return errors.New("--etcd-endpoints: want one URL or more")
	case (o.CertFile == "") != (o.KeyFile == ""):
		return errors.New("--etcd-cert and --etcd-key go together")
	case (o.User == "") != (o.PasswordFile == ""):
		return errors.New("--etcd-user and --etcd-password-file go together")
	case o.AutoTLS && (o.CAFile != "" || o.CertFile != ""):
		return errors.New("--etcd-auto-tls excludes --etcd-cacert and --etcd-cert")
	}
	return nil
}

func (o PodOptions) check() error {
	policies := []corev1.PullPolicy{"", corev1.PullAlways, corev1.PullIfNotPresent, corev1.PullNever}
	if !slices.Contains(policies, corev1.PullPolicy(o.HelperPullPolicy)) {
		return fmt.Errorf("--executor-image-pull-policy %q: want Always, IfNotPresent or Never", o.HelperPullPolicy)
	}
	if _, err := regexp.Compile(o.TransientErrorPattern); err != nil {
		return fmt.Errorf("TRANSIENT_ERROR_PATTERN: %w", err)
	}
	return nil
}
