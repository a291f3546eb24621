package driver

import (
	"context"
	"fmt"
	"io"
	"net/http"
	"strings"
)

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

// exchange sends a request, and hands the body of a 2xx answer to read, which may be nil.
func exchange(client *http.Client, request *http.Request, read func(io.Reader) error) error {
	response, err := client.Do(request)
	if err != nil {
		return err
	}
	defer response.Body.Close()
	if response.StatusCode/100 != 2 {
		complaint, _ := io.ReadAll(io.LimitReader(response.Body, maxComplaint)) // The status says enough without it.
		words := strings.Join(strings.Fields(string(complaint)), " ")
		return &statusError{response.StatusCode, strings.TrimSpace(fmt.Sprintf("%s %s: %s %s", request.Method, request.URL.Redacted(), response.Status, words))}
	}
	if read == nil {
		return nil
	}
	return read(response.Body)
}

// upload returns a request whose body can be sent again, after a redirect.
func upload(ctx context.Context, method, address string, content *io.SectionReader) (*http.Request, error) {
	request, err := http.NewRequestWithContext(ctx, method, address, nil)
	if err == nil && content.Size() > 0 {
		request.GetBody = func() (io.ReadCloser, error) { return io.NopCloser(rewound(content)), nil }
		request.Body, request.ContentLength = io.NopCloser(rewound(content)), content.Size()
	}
	return request, err
}

func copyInto(file io.Writer) func(io.Reader) error {
	return func(body io.Reader) error {
		_, err := io.Copy(file, body)
		return err
	}
}
