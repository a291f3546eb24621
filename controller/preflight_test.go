package controller

import (
	"encoding/json"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"k8s.io/apimachinery/pkg/version"
	"k8s.io/client-go/rest"

	"oarlock.dev/oarlock/controller/internal/clustertest"
	"oarlock.dev/oarlock/controller/internal/store"
)

func TestListsAreLimitedOnAnAPIServerThatReadsThemFromEtcd(t *testing.T) {
	for gitVersion, limited := range map[string]bool{"v1.30.14-eks-3abbec1": true, "v1.31.0-gke.1": false, "v1.37.2": false, "": false} {
		server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
			_ = json.NewEncoder(w).Encode(version.Info{GitVersion: gitVersion}) // The test then fails.
		}))
		t.Cleanup(server.Close)
		var log strings.Builder
		options := Options{REST: &rest.Config{Host: server.URL}, Log: slog.New(slog.NewTextHandler(&log, nil))}
		clients, err := newClients(options)
		must(t, err)
		p := &process{Options: options, clients: clients}
		if p.readServerVersion(t.Context()); (p.maxLists > 0) != limited || strings.Contains(log.String(), "WARN") != limited {
			t.Errorf("%q: a limit of %d, and the log %q", gitVersion, p.maxLists, log.String())
		}
	}
}

func TestAStockAPIServerIsNotTakenToSelectShards(t *testing.T) {
	kube, err := store.NewCommandKube(clustertest.SharedConfig())
	must(t, err)
	if kube.ServesShards(t.Context(), "default") {
		t.Error("it is")
	}
}
