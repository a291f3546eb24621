package environment

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/url"
	"path/filepath"
	"time"

	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"
	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"

	"oarlock.dev/oarlock/bench/internal/meter"
	"oarlock.dev/oarlock/controller/api"
	"oarlock.dev/oarlock/deploy/local"
	"oarlock.dev/oarlock/internal/proxy"
)

// Options shape a site.
type Options struct {
	// Remote is the user's cluster, or nil for an embedded one.
	Remote *rest.Config
	// BinDir is as in local.Options.
	BinDir string
	// RealPods says that pods really run, on the embedded node or on the user's.
	RealPods bool
	// Events leaves node and workflow Events on.
	Events                 bool
	NamespaceCount, Shards int
}

// Site is where a trial runs.
type Site struct {
	Options
	// Cluster is the embedded cluster. Beside a remote one, it only runs the controllers and their etcd.
	Cluster *local.Cluster
	// Opened is when that cluster became ready.
	Opened time.Time
	// Namespaces are the harness's own. The first holds the settings.
	Namespaces []string
	// Client is the harness's own, and is not counted. Metered stands for a part of a controller, and is.
	Client, Metered kubernetes.Interface
	Meter           *meter.Meter
	Proxy           *proxy.Proxy
	// Kubeconfig is the path of a file that leads through the proxy, to the first namespace.
	Kubeconfig string

	config *rest.Config
}

// Open makes a site. The context bounds only that.
func Open(ctx context.Context, o Options) (_ *Site, err error) {
	s := &Site{Options: o}
	if s.Cluster, err = local.Start(ctx, local.Options{BinDir: o.BinDir, NoNode: !o.RealPods || o.Remote != nil}); err != nil {
		return nil, err
	}
	s.Opened, s.config = time.Now(), s.Cluster.RESTConfig()
	if o.Remote != nil {
		s.config = rest.CopyConfig(o.Remote)
	}
	s.config.QPS, s.config.Timeout, s.config.ContentType = -1, 0, runtime.ContentTypeProtobuf
	s.config.WarningHandler = rest.NoWarnings{}
	if s.Client, err = kubernetes.NewForConfig(s.config); err == nil {
		err = s.furnish(ctx)
	}
	if err == nil {
		err = s.startProxy()
	}
	if err != nil {
		return nil, errors.Join(err, s.Close())
	}
	return s, nil
}

func (s *Site) startProxy() error {
	config := rest.CopyConfig(s.config)
	// With a dialer of its own, the proxy shares no connection with the harness.
	config.Dial, config.DisableCompression = (&net.Dialer{}).DialContext, true
	upstream, err := newSameProtocol(config)
	if err != nil {
		return err
	}
	var target *url.URL
	if target, _, err = rest.DefaultServerUrlFor(config); err != nil {
		return err
	}
	s.Meter = meter.New(upstream, s.Namespaces)
	var access proxy.Access
	s.Proxy, access = proxy.StartPrivate(target, s.Meter)

	const name = "bench"
	s.Kubeconfig = filepath.Join(s.Cluster.Dir(), "proxy.kubeconfig")
	err = clientcmd.WriteToFile(clientcmdapi.Config{
		Clusters:       map[string]*clientcmdapi.Cluster{name: {Server: s.Proxy.URL(), CertificateAuthorityData: access.CA}},
		AuthInfos:      map[string]*clientcmdapi.AuthInfo{name: {Token: access.Token}},
		Contexts:       map[string]*clientcmdapi.Context{name: {Cluster: name, AuthInfo: name, Namespace: s.Home()}},
		CurrentContext: name,
	}, s.Kubeconfig)
	if err != nil {
		return fmt.Errorf("write the proxy's kubeconfig: %w", err)
	}
	s.Metered, err = kubernetes.NewForConfig(&rest.Config{
		Host: s.Proxy.URL(), BearerToken: access.Token, TLSClientConfig: rest.TLSClientConfig{CAData: access.CA},
		QPS: -1, ContentConfig: rest.ContentConfig{ContentType: runtime.ContentTypeProtobuf},
	})
	return err
}

// Home returns the namespace that holds the settings.
func (s *Site) Home() string { return s.Namespaces[0] }

// InstanceID is what the site's controllers answer to. It is empty in an embedded cluster, which has no others.
func (s *Site) InstanceID() string {
	if s.Remote == nil {
		return ""
	}
	return s.Home()
}

// Labels returns those that make an object the business of the site's controllers.
func (s *Site) Labels() map[string]string {
	labels := map[string]string{}
	if id := s.InstanceID(); id != "" {
		labels[api.LabelInstanceID] = id
	}
	return labels
}

// Workflows starts a request of the harness's own for a namespace's workflows.
func (s *Site) Workflows(method, namespace string) *rest.Request {
	return Request(s.Client, method, namespace, "workflows")
}

// Request starts a request, in JSON, for one of Argo's resources.
func Request(client kubernetes.Interface, method, namespace, resource string) *rest.Request {
	return client.CoreV1().RESTClient().Verb(method).AbsPath("/apis", api.APIVersion, "namespaces", namespace, resource).
		SetHeader("Accept", runtime.ContentTypeJSON).SetHeader("Content-Type", runtime.ContentTypeJSON)
}

// Close stops the controllers, and removes all that the site made.
func (s *Site) Close() error {
	err := s.Cluster.Stop()
	if s.Proxy != nil {
		s.Proxy.Close()
	}
	if s.Remote != nil {
		err = errors.Join(err, s.removeNamespaces())
	}
	return err
}
