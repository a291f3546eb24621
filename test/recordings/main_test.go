package recordings

import (
	"os"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"oarlock.dev/oarlock/deploy/local"
	"oarlock.dev/oarlock/test/internal/rig"
)

const namespace = metav1.NamespaceDefault

var (
	argoFolder = os.Getenv("OARLOCK_TEST_ARGO_BIN")
	crdFolder  = os.Getenv("OARLOCK_TEST_ARGO_CRDS")
)

func TestMain(m *testing.M) {
	local.Init()
	m.Run()
}

// startCluster starts a cluster with Argo's controller, the stand-in node and no replica. With no Argo, it skips the test.
func startCluster(t *testing.T) *rig.Cluster {
	if argoFolder == "" {
		t.Skip("OARLOCK_TEST_ARGO_BIN names no folder with Argo's programs")
	}
	embedded, err := local.Start(t.Context(), local.Options{BinDir: rig.InRepository("bin"), NoNode: true})
	rig.Check(t, err)
	t.Cleanup(func() { rig.Check(t, embedded.Stop()) })
	cluster := rig.Connect(t, embedded.Kubeconfig())
	if crdFolder != "" {
		cluster.ReplaceCRDs(t, crdFolder)
	}
	startNode(t, cluster, embedded.ServingCertificate())
	startArgo(t, cluster)
	return cluster
}
