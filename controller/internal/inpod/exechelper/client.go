//go:build linux

package exechelper

import (
	"bytes"
	"cmp"
	"context"
	"crypto/tls"
	"crypto/x509"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"time"

	"oarlock.dev/oarlock/controller/internal/inpod/wire"
	"oarlock.dev/oarlock/internal/sleep"
)

const (
	// storeTimeout is longer than a restart of the control plane takes, since giving up wastes the step's work.
	storeTimeout   = 10 * time.Minute
	requestTimeout = 30 * time.Second
	firstBackoff   = 100 * time.Millisecond
	longestBackoff = 5 * time.Second
	// maxRefusal is how much is read of a reply that explains a refusal.
	maxRefusal = 16 << 10
)

// refusal is the API server's answer to a request that it did not carry out.
type refusal struct {
	code    int
	Message string `json:"message"`
}

func (r *refusal) Error() string { return cmp.Or(r.Message, http.StatusText(r.code)) }

func refusedWith(err error, code int) bool {
	r, ok := errors.AsType[*refusal](err)
	return ok && r.code == code
}

// worthRetrying reports whether a request may succeed later. A 401 may, because the token is read again each time.
func worthRetrying(err error) bool {
	if r, ok := errors.AsType[*refusal](err); ok {
		return r.code >= http.StatusInternalServerError || r.code == http.StatusUnauthorized || r.code == http.StatusTooManyRequests ||
			r.code == http.StatusRequestTimeout || r.code == http.StatusConflict
	}
	_, untrusted := errors.AsType[*tls.CertificateVerificationError](err)
	return !untrusted
}

// storeTaskResult writes a report to the node's WorkflowTaskResult. It needs only the permissions to create and patch
// one, which are all that Argo's pods have.
func (c *container) storeTaskResult(ctx context.Context, report *wire.Report) (err error) {
	defer func() {
		if err != nil {
			err = fmt.Errorf("writing the WorkflowTaskResult: %w", err)
		}
	}()
	report.PodUID = c.podUID
	body := c.task.Deliver.TaskResult(report, c.shard)
	if len(body) > maxOutputs {
		return fmt.Errorf("the step's outputs come to %d bytes as JSON, and the limit is %d", len(body), maxOutputs)
	}
	client, err := c.newClient()
	if err != nil {
		return err
	}
	defer client.CloseIdleConnections()
	ctx, cancel := context.WithTimeout(ctx, storeTimeout)
	defer cancel()
	// This back-off is written out, since oarlock-exec links no library for it.
	for backoff := firstBackoff; ; backoff = min(2*backoff, longestBackoff) {
		err := c.createOrPatch(ctx, client, body)
		if err == nil || !worthRetrying(err) || !sleep.For(ctx, backoff/2+rand.N(backoff)) {
			return err
		}
	}
}

func (c *container) createOrPatch(ctx context.Context, client *http.Client, body []byte) error {
	d := c.task.Deliver
	url := "https://" + net.JoinHostPort(os.Getenv("KUBERNETES_SERVICE_HOST"), os.Getenv("KUBERNETES_SERVICE_PORT")) + d.TaskResultsPath()
	err := c.send(ctx, client, http.MethodPost, url, "application/json", body)
	if !refusedWith(err, http.StatusConflict) {
		return err
	}
	err = c.send(ctx, client, http.MethodPatch, url+"/"+d.NodeID, "application/merge-patch+json", body)
	if refusedWith(err, http.StatusNotFound) {
		return errors.New("an earlier task result was deleted while it was being replaced")
	}
	return err
}

// newClient returns a client for the API server. It uses no proxy, as the container's proxy settings are for the user's
// traffic.
func (c *container) newClient() (*http.Client, error) {
	authority, err := os.ReadFile(filepath.Join(c.credentialsDir, "ca.crt"))
	if err != nil {
		return nil, fmt.Errorf("the pod has no service account token: %w", err)
	}
	if os.Getenv("KUBERNETES_SERVICE_HOST") == "" {
		return nil, errors.New("KUBERNETES_SERVICE_HOST is not set")
	}
	roots := x509.NewCertPool()
	roots.AppendCertsFromPEM(authority)
	return &http.Client{
		Timeout:   requestTimeout,
		Transport: &http.Transport{TLSClientConfig: &tls.Config{RootCAs: roots, MinVersion: tls.VersionTLS12}},
	}, nil
}

func (c *container) send(ctx context.Context, client *http.Client, method, url, contentType string, body []byte) error {
	token, err := os.ReadFile(filepath.Join(c.credentialsDir, "token"))
	if err != nil {
		return &refusal{code: http.StatusForbidden, Message: err.Error()}
	}
	request, err := http.NewRequestWithContext(ctx, method, url, bytes.NewReader(body))
	if err != nil {
		return &refusal{code: http.StatusBadRequest, Message: err.Error()}
	}
	request.Header = http.Header{
		"Authorization": {"Bearer " + strings.TrimSpace(string(token))},
		"Content-Type":  {contentType},
		"Accept":        {"application/json;as=PartialObjectMetadata;g=meta.k8s.io;v=v1, application/json"},
		"User-Agent":    {wire.Program},
	}
	response, err := client.Do(request)
	if err != nil {
		return err
	}
	defer response.Body.Close()
	if response.StatusCode < http.StatusMultipleChoices {
		return nil
	}
	r := &refusal{code: response.StatusCode}
	_ = json.NewDecoder(io.LimitReader(response.Body, maxRefusal)).Decode(r) // Without a message, the code is shown.
	return r
}
