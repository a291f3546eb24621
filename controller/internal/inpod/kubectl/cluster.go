package kubectl

import (
	"cmp"
	"context"
	"fmt"
	"os"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/cli-runtime/pkg/genericclioptions"
	corev1client "k8s.io/client-go/kubernetes/typed/core/v1"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"
	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"
)

// GetSecret reads a Secret as the pod's service account, with a step's retries.
func GetSecret(ctx context.Context, namespace, name string) (*corev1.Secret, error) {
	config, err := ownConfig()
	if err != nil {
		return nil, err
	}
	r := &retrier{stop: ctx}
	r.known.Store(true)
	config.Wrap(r.wrap)
	client, err := corev1client.NewForConfig(config)
	if err != nil {
		return nil, err
	}
	return client.Secrets(namespace).Get(ctx, name, metav1.GetOptions{})
}

// inClusterConfig is replaced by tests.
var inClusterConfig = rest.InClusterConfig

func ownConfig() (*rest.Config, error) {
	config, err := inClusterConfig()
	if err != nil {
		return nil, fmt.Errorf("the pod has no service account token: %w", err)
	}
	return config, nil
}

// cluster is the API server that a step acts on.
type cluster struct {
	flags   *genericclioptions.ConfigFlags
	retrier *retrier
	// own is nil if a kubeconfig or a flag names the server.
	own *rest.Config
}

// choose runs once the flags are parsed, and before any request.
func (c *cluster) choose() error {
	config, err := c.flags.ToRawKubeConfigLoader().RawConfig()
	if err != nil {
		return err
	}
	named, err := namesServer(config, selection{
		kubeconfig: cmp.Or(*c.flags.KubeConfig, os.Getenv(clientcmd.RecommendedConfigPathEnvVar)),
		context:    *c.flags.Context, cluster: *c.flags.ClusterName, server: *c.flags.APIServer,
	})
	if err != nil || named {
		return err
	}
	c.retrier.known.Store(true)
	c.own, err = ownConfig()
	return err
}

// selection is what the flags and KUBECONFIG say of the cluster.
type selection struct{ kubeconfig, context, cluster, server string }

// namesServer reports whether a step says where its API server is. Where a kubeconfig is missing or incomplete,
// kubectl silently turns to the pod's own cluster. That is an error here, as the step was meant for another.
func namesServer(config clientcmdapi.Config, s selection) (bool, error) {
	contextName := cmp.Or(s.context, config.CurrentContext)
	context := config.Contexts[contextName]
	if context != nil {
		s.cluster = cmp.Or(s.cluster, context.Cluster)
	}
	switch cluster := config.Clusters[s.cluster]; {
	case s.server != "", cluster != nil && cluster.Server != "":
		return true, nil
	case s.cluster != "":
		return false, fmt.Errorf("kubeconfig %q has no server for cluster %q", s.kubeconfig, s.cluster)
	case context == nil && contextName != "":
		return false, fmt.Errorf("context %q does not exist in kubeconfig %q", contextName, s.kubeconfig)
	case context == nil && s.kubeconfig != "" && s.kubeconfig != os.DevNull:
		return false, fmt.Errorf("kubeconfig %q is missing, or has no current-context", s.kubeconfig)
	}
	return false, nil
}

// configure completes the configuration of each client that kubectl makes.
func (c *cluster) configure(config *rest.Config) *rest.Config {
	// Given a flag such as --as or --request-timeout, kubectl forgets that it is in a pod and tries localhost.
	if c.own != nil && config.Host != c.own.Host {
		config.Host, config.TLSClientConfig = c.own.Host, c.own.TLSClientConfig
		config.BearerToken, config.BearerTokenFile = c.own.BearerToken, c.own.BearerTokenFile
		if token := *c.flags.BearerToken; token != "" {
			config.BearerToken, config.BearerTokenFile = token, ""
		}
	}
	// The time-out covers a request's retries, and discovery would set a short one of its own.
	config.Timeout = cmp.Or(config.Timeout, retryLimit+2*time.Minute)
	config.Wrap(c.retrier.wrap)
	return config
}
