package kubeclient

import (
	"k8s.io/client-go/rest"
	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"
)

// Kubeconfig returns a kubeconfig that has one context, with the server, certificate authority and token of access.
func Kubeconfig(name, namespace string, access *rest.Config) clientcmdapi.Config {
	return clientcmdapi.Config{
		CurrentContext: name,
		Contexts:       map[string]*clientcmdapi.Context{name: {Cluster: name, AuthInfo: name, Namespace: namespace}},
		Clusters:       map[string]*clientcmdapi.Cluster{name: {Server: access.Host, CertificateAuthorityData: access.CAData}},
		AuthInfos:      map[string]*clientcmdapi.AuthInfo{name: {Token: access.BearerToken}},
	}
}
