package e2e

import (
	"io"
	"net/http"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"syscall"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/dynamic"

	"oarlock.dev/oarlock/deploy/local"
	"oarlock.dev/oarlock/internal/install"
	"oarlock.dev/oarlock/test/internal/rig"
)

func TestStartUpSaysWhatIsMissingAndKeepsTrying(t *testing.T) {
	a := newApart(t)
	broken, admin := a.Cluster, a.dynamic

	t.Run("CRDs", func(t *testing.T) {
		crds := schema.GroupVersionResource{Group: "apiextensions.k8s.io", Version: "v1", Resource: "customresourcedefinitions"}
		expectToKeepTrying(t, broken, nil, `CRD.*workflows|workflows.*CRD`, remove(t, admin.Resource(crds), "workflows.argoproj.io"))
	})
	t.Run("permissions", func(t *testing.T) {
		bindings := schema.GroupVersionResource{Group: "rbac.authorization.k8s.io", Version: "v1", Resource: "clusterrolebindings"}
		expectToKeepTrying(t, broken, nil, `right.*pods`, remove(t, admin.Resource(bindings), install.ServiceAccount+"-"+local.Namespace))
	})
	t.Run("etcd", func(t *testing.T) {
		socket := filepath.Join(broken.Dir(), "late.sock")
		expectToKeepTrying(t, broken, []string{"--etcd-endpoints", "unix://" + socket}, `etcd`, func() {
			rig.Check(t, os.Symlink(strings.TrimPrefix(broken.EtcdEndpoint(), "unix://"), socket))
		})
	})
}

// remove deletes an object, and returns a function that brings it back.
func remove(t *testing.T, objects dynamic.ResourceInterface, name string) (restore func()) {
	object, err := objects.Get(t.Context(), name, metav1.GetOptions{})
	rig.Check(t, err)
	rig.Check(t, objects.Delete(t.Context(), name, metav1.DeleteOptions{}))
	rig.Await(t, "the deletion of "+name, func() bool { _, err := objects.Get(t.Context(), name, metav1.GetOptions{}); return err != nil })
	return func() {
		object.SetResourceVersion("")
		_, err := objects.Create(t.Context(), object, metav1.CreateOptions{})
		rig.Check(t, err)
	}
}

// expectToKeepTrying starts a replica that lacks something. It must say so, in its log and as its
// reason for not being ready, and start to work once the thing is supplied.
func expectToKeepTrying(t *testing.T, broken *local.Cluster, args []string, complaint string, supply func()) {
	replica, err := broken.StartReplica(t.Context(), local.ReplicaOptions{Args: args})
	rig.Check(t, err)
	var log, reason []byte
	defer func() {
		if t.Failed() {
			t.Logf("/readyz said %q, and the log:\n%s", reason, log)
		}
	}()
	says := regexp.MustCompile(complaint)
	rig.Await(t, "the complaint "+complaint, func() bool {
		response, err := http.Get("http://" + replica.HTTPAddress() + "/readyz")
		if err != nil {
			return false
		}
		defer response.Body.Close()
		reason, _ = io.ReadAll(response.Body)
		log, _ = os.ReadFile(replica.LogPath())
		return response.StatusCode == http.StatusServiceUnavailable && says.Match(reason) && says.Match(log)
	})
	supply()
	rig.Check(t, broken.WaitReady(t.Context()))
	rig.Check(t, replica.Signal(syscall.SIGTERM))
	rig.Check(t, replica.Wait())
}
