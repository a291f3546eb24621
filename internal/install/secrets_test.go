package install

import (
	"bytes"
	"crypto/tls"
	"crypto/x509"
	"maps"
	"slices"
	"testing"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/client-go/util/cert"
)

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func TestEachStepOfARotationTalksToTheOneBefore(t *testing.T) {
	for name, secret := range map[string]struct {
		first   SecretData
		rotate  func(SecretData) (Rotation, error)
		accepts func(listener, speaker SecretData) bool
	}{
		"gossip": {must(NewGossipKey()), RotateGossipKey, func(listener, speaker SecretData) bool {
			keys := slices.Collect(maps.Values(listener))
			return slices.ContainsFunc(keys, func(key []byte) bool { return bytes.Equal(key, speaker[PrimaryKey]) })
		}},
		"etcd": {must(NewCertificate([]string{"etcd-0.etcd", "10.0.0.1"})), RotateCertificate, func(listener, speaker SecretData) bool {
			leaf := must(tls.X509KeyPair(speaker[corev1.TLSCertKey], speaker[corev1.TLSPrivateKeyKey])).Leaf
			_, err := leaf.Verify(x509.VerifyOptions{Roots: must(cert.NewPoolFromBytes(listener[TrustedKey])), DNSName: "etcd-0.etcd"})
			return err == nil && leaf.VerifyHostname("10.0.0.1") == nil
		}},
	} {
		// The first rotation is cut short after so many steps, and a second one follows.
		for cut := range len(Rotation{}) + 1 {
			first := must(secret.rotate(secret.first))
			history := append([]SecretData{secret.first}, first[:cut]...)
			second := must(secret.rotate(history[cut]))
			history = append(history, second[:]...)
			for i := 1; i < len(history); i++ {
				if !secret.accepts(history[i], history[i-1]) || !secret.accepts(history[i-1], history[i]) {
					t.Errorf("%s, cut after %d: step %d cannot talk to the one before", name, cut, i)
				}
			}
			if last := history[len(history)-1]; secret.accepts(last, history[cut]) || secret.accepts(last, secret.first) {
				t.Errorf("%s, cut after %d: an old credential is still accepted", name, cut)
			}
		}
	}
}
