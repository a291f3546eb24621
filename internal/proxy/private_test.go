package proxy

import (
	"io"
	"net/http"
	"net/http/httptest"
	"net/url"
	"testing"
)

func TestAPrivateProxyServesOnlyItsTokensBearer(t *testing.T) {
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		_, _ = io.WriteString(w, "reached"+r.Header.Get("Authorization"))
	}))
	defer server.Close()
	target, _ := url.Parse(server.URL)
	p, access := StartPrivate(target, server.Client().Transport)
	defer p.Close()
	for token, want := range map[string]bool{access.Token: true, "": false, "another": false} {
		request, _ := http.NewRequest(http.MethodGet, p.URL(), nil)
		request.Header.Set("Authorization", "Bearer "+token)
		response, err := p.server.Client().Do(request)
		if err != nil {
			t.Fatal(err)
		}
		body, _ := io.ReadAll(response.Body)
		response.Body.Close()
		if (string(body) == "reached") != want || response.ProtoMajor != 2 {
			t.Errorf("token %q: %s %s", token, response.Proto, body)
		}
	}
}

func TestAQueryPassesAsItWasSent(t *testing.T) {
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		_, _ = io.WriteString(w, r.URL.RawQuery)
	}))
	defer server.Close()
	target, _ := url.Parse(server.URL)
	p := Start(target, server.Client().Transport)
	defer p.Close()
	query := url.Values{"watch": {"true"}, "shardSelector": {
		"shardRange(object.metadata.uid, '0x0000000000000000', '0x1000000000000000') || shardRange(object.metadata.uid, '0xf000000000000000', '0x10000000000000000')",
	}}.Encode()
	response, err := http.Get(p.URL() + "/api/v1/pods?" + query)
	if err != nil {
		t.Fatal(err)
	}
	defer response.Body.Close()
	if got, _ := io.ReadAll(response.Body); string(got) != query {
		t.Errorf("the server got %s", got)
	}
}
