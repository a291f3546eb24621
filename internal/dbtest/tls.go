//go:build unix

package dbtest

import (
	"os"

	"k8s.io/client-go/util/cert"
)

// OfferTLS restarts a PostgreSQL server with a certificate that nobody trusts.
func (s *Server) OfferTLS() {
	s.t.Helper()
	certificate, key, err := cert.GenerateSelfSignedCertKey("localhost", nil, nil)
	s.check(err)
	// The server refuses a key that others can read.
	keyFile := s.file("tls.key", string(key))
	s.check(os.Chmod(keyFile, 0o600))
	if s.owner != nil {
		s.check(os.Chown(keyFile, int(s.owner.Uid), int(s.owner.Gid)))
	}
	s.Stop()
	s.argv = append(s.argv, "-c", "ssl=on", "-c", "ssl_key_file="+keyFile, "-c", "ssl_cert_file="+s.file("tls.crt", string(certificate)))
	s.Start()
}
