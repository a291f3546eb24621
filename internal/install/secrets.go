package install

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/pem"
	"fmt"
	"maps"
	"net"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/client-go/util/cert"
	"k8s.io/client-go/util/keyutil"
)

const (
	// PrimaryKey is the entry of GossipSecret that encrypts. All entries decrypt.
	PrimaryKey = "key"
	// TrustedKey is the entry of EtcdSecret that lists the certificates to accept.
	TrustedKey = "ca.crt"

	gossipKeyBytes = 32
	// certificateYears outlasts an installation, since nothing renews the certificate unasked.
	certificateYears = 100
)

// SecretData is the content of a Secret.
type SecretData = map[string][]byte

// NewGossipKey returns the content of GossipSecret.
func NewGossipKey() (SecretData, error) {
	key := make([]byte, gossipKeyBytes)
	_, err := rand.Read(key)
	return SecretData{PrimaryKey: key}, err
}

// NewCertificate returns the content of EtcdSecret: one self-signed certificate, for the servers on the hosts and for their clients.
func NewCertificate(hosts []string) (SecretData, error) {
	template := &x509.Certificate{
		Subject:               pkix.Name{CommonName: EtcdSecret},
		NotBefore:             time.Now().Add(-time.Hour),
		NotAfter:              time.Now().AddDate(certificateYears, 0, 0),
		KeyUsage:              x509.KeyUsageDigitalSignature | x509.KeyUsageCertSign,
		ExtKeyUsage:           []x509.ExtKeyUsage{x509.ExtKeyUsageServerAuth, x509.ExtKeyUsageClientAuth},
		BasicConstraintsValid: true,
		IsCA:                  true,
	}
	for _, host := range hosts {
		if ip := net.ParseIP(host); ip != nil {
			template.IPAddresses = append(template.IPAddresses, ip)
		} else {
			template.DNSNames = append(template.DNSNames, host)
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
	certPEM := pem.EncodeToMemory(&pem.Block{Type: cert.CertificateBlockType, Bytes: der})
	keyPEM, err := keyutil.MarshalPrivateKeyToPEM(key)
	return SecretData{TrustedKey: certPEM, corev1.TLSCertKey: certPEM, corev1.TLSPrivateKeyKey: keyPEM}, err
}

// A Rotation is a Secret's next three contents. In the first, the new credential is accepted beside the old. In the second,
// it is used. In the third, the old one is gone. A process that has one of them can talk to a process that has the one before.
type Rotation [3]SecretData

// RotateGossipKey plans the rotation of GossipSecret. It may follow one that was cut short.
func RotateGossipKey(old SecretData) (Rotation, error) {
	fresh, err := NewGossipKey()
	// A name of its own, so that no key that a replica may be using is overwritten.
	spare := "key-" + rand.Text()[:8]
	accepted, used := SecretData{spare: fresh[PrimaryKey]}, SecretData{}
	maps.Copy(accepted, old)
	maps.Copy(used, old)
	used[PrimaryKey], used[spare] = fresh[PrimaryKey], old[PrimaryKey]
	return Rotation{accepted, used, fresh}, err
}

// RotateCertificate is RotateGossipKey for EtcdSecret.
func RotateCertificate(old SecretData) (Rotation, error) {
	current, err := cert.ParseCertsPEM(old[corev1.TLSCertKey])
	if err != nil {
		return Rotation{}, fmt.Errorf("%s: %w", corev1.TLSCertKey, err)
	}
	hosts := current[0].DNSNames
	for _, ip := range current[0].IPAddresses {
		hosts = append(hosts, ip.String())
	}
	fresh, err := NewCertificate(hosts)
	if err != nil {
		return Rotation{}, err
	}
	accepted, used := maps.Clone(old), maps.Clone(fresh)
	both := slices.Concat(fresh[TrustedKey], old[TrustedKey])
	accepted[TrustedKey], used[TrustedKey] = both, both
	return Rotation{accepted, used, fresh}, nil
}
