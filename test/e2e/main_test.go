package e2e

import (
	"os"
	"testing"

	"oarlock.dev/oarlock/test/internal/rig"
)

var cluster *rig.Cluster

func TestMain(m *testing.M) {
	if os.Args[0] == pluginProgram {
		serveAsPlugin(os.Args[1])
		return
	}
	rig.Main(m, &cluster)
}

// sideBySide starts a test that shares the replicas with others.
func sideBySide(t *testing.T) *rig.Namespace {
	t.Helper()
	t.Parallel()
	return cluster.Namespace(t)
}
