package driver

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"net"
	"net/http"
	"net/netip"
	"os"
	"strconv"
	"time"

	"oarlock.dev/oarlock/controller/internal/inpod/job"
	"oarlock.dev/oarlock/internal/podnet"
)

const (
	dialTimeout = 10 * time.Second
	// stallTimeout ends a transfer in which nothing has moved, either way.
	stallTimeout = 5 * time.Minute

	// These come to 15 s of waiting.
	defaultTries   = 6
	defaultBackOff = 500 * time.Millisecond
	defaultFactor  = 2
	defaultJitter  = 0.5
)

// Env is what the drivers take from the pod.
type Env struct {
	SecretsDir string
	// Ambient allows the identity of the pod or its host, for a location that names no credentials.
	Ambient bool
	// Tries and BackOff shape Retry. Each pause is factor times the last, and varies over a range of jitter times itself.
	Tries          int
	BackOff        time.Duration
	factor, jitter float64

	// s3PartSize and s3PartsAtATime shape an upload to S3. Zero stands for partSize and partsAtATime.
	s3PartSize     int64
	s3PartsAtATime int

	// pods is set on the embedded cluster, where the helper is in the host's network and reaches pods through a socket.
	pods netip.Prefix
}

// NewEnv reads the container's variables. Those of retries and uploads are Argo's.
func NewEnv() (*Env, error) {
	e := &Env{SecretsDir: job.SecretsDir, Ambient: true, Tries: defaultTries, BackOff: defaultBackOff, factor: defaultFactor, jitter: defaultJitter}
	var errs []error
	read := func(name string, set func(string) error) {
		if text := os.Getenv(name); text != "" {
			if err := set(text); err != nil {
				errs = append(errs, fmt.Errorf("%s: %w", name, err))
			}
		}
	}
	read("EXECUTOR_RETRY_BACKOFF_STEPS", func(text string) (err error) { e.Tries, err = strconv.Atoi(text); return err })
	read("EXECUTOR_RETRY_BACKOFF_DURATION", func(text string) (err error) { e.BackOff, err = time.ParseDuration(text); return err })
	read("EXECUTOR_RETRY_BACKOFF_FACTOR", func(text string) (err error) { e.factor, err = strconv.ParseFloat(text, 64); return err })
	read("EXECUTOR_RETRY_BACKOFF_JITTER", func(text string) (err error) { e.jitter, err = strconv.ParseFloat(text, 64); return err })
	// As in Argo, a value that S3 could not use means the default.
	if threads, err := strconv.Atoi(os.Getenv("ARTIFACT_S3_UPLOAD_THREADS")); err == nil && threads > 0 {
		e.s3PartsAtATime = threads
	}
	if mib, err := strconv.ParseInt(os.Getenv("ARTIFACT_S3_UPLOAD_PART_SIZE_MIB"), 10, 64); err == nil && mib >= s3MinPartSizeMiB && mib <= s3MaxPartSizeMiB {
		e.s3PartSize = mib << 20
	}
	read(podnet.Env, func(text string) (err error) {
		// The machine's own cloud identity is not a workflow's.
		e.Ambient = false
		e.pods, err = netip.ParsePrefix(text)
		return err
	})
	return e, errors.Join(errs...)
}

func (e *Env) dial(ctx context.Context, network, address string) (net.Conn, error) {
	dialer := &net.Dialer{Timeout: dialTimeout}
	if target, err := netip.ParseAddrPort(address); err != nil || !e.pods.Contains(target.Addr()) {
		return dialer.DialContext(ctx, network, address)
	}
	return podnet.Dial(ctx, address)
}

// dialWatched is dial for a transfer, which must keep moving.
func (e *Env) dialWatched(ctx context.Context, network, address string) (net.Conn, error) {
	conn, err := e.dial(ctx, network, address)
	if err != nil {
		return nil, err
	}
	return watchedConn{conn}, nil
}

type watchedConn struct{ net.Conn }

func (c watchedConn) Read(p []byte) (int, error) {
	_ = c.SetDeadline(time.Now().Add(stallTimeout)) // It fails only on a closed connection, as the read then does.
	return c.Conn.Read(p)
}

func (c watchedConn) Write(p []byte) (int, error) {
	_ = c.SetDeadline(time.Now().Add(stallTimeout))
	return c.Conn.Write(p)
}

// Transport returns one that honours the proxy variables, and waits for an answer for as long as its caller does.
func (e *Env) Transport(config *tls.Config) *http.Transport {
	t := http.DefaultTransport.(*http.Transport).Clone()
	t.DialContext, t.TLSClientConfig = e.dial, config
	return t
}

// transfers returns a Transport for objects, whose bytes it leaves as they are.
func (e *Env) transfers(config *tls.Config) *http.Transport {
	t := e.Transport(config)
	t.DialContext, t.DisableCompression, t.MaxIdleConnsPerHost = e.dialWatched, true, 4*partsAtATime
	return t
}

// decodingTransfers is like transfers, but unpacks a whole object that is served with Content-Encoding: gzip.
func (e *Env) decodingTransfers(config *tls.Config) *http.Transport {
	t := e.transfers(config)
	t.DisableCompression = false
	return t
}

// Trusting returns settings that trust the given authorities, in PEM, besides the system's.
func Trusting(authorities string) (*tls.Config, error) {
	config := &tls.Config{MinVersion: tls.VersionTLS12}
	if authorities == "" {
		return config, nil
	}
	var err error
	if config.RootCAs, err = x509.SystemCertPool(); err == nil && !config.RootCAs.AppendCertsFromPEM([]byte(authorities)) {
		err = errors.New("the Secret of the certificate authority holds no certificate in PEM")
	}
	return config, err
}
