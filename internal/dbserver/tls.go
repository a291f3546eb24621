package dbserver

import (
	"errors"

	"k8s.io/client-go/util/cert"
)

// OfferTLS restarts a PostgreSQL server with a certificate that nobody trusts.
func (s *Server) OfferTLS() error {
	certificate, key, err := cert.GenerateSelfSignedCertKey("localhost", nil, nil)
	if err := errors.Join(err, s.write("tls.key", string(key)), s.write("tls.crt", string(certificate))); err != nil {
		return err
	}
	s.Stop()
	s.argv = append(s.argv, "-c", "ssl=on", "-c", "ssl_key_file="+s.path("tls.key"), "-c", "ssl_cert_file="+s.path("tls.crt"))
	return s.Start()
}
