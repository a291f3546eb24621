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
	// Ambient allows the identity of the pod or its Kubernetes node, for a location that names no credentials.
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
	e := &Env{SecretsDir: job.SecretsDir}
	e.Tries, e.BackOff, e.factor, e.jitter = defaultTries, defaultBackOff, defaultFactor, defaultJitter
	parseFloat := func(text string) (float64, error) { return strconv.ParseFloat(text, 64) }
	err := errors.Join(
		readVariable("EXECUTOR_RETRY_BACKOFF_STEPS", &e.Tries, strconv.Atoi),
		readVariable("EXECUTOR_RETRY_BACKOFF_DURATION", &e.BackOff, time.ParseDuration),
		readVariable("EXECUTOR_RETRY_BACKOFF_FACTOR", &e.factor, parseFloat),
		readVariable("EXECUTOR_RETRY_BACKOFF_JITTER", &e.jitter, parseFloat),
		readVariable(podnet.Env, &e.pods, netip.ParsePrefix),
	)
	// On the embedded cluster, the machine's own cloud identity is not a workflow's to use.
	e.Ambient = os.Getenv(podnet.Env) == ""
	// As in Argo, a value that S3 could not use means the default.
	if threads, err := strconv.Atoi(os.Getenv("ARTIFACT_S3_UPLOAD_THREADS")); err == nil && threads > 0 {
		e.s3PartsAtATime = threads
	}
	mib, _ := strconv.ParseInt(os.Getenv("ARTIFACT_S3_UPLOAD_PART_SIZE_MIB"), 10, 64)
	if mib >= s3MinPartSizeMiB && mib <= s3MaxPartSizeMiB {
		e.s3PartSize = mib << 20
	}
	return e, err
}

// readVariable parses an environment variable into a field, unless it is empty.
func readVariable[T any](name string, field *T, parse func(string) (T, error)) (err error) {
	if text := os.Getenv(name); text != "" {
		if *field, err = parse(text); err != nil {
			return fmt.Errorf("%s: %w", name, err)
		}
	}
	return nil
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

// Transport returns an HTTP transport that honours the proxy variables, and waits for an answer for as long as its
// caller does.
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
