package controller

import (
	"context"
	"crypto/tls"
	"fmt"
	"maps"
	"net/url"
	"slices"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/util/cert"

	"oarlock.dev/oarlock/internal/install"
	"oarlock.dev/oarlock/internal/kubeclient"
)

// ensureSecret returns a Secret's data, and creates the Secret if there is none. Replicas that start together all get the first one's.
func ensureSecret(
	ctx context.Context, secrets kubeclient.Secrets, name string, generate func() (install.SecretData, error),
) (install.SecretData, error) {
	secret, err := secrets.Get(ctx, name, metav1.GetOptions{})
	if apierrors.IsNotFound(err) {
		secret = &corev1.Secret{ObjectMeta: metav1.ObjectMeta{Name: name}}
		if secret.Data, err = generate(); err == nil {
			secret, err = secrets.Create(ctx, secret, metav1.CreateOptions{})
		}
		if apierrors.IsAlreadyExists(err) {
			secret, err = secrets.Get(ctx, name, metav1.GetOptions{})
		}
	}
	if err != nil {
		return nil, fmt.Errorf("the Secret %s: %w", name, err)
	}
	return secret.Data, nil
}

// gossipKeys returns the keys of the gossip Secret, the primary one first.
func gossipKeys(ctx context.Context, secrets kubeclient.Secrets) ([][]byte, error) {
	data, err := ensureSecret(ctx, secrets, install.GossipSecret, install.NewGossipKey)
	if err != nil {
		return nil, err
	}
	var keys [][]byte
	for _, entry := range append([]string{install.PrimaryKey}, slices.Sorted(maps.Keys(data))...) {
		if n := len(data[entry]); n != 16 && n != 24 && n != 32 {
			return nil, fmt.Errorf("the Secret %s: %q has %d bytes, want 16, 24 or 32", install.GossipSecret, entry, n)
		}
		keys = append(keys, data[entry])
	}
	return keys, nil
}

// etcdIdentity returns the TLS settings of the etcd Secret, which etcd mounts too.
func etcdIdentity(ctx context.Context, secrets kubeclient.Secrets, endpoints []string) (*tls.Config, error) {
	data, err := ensureSecret(ctx, secrets, install.EtcdSecret, func() (install.SecretData, error) { return newIdentity(endpoints) })
	if err != nil {
		return nil, err
	}
	pair, err := tls.X509KeyPair(data[corev1.TLSCertKey], data[corev1.TLSPrivateKeyKey])
	if err != nil {
		return nil, fmt.Errorf("the Secret %s: %w", install.EtcdSecret, err)
	}
	roots, err := cert.NewPoolFromBytes(data[install.TrustedKey])
	if err != nil {
		return nil, fmt.Errorf("the Secret %s: %s: %w", install.EtcdSecret, install.TrustedKey, err)
	}
	return &tls.Config{Certificates: []tls.Certificate{pair}, RootCAs: roots}, nil
}

// newIdentity makes a certificate for the servers at the endpoints and for their clients.
func newIdentity(endpoints []string) (install.SecretData, error) {
	var hosts []string
	for _, endpoint := range endpoints {
		address, err := url.Parse(endpoint)
		if err != nil || address.Scheme != "https" {
			return nil, fmt.Errorf("--etcd-auto-tls needs https URLs, not %q", endpoint)
		}
		hosts = append(hosts, address.Hostname())
	}
	return install.NewCertificate(hosts)
}
