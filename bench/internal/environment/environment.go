package environment

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"net"
	"net/http"
	"net/url"
	"path/filepath"
	"time"

	clientv3 "go.etcd.io/etcd/client/v3"
	"go.uber.org/zap"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"

	"oarlock.dev/oarlock/bench/internal/meter"
	"oarlock.dev/oarlock/controller/api"
	"oarlock.dev/oarlock/deploy/local"
	"oarlock.dev/oarlock/internal/dbserver"
	"oarlock.dev/oarlock/internal/install"
	"oarlock.dev/oarlock/internal/kubeclient"
	"oarlock.dev/oarlock/internal/proxy"
)

// Options configure an Environment.
type Options struct {
	// Remote is the user's cluster, or nil for an embedded one.
	Remote *rest.Config
	// Model puts a model in the place of the embedded API server. The embedded etcd still serves the controllers.
	Model bool
	// Fail is called if the model is asked for something that it lacks.
	Fail func(error)
	// BinDir is as in local.Options.
	BinDir string
	// RealPods says that pods really run, on the embedded node or on the user's.
	RealPods bool
	// Events leaves node and workflow Events on.
	Events bool
	// Archive has finished workflows archived, in a PostgreSQL server of the environment's own.
	Archive bool
	// FeatureGates is as in local.Options.
	FeatureGates           string
	NamespaceCount, Shards int
}

// An Environment is where a trial runs.
type Environment struct {
	Options
	// Cluster is the embedded cluster. With a remote cluster, it runs only the controllers and their etcd.
	Cluster *local.Cluster
	// Opened is when that cluster became ready.
	Opened time.Time
	// Namespaces are the harness's own. The first holds the settings.
	Namespaces []string
	// Client makes the harness's own requests, which are not counted. Metered makes requests on a controller's behalf, which
	// are.
	Client, Metered kubernetes.Interface
	Meter           *meter.Meter
	Proxy           *proxy.Proxy
	// Kubeconfig is the path of a file that leads through the proxy, to the first namespace.
	Kubeconfig string
	// Etcd is a client of the embedded cluster's etcd.
	Etcd *clientv3.Client

	config   *rest.Config
	model    *model
	database *dbserver.Server
	archive  *sql.DB
}

// Open sets up an environment. The context applies only to setting it up.
func Open(ctx context.Context, o Options) (_ *Environment, err error) {
	env := &Environment{Options: o}
	env.Cluster, err = local.Start(ctx, local.Options{BinDir: o.BinDir, NoNode: !o.RealPods || o.Remote != nil, FeatureGates: o.FeatureGates})
	if err != nil {
		return nil, err
	}
	env.Opened, env.config = time.Now(), env.Cluster.RESTConfig()
	if o.Remote != nil {
		env.config = rest.CopyConfig(o.Remote)
	}
	if o.Model {
		if env.model, err = startModel(o.FeatureGates, o.Fail); err != nil {
			return nil, errors.Join(err, env.Close())
		}
		env.config = env.model.config()
	}
	env.config.QPS, env.config.Timeout, env.config.ContentType = -1, 0, runtime.ContentTypeProtobuf
	env.config.WarningHandler = rest.NoWarnings{}
	if env.Client, err = kubernetes.NewForConfig(env.config); err == nil {
		err = env.furnish(ctx)
	}
	if err == nil {
		err = env.startProxy()
	}
	if err == nil {
		env.Etcd, err = clientv3.New(clientv3.Config{Endpoints: []string{env.Cluster.EtcdEndpoint()}, Logger: zap.NewNop()})
	}
	if err != nil {
		return nil, errors.Join(err, env.Close())
	}
	return env, nil
}

// upstream returns the proxy's way to the API server.
func (env *Environment) upstream() (http.RoundTripper, error) {
	if env.Model {
		return env.config.Transport, nil
	}
	config := rest.CopyConfig(env.config)
	// With a dialer of its own, the proxy shares no connection with the harness.
	config.Dial, config.DisableCompression = (&net.Dialer{}).DialContext, true
	return newSameProtocol(config)
}

func (env *Environment) startProxy() error {
	upstream, err := env.upstream()
	if err != nil {
		return err
	}
	var target *url.URL
	if target, _, err = rest.DefaultServerUrlFor(env.config); err != nil {
		return err
	}
	env.Meter = meter.New(upstream, env.Namespaces)
	var access proxy.Access
	env.Proxy, access = proxy.StartPrivate(target, env.Meter)

	proxied := &rest.Config{
		Host: env.Proxy.URL(), BearerToken: access.Token, TLSClientConfig: rest.TLSClientConfig{CAData: access.CA},
		QPS: -1, ContentConfig: rest.ContentConfig{ContentType: runtime.ContentTypeProtobuf},
	}
	env.Kubeconfig = filepath.Join(env.Cluster.Dir(), "proxy.kubeconfig")
	if err := clientcmd.WriteToFile(kubeclient.Kubeconfig("bench", env.Home(), proxied), env.Kubeconfig); err != nil {
		return fmt.Errorf("write the proxy's kubeconfig: %w", err)
	}
	env.Metered, err = kubernetes.NewForConfig(proxied)
	return err
}

// Embedded reports whether the API server is the embedded cluster's, whose CPU is all spent on the trial.
func (env *Environment) Embedded() bool { return env.Remote == nil && !env.Model }

// Home returns the namespace that holds the settings.
func (env *Environment) Home() string { return env.Namespaces[0] }

// InstanceID returns the controllers' instance ID. It is empty in an embedded cluster, which has no other controllers.
func (env *Environment) InstanceID() string {
	if env.Remote == nil {
		return ""
	}
	return env.Home()
}

// Labels returns the labels that an object needs for the environment's controllers to act on it.
func (env *Environment) Labels() map[string]string {
	labels := map[string]string{}
	if id := env.InstanceID(); id != "" {
		labels[api.LabelInstanceID] = id
	}
	return labels
}

// Owners returns what the shards' Leases say.
func (env *Environment) Owners(ctx context.Context) ([]install.Owner, error) {
	client, err := kubeclient.New(env.config, nil)
	if err != nil {
		return nil, err
	}
	return install.Owners(ctx, client, env.Home())
}

// Workflows starts a request of the harness's own for a namespace's workflows.
func (env *Environment) Workflows(method, namespace string) *rest.Request {
	return Request(env.Client, method, namespace, "workflows")
}

// Request starts a request, in JSON, for one of Argo's resources.
func Request(client kubernetes.Interface, method, namespace, resource string) *rest.Request {
	return client.CoreV1().RESTClient().Verb(method).AbsPath("/apis", api.APIVersion, "namespaces", namespace, resource).
		SetHeader("Accept", runtime.ContentTypeJSON).SetHeader("Content-Type", runtime.ContentTypeJSON)
}

// Close stops the controllers, and removes all that Open created.
func (env *Environment) Close() error {
	if env.Etcd != nil {
		env.Etcd.Close()
	}
	err := errors.Join(env.Cluster.Stop(), env.stopArchive())
	if env.Proxy != nil {
		env.Proxy.Close()
	}
	if env.model != nil {
		env.model.stop()
	}
	if env.Remote != nil {
		err = errors.Join(err, env.removeNamespaces())
	}
	return err
}
