package controller

import (
	"cmp"
	"crypto/tls"
	"errors"
	"log/slog"
	"net"
	"net/http"
	"strconv"
	"sync"

	"k8s.io/client-go/util/cert"
)

// serveArgoMetrics serves the metrics a second time, where and how Argo's metricsConfig says.
// A failure is only logged, since workflows can run without it.
func (p *process) serveArgoMetrics() (stop func()) {
	settings := p.settings.Config().Metrics
	port := cmp.Or(settings.Port, p.MetricsPort)
	if p.Metrics == nil || !settings.Enabled || port == 0 {
		return func() {}
	}
	host, _, _ := net.SplitHostPort(p.HTTPAddress) // The address is valid, since it is being listened on.
	certificate := sync.OnceValues(func() (*tls.Certificate, error) {
		certificate, key, err := cert.GenerateSelfSignedCertKey("localhost", nil, nil)
		if err != nil {
			return nil, err
		}
		pair, err := tls.X509KeyPair(certificate, key)
		return &pair, err
	})
	server := &http.Server{
		Addr: net.JoinHostPort(host, strconv.Itoa(port)), ReadHeaderTimeout: headerTimeout,
		TLSConfig: &tls.Config{GetCertificate: func(*tls.ClientHelloInfo) (*tls.Certificate, error) { return certificate() }},
		ErrorLog:  slog.NewLogLogger(p.Log.Handler(), slog.LevelDebug),
		Handler: http.HandlerFunc(func(w http.ResponseWriter, request *http.Request) {
			if request.URL.Path != cmp.Or(settings.Path, "/metrics") {
				http.NotFound(w, request)
				return
			}
			p.Metrics.ServeHTTP(w, request)
		}),
	}
	go func() {
		serve := server.ListenAndServe
		if settings.Secure {
			serve = func() error { return server.ListenAndServeTLS("", "") }
		}
		if err := serve(); !errors.Is(err, http.ErrServerClosed) {
			p.Log.Error("Argo's metrics endpoint is not served", "address", server.Addr, "error", err)
		}
	}()
	return func() { server.Close() }
}
