package controller

import (
	"encoding/pem"
	"net/http"
	"net/http/httptest"
	"testing"

	"k8s.io/client-go/rest"
)

func TestWritesTakePlainConnectionsWhileOneIsFree(t *testing.T) {
	server := httptest.NewUnstartedServer(http.HandlerFunc(func(http.ResponseWriter, *http.Request) {}))
	server.EnableHTTP2 = true
	server.StartTLS()
	defer server.Close()
	authority := pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: server.Certificate().Raw})
	transport, err := connect(&rest.Config{Host: server.URL, TLSClientConfig: rest.TLSClientConfig{CAData: authority}})
	if err != nil {
		t.Fatal(err)
	}
	// send leaves the reply open, and so its connection taken.
	send := func(method string, wantVersion int) (finish func() error) {
		t.Helper()
		request, _ := http.NewRequestWithContext(t.Context(), method, server.URL, nil)
		response, err := transport.RoundTrip(request)
		if err != nil {
			t.Fatal(err)
		}
		t.Cleanup(func() { response.Body.Close() })
		if response.ProtoMajor != wantVersion {
			t.Errorf("a %s went over %s", method, response.Proto)
		}
		return response.Body.Close
	}
	send(http.MethodGet, 2)
	finish := send(http.MethodPut, 1)
	for range plainConnections - 1 {
		send(http.MethodPost, 1)
	}
	send(http.MethodPatch, 2)
	_ = finish()
	send(http.MethodPatch, 1)
}
