// Package meter counts the requests that a controller sends to the API server, and keeps its writes inside the
// harness's namespaces. It reads paths and statuses only: bodies are counted as they pass, and never decoded.
package meter

import (
	"cmp"
	"io"
	"net/http"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
)

// Kind is a verb, as RBAC names it, on a resource.
type Kind struct {
	Verb     string `json:"verb"`
	Resource string `json:"resource"`
}

// Write reports whether requests of this kind change something.
func (k Kind) Write() bool { return k.Verb != "get" && k.Verb != "list" && k.Verb != "watch" }

// Upkeep reports whether requests of this kind are periodic, and so do not depend on the amount of work.
func (k Kind) Upkeep() bool { return k.Resource == "leases" }

// Traffic is the requests of one kind. A watch is one request, and its events are received bytes.
type Traffic struct {
	Kind
	Count         int64 `json:"count"`
	Conflicts     int64 `json:"conflicts"`
	BytesSent     int64 `json:"bytesSent"`
	BytesReceived int64 `json:"bytesReceived"`
}

type counters struct{ count, conflicts, sent, received atomic.Int64 }

// Meter is a transport that counts. Its methods may be called concurrently.
type Meter struct {
	next       http.RoundTripper
	namespaces []string
	writes     atomic.Int64

	mu    sync.Mutex
	kinds map[Kind]*counters
}

// New returns a meter that passes requests on to next, but refuses writes outside the namespaces.
func New(next http.RoundTripper, namespaces []string) *Meter {
	return &Meter{next: next, namespaces: namespaces, kinds: map[Kind]*counters{}}
}

// RoundTrip implements http.RoundTripper.
func (m *Meter) RoundTrip(r *http.Request) (*http.Response, error) {
	kind, namespace := classify(r.Method, r.URL)
	// An access review only asks a question, although it is sent as a create.
	if kind.Write() && kind.Resource != "selfsubjectaccessreviews" && !slices.Contains(m.namespaces, namespace) {
		return refuse(r), nil
	}
	c := m.counters(kind)
	c.count.Add(1)
	c.sent.Add(max(r.ContentLength, 0))
	if kind.Write() && !kind.Upkeep() {
		m.writes.Add(1)
	}
	response, err := m.next.RoundTrip(r)
	if err != nil {
		return nil, err
	}
	if response.StatusCode == http.StatusConflict {
		c.conflicts.Add(1)
	}
	response.Body = countedBody{response.Body, &c.received}
	return response, nil
}

func refuse(r *http.Request) *http.Response {
	if r.Body != nil {
		r.Body.Close()
	}
	return &http.Response{
		StatusCode: http.StatusForbidden, ContentLength: -1, Header: http.Header{"Content-Type": {"text/plain"}}, Request: r,
		Body: io.NopCloser(strings.NewReader("oarlock bench allows no write outside its own namespaces")),
	}
}

func (m *Meter) counters(kind Kind) *counters {
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.kinds[kind] == nil {
		m.kinds[kind] = &counters{}
	}
	return m.kinds[kind]
}

// Writes returns how many writes have ever been sent, upkeep aside.
func (m *Meter) Writes() int64 { return m.writes.Load() }

// Take returns the traffic since the last call, by resource and then verb.
func (m *Meter) Take() []Traffic {
	m.mu.Lock()
	defer m.mu.Unlock()
	all := []Traffic{}
	for kind, c := range m.kinds {
		t := Traffic{kind, c.count.Swap(0), c.conflicts.Swap(0), c.sent.Swap(0), c.received.Swap(0)}
		if t != (Traffic{Kind: kind}) {
			all = append(all, t)
		}
	}
	slices.SortFunc(all, func(a, b Traffic) int {
		return cmp.Or(cmp.Compare(a.Resource, b.Resource), cmp.Compare(a.Verb, b.Verb))
	})
	return all
}

type countedBody struct {
	io.ReadCloser
	total *atomic.Int64
}

func (b countedBody) Read(buffer []byte) (int, error) {
	n, err := b.ReadCloser.Read(buffer)
	b.total.Add(int64(n))
	return n, err
}
