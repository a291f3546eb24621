// Package pki makes the credentials of an embedded cluster. Keys are ECDSA, which are made in microseconds.
package pki

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/pem"
	"net"
	"time"

	"k8s.io/client-go/util/keyutil"
)

const (
	// validity is longer than any cluster's folder is kept, so nothing is ever renewed.
	validity = 20 * 365 * 24 * time.Hour
	// clockSlack keeps a certificate valid if the clock is set back.
	clockSlack = 48 * time.Hour
)

// A Pair is a certificate and its key, in PEM.
type Pair struct{ Cert, Key []byte }

// Credentials are all that a cluster needs. The authority's key is thrown away, so there will never be others.
type Credentials struct {
	CA []byte
	// Server is for the API server and the node.
	Server Pair
	// Client is what the API server shows to the node.
	Client Pair
	// ServiceAccountKey signs service account tokens.
	ServiceAccountKey []byte
}

// Generate makes credentials for servers at the given addresses.
func Generate(now time.Time, addresses ...net.IP) (*Credentials, error) {
	ca := &x509.Certificate{
		Subject:               pkix.Name{CommonName: "oarlock-local"},
		NotBefore:             now.Add(-clockSlack),
		NotAfter:              now.Add(validity),
		KeyUsage:              x509.KeyUsageCertSign,
		IsCA:                  true,
		BasicConstraintsValid: true,
	}
	caKey, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	if err != nil {
		return nil, err
	}
	caDER, err := x509.CreateCertificate(rand.Reader, ca, ca, caKey.Public(), caKey)
	if err != nil {
		return nil, err
	}
	if ca, err = x509.ParseCertificate(caDER); err != nil {
		return nil, err
	}

	credentials := &Credentials{CA: encode(caDER)}
	credentials.Server, err = issue(ca, caKey, &x509.Certificate{
		Subject:     pkix.Name{CommonName: "kubernetes"},
		ExtKeyUsage: []x509.ExtKeyUsage{x509.ExtKeyUsageServerAuth},
		IPAddresses: addresses,
		DNSNames:    []string{"localhost", "kubernetes", "kubernetes.default", "kubernetes.default.svc", "kubernetes.default.svc.cluster.local"},
	})
	if err != nil {
		return nil, err
	}
	credentials.Client, err = issue(ca, caKey, &x509.Certificate{
		Subject:     pkix.Name{CommonName: "kube-apiserver"},
		ExtKeyUsage: []x509.ExtKeyUsage{x509.ExtKeyUsageClientAuth},
	})
	if err != nil {
		return nil, err
	}
	credentials.ServiceAccountKey, err = keyutil.MakeEllipticPrivateKeyPEM()
	return credentials, err
}

func issue(ca *x509.Certificate, caKey *ecdsa.PrivateKey, cert *x509.Certificate) (Pair, error) {
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	if err != nil {
		return Pair{}, err
	}
	cert.NotBefore, cert.NotAfter, cert.KeyUsage = ca.NotBefore, ca.NotAfter, x509.KeyUsageDigitalSignature
	der, err := x509.CreateCertificate(rand.Reader, cert, ca, key.Public(), caKey)
	if err != nil {
		return Pair{}, err
	}
	keyPEM, err := keyutil.MarshalPrivateKeyToPEM(key)
	return Pair{Cert: encode(der), Key: keyPEM}, err
}

func encode(certificate []byte) []byte {
	return pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: certificate})
}
