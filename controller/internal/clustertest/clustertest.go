// Package clustertest starts a real API server, with no Kubernetes node, for the tests of the controller's packages.
// It needs bin/oarlock-kube, which `make build` builds.
//
// A test that needs a server to itself calls [Start]. A package whose tests share one calls [Shared] or
// [SharedConfig], and its TestMain calls [Run] in place of m.Run.
package clustertest

import (
	"context"
	"errors"
	"log"
	"os"
	"path/filepath"
	"sync"
	"testing"

	"k8s.io/client-go/rest"

	"oarlock.dev/oarlock/deploy/local"
)

// FeatureGates is the --feature-gates of the servers that a package's tests start. Set it in TestMain.
var FeatureGates string

// Start starts an API server that stops when the test ends, and returns an administrator's access to it.
func Start(t testing.TB) *rest.Config {
	t.Helper()
	cluster, err := start()
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() {
		if err := cluster.Stop(); err != nil {
			t.Error(err)
		}
	})
	return unthrottled(cluster)
}

var (
	shared      *local.Cluster
	startShared sync.Once
)

// Shared returns the cluster that all of a package's tests share, and starts it on the first call.
// If it cannot be started, the process exits.
func Shared() *local.Cluster {
	startShared.Do(func() {
		var err error
		if shared, err = start(); err != nil {
			log.Fatal(err)
		}
	})
	return shared
}

// SharedConfig returns an administrator's access to the [Shared] cluster. The caller may change it.
func SharedConfig() *rest.Config { return unthrottled(Shared()) }

// Run runs a package's tests, and then stops the [Shared] cluster if one was started.
func Run(m *testing.M) {
	m.Run()
	if shared != nil {
		_ = shared.Stop() // The tests' verdict stands either way.
	}
}

func start() (*local.Cluster, error) {
	root, err := repositoryRoot()
	if err != nil {
		return nil, err
	}
	return local.Start(context.Background(), local.Options{BinDir: filepath.Join(root, "bin"), NoNode: true, FeatureGates: FeatureGates})
}

// unthrottled turns off client-go's rate limit, which would only slow the tests down.
func unthrottled(cluster *local.Cluster) *rest.Config {
	config := cluster.RESTConfig()
	config.QPS = -1
	return config
}

// repositoryRoot returns the nearest folder with a go.mod, going up from the folder of the package under test.
func repositoryRoot() (string, error) {
	dir, err := os.Getwd()
	if err != nil {
		return "", err
	}
	for ; dir != filepath.Dir(dir); dir = filepath.Dir(dir) {
		if _, err := os.Stat(filepath.Join(dir, "go.mod")); err == nil {
			return dir, nil
		}
	}
	return "", errors.New("the tests do not run inside the repository")
}
