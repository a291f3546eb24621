package driver

import (
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"os"
	"strings"

	"golang.org/x/oauth2"
	"golang.org/x/oauth2/clientcredentials"

	"oarlock.dev/oarlock/controller/api/storage"
)

// web is a plain HTTP server, or Artifactory. A key is a URL's path.
type web struct {
	client         *http.Client
	base           *url.URL
	headers        []storage.Header
	user, password string
}

func (e *Env) openHTTP(ctx context.Context, h *storage.HTTP) (Store, error) {
	base, err := url.Parse(h.URL)
	if err != nil {
		return nil, err
	}
	auth := cmp.Or(h.Auth, &storage.HTTPAuth{})
	read, config := secrets{env: e}, &tls.Config{MinVersion: tls.VersionTLS12}
	w := &web{base: base, headers: h.Headers,
		user: read.word(auth.BasicAuth.UsernameSecret), password: read.word(auth.BasicAuth.PasswordSecret)}
	certificate, key := read.exact(auth.ClientCert.ClientCertSecret), read.exact(auth.ClientCert.ClientKeySecret)
	grant := clientcredentials.Config{
		ClientID: read.word(auth.OAuth2.ClientIDSecret), ClientSecret: read.word(auth.OAuth2.ClientSecretSecret),
		TokenURL: read.word(auth.OAuth2.TokenURLSecret), Scopes: auth.OAuth2.Scopes, EndpointParams: url.Values{},
	}
	if read.err != nil {
		return nil, read.err
	}
	if certificate != "" || key != "" {
		pair, err := tls.X509KeyPair([]byte(certificate), []byte(key))
		if err != nil {
			return nil, fmt.Errorf("http.auth.clientCert: %w", err)
		}
		config.Certificates = []tls.Certificate{pair}
	}
	w.client = &http.Client{Transport: e.decodingTransfers(config)}
	if grant.TokenURL != "" {
		for _, param := range auth.OAuth2.EndpointParams {
			grant.EndpointParams.Add(param.Key, param.Value)
		}
		w.client = grant.Client(context.WithValue(context.WithoutCancel(ctx), oauth2.HTTPClient, w.client))
	}
	return w, nil
}

// address keeps the URL as it was written, escapes and all, unless the key is another.
func (w *web) address(key string) string {
	u := *w.base
	if key != u.Path {
		u.Path, u.RawPath = key, ""
	}
	return u.String()
}

// send makes a request with the server's headers and login, and copies the body of a 2xx answer into a writer, which may
// be nil.
func (w *web) send(request *http.Request, into io.Writer) error {
	for _, h := range w.headers {
		AddHeader(request, h.Name, h.Value)
	}
	if w.user != "" || w.password != "" {
		request.SetBasicAuth(w.user, w.password)
	}
	response, err := w.client.Do(request)
	if err != nil {
		return err
	}
	defer response.Body.Close()
	if response.StatusCode/100 != 2 {
		complaint, _ := io.ReadAll(io.LimitReader(response.Body, maxComplaint)) // The status says enough without it.
		words := strings.Join(strings.Fields(string(complaint)), " ")
		text := fmt.Sprintf("%s %s: %s %s", request.Method, request.URL.Redacted(), response.Status, words)
		return &statusError{response.StatusCode, strings.TrimSpace(text)}
	}
	if into != nil {
		_, err = io.Copy(into, response.Body)
	}
	return err
}

// AddHeader adds a header to a request. That includes Host, which package http keeps apart from the others.
func AddHeader(request *http.Request, name, value string) {
	if strings.EqualFold(name, "Host") {
		request.Host = value
	} else {
		request.Header.Add(name, value)
	}
}

func (w *web) Get(ctx context.Context, key string, into *os.File) error {
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, w.address(key), nil)
	if err != nil {
		return err
	}
	return w.send(request, into)
}

func (w *web) Put(ctx context.Context, key string, content *io.SectionReader) error {
	request, err := http.NewRequestWithContext(ctx, http.MethodPut, w.address(key), nil)
	if err != nil {
		return err
	}
	if content.Size() > 0 {
		// GetBody lets the body be sent again, after a redirect.
		request.GetBody = func() (io.ReadCloser, error) { return io.NopCloser(rewound(content)), nil }
		request.Body, request.ContentLength = io.NopCloser(rewound(content)), content.Size()
	}
	return w.send(request, nil)
}

func (w *web) List(context.Context, string) ([]string, error) {
	return nil, fmt.Errorf("listing the files of an HTTP server: %w", errors.ErrUnsupported)
}

// Delete is not supported, as in Argo: a URL that takes a PUT may do anything with a DELETE.
func (w *web) Delete(context.Context, string) error {
	return fmt.Errorf("deleting from an HTTP server: %w", errors.ErrUnsupported)
}

// maxComplaint is how much is read of a reply that explains a refusal.
const maxComplaint = 300

// statusError is an answer other than 2xx.
type statusError struct {
	code int
	text string
}

func (e *statusError) Error() string { return e.text }

func (e *statusError) Is(target error) bool {
	return target == ErrNotFound && e.code == http.StatusNotFound
}
