package controller

import (
	"context"
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"fmt"
	"maps"
	"net"
	"net/url"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/util/cert"
	"k8s.io/client-go/util/keyutil"

	"oarlock.dev/oarlock/internal/install"
	"oarlock.dev/oarlock/internal/kube"
)

const (
	// primaryGossipKey is the entry of the gossip Secret that encrypts. All entries decrypt.
	primaryGossipKey = "key"
	gossipKeyBytes   = 32
	caCertKey        = "ca.crt"
	// certificateYears outlasts an installation, since nothing renews the certificate.
	certificateYears = 100
)

// ensureSecret returns a Secret's data. Of replicas that start together, the first to create it decides.
func ensureSecret(ctx context.Context, secrets kube.Secrets, name string, generate func() (map[string][]byte, error)) (map[string][]byte, error) {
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
func gossipKeys(ctx context.Context, secrets kube.Secrets) ([][]byte, error) {
	data, err := ensureSecret(ctx, secrets, install.GossipSecret, func() (map[string][]byte, error) {
		key := make([]byte, gossipKeyBytes)
		_, err := rand.Read(key)
		return map[string][]byte{primaryGossipKey: key}, err
	})
	if err != nil {
		return nil, err
	}
	var keys [][]byte
	for _, entry := range append([]string{primaryGossipKey}, slices.Sorted(maps.Keys(data))...) {
		if n := len(data[entry]); n != 16 && n != 24 && n != 32 {
			return nil, fmt.Errorf("the Secret %s: %q has %d bytes, want 16, 24 or 32", install.GossipSecret, entry, n)
		}
		keys = append(keys, data[entry])
	}
	return keys, nil
}

// etcdIdentity returns the TLS settings of the etcd Secret, which etcd mounts too.
func etcdIdentity(ctx context.Context, secrets kube.Secrets, endpoints []string) (*tls.Config, error) {
	data, err := ensureSecret(ctx, secrets, install.EtcdSecret, func() (map[string][]byte, error) { return newIdentity(endpoints) })
	if err != nil {
		return nil, err
	}
	pair, err := tls.X509KeyPair(data[corev1.TLSCertKey], data[corev1.TLSPrivateKeyKey])
	if err != nil {
		return nil, fmt.Errorf("the Secret %s: %w", install.EtcdSecret, err)
	}
	roots, err := cert.NewPoolFromBytes(data[caCertKey])
	if err != nil {
		return nil, fmt.Errorf("the Secret %s: %s: %w", install.EtcdSecret, caCertKey, err)
	}
	return &tls.Config{Certificates: []tls.Certificate{pair}, RootCAs: roots}, nil
}

// newIdentity makes one self-signed certificate, for the servers at the endpoints and for their clients.
func newIdentity(endpoints []string) (map[string][]byte, error) {
	template := &x509.Certificate{
		Subject:               pkix.Name{CommonName: install.EtcdSecret},
		NotBefore:             time.Now().Add(-time.Hour),
		NotAfter:              time.Now().AddDate(certificateYears, 0, 0),
		KeyUsage:              x509.KeyUsageDigitalSignature | x509.KeyUsageCertSign,
		ExtKeyUsage:           []x509.ExtKeyUsage{x509.ExtKeyUsageServerAuth, x509.ExtKeyUsageClientAuth},
		BasicConstraintsValid: true,
		IsCA:                  true,
	}
	for _, endpoint := range endpoints {
		address, err := url.Parse(endpoint)
		if err != nil || address.Scheme != "https" {
			return nil, fmt.Errorf("--etcd-auto-tls needs https URLs, not %q", endpoint)
		}
		if ip := net.ParseIP(address.Hostname()); ip != nil {
			template.IPAddresses = append(template.IPAddresses, ip)
		} else {
			template.DNSNames = append(template.DNSNames, address.Hostname())
		}
	}
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	if err != nil {
		return nil, err
	}
	der, err := x509.CreateCertificate(rand.Reader, template, template, key.Public(), key)
	if err != nil {
		return nil, err
	}
	certPEM, err := cert.EncodeCertificates(&x509.Certificate{Raw: der})
	if err != nil {
		return nil, err
	}
	keyPEM, err := keyutil.MarshalPrivateKeyToPEM(key)
	return map[string][]byte{caCertKey: certPEM, corev1.TLSCertKey: certPEM, corev1.TLSPrivateKeyKey: keyPEM}, err
}
