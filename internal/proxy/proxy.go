// Package proxy stands between a replica and the API server, and makes the faults
// of a bad network: late watch events, writes cut off before or after they land,
// and writes that arrive long after their sender gave up.
//
// It listens on loopback, and adds the credentials on the way out.
package proxy

import (
	"bytes"
	"context"
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"sync"
	"sync/atomic"
	"time"
)

// Write is a request that changes something.
type Write struct {
	Method, Path string
	Body         []byte
	// Status is the API server's answer, once the write has landed.
	Status int
}

// Fate is what happens to a write. The zero value lets it pass.
type Fate struct {
	// CutBefore closes the connection and drops the write; CutAfter closes it once the write has landed.
	CutBefore, CutAfter bool
	// Hold keeps the write back until it is closed. The write is then delivered even if its sender has gone.
	Hold <-chan struct{}
	// Landed is called with the API server's answer, before the sender hears of it.
	Landed func(Write)
}

// Faults is how a proxy misbehaves. The zero value is a sound network.
type Faults struct {
	// WatchDelay is added to every event of every watch, those already open included.
	WatchDelay time.Duration
	// Write decides each write's fate. It is called concurrently.
	Write func(Write) Fate
}

// Proxy is one listening proxy.
type Proxy struct {
	server   *httptest.Server
	upstream http.RoundTripper
	running  context.Context
	end      context.CancelFunc
	faults   atomic.Pointer[Faults]
}

// Start serves a proxy to target, which it reaches through upstream. It speaks plain HTTP/1.1, so that a cut is a real EOF.
func Start(target *url.URL, upstream http.RoundTripper) *Proxy {
	p := prepare(target, upstream)
	p.server.Start()
	return p
}

func prepare(target *url.URL, upstream http.RoundTripper) *Proxy {
	p := &Proxy{upstream: upstream}
	p.Set(Faults{})
	p.running, p.end = context.WithCancel(context.Background())
	p.server = httptest.NewUnstartedServer(&httputil.ReverseProxy{
		Rewrite:      func(r *httputil.ProxyRequest) { r.SetURL(target) },
		Transport:    transport(p.forward),
		BufferPool:   buffers{},
		ErrorLog:     log.New(io.Discard, "", 0),
		ErrorHandler: func(http.ResponseWriter, *http.Request, error) { panic(http.ErrAbortHandler) },
	})
	return p
}

// URL is where the proxy listens.
func (p *Proxy) URL() string { return p.server.URL }

// Set replaces the faults.
func (p *Proxy) Set(faults Faults) { p.faults.Store(&faults) }

// Close stops the proxy, and drops the writes that it holds.
func (p *Proxy) Close() {
	p.end()
	p.server.CloseClientConnections()
	p.server.Close()
}

// chunkSize is how much of a reply is passed on at once.
const chunkSize = 32 << 10

var spareBuffers = sync.Pool{New: func() any { return new([chunkSize]byte) }}

// buffers spares each request an allocation that is far larger than most replies.
type buffers struct{}

func (buffers) Get() []byte       { return spareBuffers.Get().(*[chunkSize]byte)[:] }
func (buffers) Put(buffer []byte) { spareBuffers.Put((*[chunkSize]byte)(buffer)) }

type transport func(*http.Request) (*http.Response, error)

func (t transport) RoundTrip(r *http.Request) (*http.Response, error) { return t(r) }

func (p *Proxy) forward(r *http.Request) (*http.Response, error) {
	if decide := p.faults.Load().Write; decide != nil && r.Method != http.MethodGet {
		return p.write(r, decide)
	}
	response, err := p.upstream.RoundTrip(r)
	if err == nil && r.URL.Query().Has("watch") {
		response.Body = &watchBody{ReadCloser: response.Body, delay: func() time.Duration { return p.faults.Load().WatchDelay }}
	}
	return response, err
}

func (p *Proxy) write(r *http.Request, decide func(Write) Fate) (*http.Response, error) {
	w := Write{Method: r.Method, Path: r.URL.Path}
	r = r.WithContext(p.running) // What is on the wire arrives, whatever becomes of its sender.
	if r.Body != nil {
		var err error
		if w.Body, err = io.ReadAll(r.Body); err != nil {
			return nil, err
		}
		r.Body = io.NopCloser(bytes.NewReader(w.Body))
	}
	fate := decide(w)
	if fate.CutBefore {
		return nil, io.EOF
	}
	if fate.Hold != nil {
		select {
		case <-fate.Hold:
		case <-p.running.Done():
			return nil, p.running.Err()
		}
	}
	response, err := p.upstream.RoundTrip(r)
	if err != nil {
		return nil, err
	}
	w.Status = response.StatusCode
	if fate.Landed != nil {
		fate.Landed(w)
	}
	if fate.CutAfter {
		response.Body.Close()
		return nil, io.EOF
	}
	return response, nil
}
