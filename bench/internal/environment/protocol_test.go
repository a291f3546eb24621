package environment

import (
	"net"
	"net/http"
	"net/http/httptest"
	"sync"
	"testing"

	"k8s.io/client-go/rest"
)

func TestTheProxyKeepsEveryReplicasConnections(t *testing.T) {
	const atOnce = 60
	var arrived sync.WaitGroup
	var clients sync.Map
	server := httptest.NewTLSServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
		clients.Store(r.RemoteAddr, true)
		arrived.Done()
		arrived.Wait()
	}))
	defer server.Close()
	upstream, err := newSameProtocol(
		&rest.Config{Host: server.URL, BearerToken: "t", TLSClientConfig: rest.TLSClientConfig{Insecure: true}, Dial: (&net.Dialer{}).DialContext})
	if err != nil {
		t.Fatal(err)
	}
	for range 2 {
		var requests sync.WaitGroup
		arrived.Add(atOnce)
		for range atOnce {
			requests.Go(func() {
				response, err := (&http.Client{Transport: upstream}).Get(server.URL)
				if err != nil {
					t.Error(err)
					arrived.Done()
					return
				}
				response.Body.Close()
			})
		}
		requests.Wait()
	}
	connections := 0
	for range clients.Range {
		connections++
	}
	if connections != atOnce {
		t.Errorf("two rounds of %d requests took %d connections", atOnce, connections)
	}
}
