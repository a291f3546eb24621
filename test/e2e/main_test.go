package e2e

import (
	"testing"

	"oarlock.dev/oarlock/test/internal/rig"
)

var cluster *rig.Cluster

func TestMain(m *testing.M) { rig.Main(m, &cluster) }

// sideBySide starts a test that shares the replicas with others.
func sideBySide(t *testing.T) *rig.Namespace {
	t.Helper()
	t.Parallel()
	return cluster.Namespace(t)
}
