package proxy

import (
	"context"
	"errors"
	"io"
	"net/http"
	"net/http/httptest"
	"net/url"
	"strings"
	"testing"
	"testing/synctest"
	"time"
)

// start returns a proxy, and the bodies that reach the server behind it.
func start(t *testing.T, fate Fate) (*Proxy, <-chan string) {
	landed := make(chan string, 1)
	server := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		landed <- string(body)
	}))
	t.Cleanup(server.Close)
	target, _ := url.Parse(server.URL)
	p := Start(target, server.Client().Transport)
	t.Cleanup(p.Close)
	p.Set(Faults{Write: func(Write) Fate { return fate }})
	return p, landed
}

func post(ctx context.Context, p *Proxy) error {
	request, _ := http.NewRequestWithContext(ctx, http.MethodPost, p.URL(), strings.NewReader("pod"))
	response, err := http.DefaultClient.Do(request)
	if err != nil {
		return err
	}
	return response.Body.Close()
}

func TestACutIsAnEOF(t *testing.T) {
	for _, fate := range []Fate{{CutBefore: true}, {CutAfter: true}} {
		p, landed := start(t, fate)
		if err := post(t.Context(), p); !errors.Is(err, io.EOF) || (len(landed) == 1) != fate.CutAfter {
			t.Errorf("%+v: got %v, and %d writes landed", fate, err, len(landed))
		}
	}
}

func TestAHeldWriteOutlivesItsSender(t *testing.T) {
	p, landed := start(t, Fate{})
	release := make(chan struct{})
	ctx, giveUp := context.WithCancel(t.Context())
	p.Set(Faults{Write: func(Write) Fate { giveUp(); return Fate{Hold: release} }})
	if err := post(ctx, p); !errors.Is(err, context.Canceled) || len(landed) > 0 {
		t.Fatalf("got %v, and %d writes landed", err, len(landed))
	}
	close(release)
	if body := <-landed; body != "pod" {
		t.Errorf("the server got %q", body)
	}
}

func TestDelaysOverlap(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		source, events := io.Pipe()
		start := time.Now()
		go func() {
			for _, event := range []string{"a", "b", "c"} {
				time.Sleep(time.Second)
				_, _ = io.WriteString(events, event)
			}
			events.Close()
		}()
		got, err := io.ReadAll(delayed(source, func() time.Duration { return 3 * time.Second }))
		if took := time.Since(start); string(got) != "abc" || err != nil || took != 6*time.Second {
			t.Errorf("got %q, %v after %s", got, err, took)
		}
	})
}
