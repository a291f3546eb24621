package meter

import (
	"io"
	"net/http"
	"net/http/httptest"
	"net/url"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
)

func TestClassify(t *testing.T) {
	for request, want := range map[string]string{
		"GET /api/v1/pods?watch=true":                                             "watch pods ",
		"GET /api/v1/namespaces/a/pods?labelSelector=watch":                       "list pods a",
		"GET /api/v1/namespaces/a/pods/api":                                       "get pods a",
		"POST /api/v1/namespaces/a/pods":                                          "create pods a",
		"PATCH /api/v1/namespaces/a/pods/p/status":                                "patch pods/status a",
		"DELETE /api/v1/namespaces/a/pods/p":                                      "delete pods a",
		"DELETE /api/v1/namespaces/a":                                             "delete namespaces ",
		"PUT /apis/argoproj.io/v1alpha1/namespaces/a/workflows/w":                 "update workflows a",
		"DELETE /apis/argoproj.io/v1alpha1/namespaces/a/workflowtaskresults":      "deletecollection workflowtaskresults a",
		"PUT /k8s/clusters/c-1/apis/coordination.k8s.io/v1/namespaces/a/leases/l": "update leases a",
		"GET /apis/argoproj.io/v1alpha1":                                          "get discovery ",
		"GET /version":                                                            "get discovery ",
	} {
		method, path, _ := strings.Cut(request, " ")
		target, _ := url.Parse(path)
		if kind, namespace := classify(method, target); kind.Verb+" "+kind.Resource+" "+namespace != want {
			t.Errorf("%s is %v in %q, not %q", request, kind, namespace, want)
		}
	}
}

func TestItCountsAndConfines(t *testing.T) {
	var reached []string
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		reached = append(reached, r.Method)
		if r.Method == http.MethodPut {
			w.WriteHeader(http.StatusConflict)
		}
		_, _ = io.WriteString(w, "reply")
	}))
	defer server.Close()
	m := New(server.Client().Transport, []string{"ours"})
	for _, c := range []struct {
		method, path string
		status       int
	}{
		{http.MethodPut, "/api/v1/namespaces/ours/pods/p", http.StatusConflict},
		{http.MethodPatch, "/apis/coordination.k8s.io/v1/namespaces/ours/leases/l", http.StatusOK},
		{http.MethodGet, "/api/v1/namespaces/theirs/pods", http.StatusOK},
		{http.MethodDelete, "/api/v1/namespaces/theirs/pods/p", http.StatusForbidden},
		{http.MethodPost, "/apis/argoproj.io/v1alpha1/clusterworkflowtemplates", http.StatusForbidden},
	} {
		request, _ := http.NewRequest(c.method, server.URL+c.path, strings.NewReader("abc"))
		response, err := m.RoundTrip(request)
		if err != nil || response.StatusCode != c.status {
			t.Fatalf("%+v: got %v, %v", c, response, err)
		}
		_, _ = io.Copy(io.Discard, response.Body)
		response.Body.Close()
	}
	want := []Traffic{{Kind{"patch", "leases"}, 1, 0, 3, 5}, {Kind{"list", "pods"}, 1, 0, 3, 5}, {Kind{"update", "pods"}, 1, 1, 3, 5}}
	if diff := cmp.Diff(want, m.Take()); diff != "" {
		t.Error(diff)
	}
	if again := m.Take(); len(again) > 0 || m.Writes() != 1 || len(reached) != 3 {
		t.Errorf("a second reading gives %v, %d writes were counted, and %v reached the server", again, m.Writes(), reached)
	}
}
