//go:build linux

package iohelper

import (
	"bytes"
	"cmp"
	"context"
	"fmt"
	"io"
	"net/http"
	"strings"
	"time"

	"oarlock.dev/oarlock/controller/api/storage"
	"oarlock.dev/oarlock/controller/internal/inpod/driver"
	"oarlock.dev/oarlock/controller/internal/inpod/job"
	"oarlock.dev/oarlock/controller/internal/inpod/kubectl"
	"oarlock.dev/oarlock/controller/internal/inpod/wire"
	"oarlock.dev/oarlock/controller/internal/language/expr"
)

const (
	// maxReply bounds the answer to an HTTP template, or of a plugin.
	maxReply = 16 << 20
	// maxUnusedResult is how much is kept of a body that no later step reads.
	maxUnusedResult = 64 << 10
)

// runHTTP sends the request once, whatever comes of it: only the template's retryStrategy may repeat it.
func (h *helper) runHTTP(ctx context.Context, c *job.Call, report *wire.Report) error {
	t := c.HTTP
	request, err := h.newRequest(ctx, c)
	if err != nil {
		return err
	}
	authorities, err := h.Secret(job.TrustedCAs)
	if err != nil {
		return err
	}
	config, err := driver.Trusting(authorities)
	if err != nil {
		return err
	}
	config.InsecureSkipVerify = t.InsecureSkipVerify
	client := &http.Client{Transport: h.Transport(config)}
	if t.TimeoutSeconds != nil {
		client.Timeout = time.Duration(min(*t.TimeoutSeconds, 1<<31)) * time.Second
	}
	response, err := client.Do(request)
	if err != nil {
		return err
	}
	defer response.Body.Close()
	body, err := readReply(response.Body)
	if err != nil {
		return err
	}
	h.say("%s %s: %s", request.Method, request.URL.Host, response.Status)
	report.Result = new(string(body))
	if !c.ResultUsed && len(body) > maxUnusedResult {
		report.Result = new(strings.ToValidUTF8(string(body[:maxUnusedResult]), "\uFFFD"))
	}
	return checkResponse(t, response, body)
}

func readReply(r io.Reader) ([]byte, error) {
	body, err := io.ReadAll(io.LimitReader(r, maxReply+1))
	if len(body) > maxReply {
		return nil, fmt.Errorf("the response is over the limit of %d MiB", maxReply>>20)
	}
	return body, err
}

func (h *helper) newRequest(ctx context.Context, c *job.Call) (*http.Request, error) {
	t := c.HTTP
	body := []byte(t.Body)
	if t.BodyFrom != nil {
		body = t.BodyFrom.Bytes
	}
	request, err := http.NewRequestWithContext(ctx, t.Method, t.URL, bytes.NewReader(body))
	if err != nil {
		return nil, err
	}
	for _, header := range t.Headers {
		if from := header.ValueFrom; from != nil && from.SecretKeyRef != nil {
			if header.Value, err = readSecret(ctx, c.Deliver.Namespace, from.SecretKeyRef); err != nil {
				return nil, fmt.Errorf("header %s: %w", header.Name, err)
			}
		}
		driver.AddHeader(request, header.Name, header.Value)
	}
	return request, nil
}

// readSecret reads a key from the API server and not from a volume, so that the service account's permissions decide.
func readSecret(ctx context.Context, namespace string, s *storage.Selector) (string, error) {
	secret, err := kubectl.GetSecret(ctx, namespace, s.Name)
	if err != nil {
		return "", err
	}
	value, found := secret.Data[s.Key]
	if !found {
		return "", fmt.Errorf("secret '%s' does not have the key '%s'", s.Name, s.Key)
	}
	return strings.TrimRight(string(value), "\r\n"), nil
}

// checkResponse returns an error unless a response meets the template's successCondition, or is a 2xx if it has none.
func checkResponse(t *job.HTTP, response *http.Response, body []byte) error {
	if t.SuccessCondition == "" {
		if response.StatusCode/100 != 2 {
			return fmt.Errorf("received non-2xx response code: %d", response.StatusCode)
		}
		return nil
	}
	// A header whose value comes from a Secret is empty in the condition.
	headers := map[string][]string{}
	for _, header := range t.Headers {
		headers[header.Name] = append(headers[header.Name], header.Value)
	}
	sent := cmp.Or(t.BodyFrom, &job.HTTPBody{}).Bytes
	holds, err := expr.EvalBool(t.SuccessCondition, variables(map[string]any{
		"request": map[string]any{"method": t.Method, "url": t.URL, "body": t.Body, "bodyBytes": sent, "headers": headers},
		"response": map[string]any{"statusCode": response.StatusCode, "body": string(body),
			"headers": map[string][]string(response.Header)},
	}))
	if err == nil && !holds {
		err = fmt.Errorf("successCondition '%s' evaluated false", t.SuccessCondition)
	}
	return err
}
