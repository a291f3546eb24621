package environment

import (
	"io"
	"net/http"
	"net/http/httptest"
	"testing"

	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"
)

func TestSendRepeatsOnlyWhatMayPass(t *testing.T) {
	for _, c := range []struct {
		answers []int
		fails   bool
	}{
		{[]int{http.StatusInternalServerError, http.StatusGatewayTimeout, http.StatusCreated}, false},
		{[]int{http.StatusGatewayTimeout, http.StatusConflict}, false},
		{[]int{http.StatusConflict}, true},
		{[]int{http.StatusForbidden}, true},
	} {
		var bodies string
		sent := 0
		server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			body, _ := io.ReadAll(r.Body)
			bodies += string(body)
			w.WriteHeader(c.answers[min(sent, len(c.answers)-1)])
			sent++
		}))
		client := kubernetes.NewForConfigOrDie(&rest.Config{Host: server.URL})
		_, err := Send(t.Context(), Request(client, http.MethodPost, "ns", "workflows").Body([]byte("x")))
		server.Close()
		if (err != nil) != c.fails || sent != len(c.answers) || len(bodies) != sent {
			t.Errorf("%v: got %v after %d requests, which held %q", c.answers, err, sent, bodies)
		}
	}
}
