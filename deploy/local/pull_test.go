//go:build linux

package local_test

import (
	"fmt"
	"io"
	"log"
	"net/http/httptest"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-containerregistry/pkg/name"
	"github.com/google/go-containerregistry/pkg/registry"
	"github.com/google/go-containerregistry/pkg/v1/empty"
	"github.com/google/go-containerregistry/pkg/v1/remote"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"oarlock.dev/oarlock/deploy/local"
)

func TestNodeTellsOfPullsInEvents(t *testing.T) {
	needPrograms(t, "oarlock-kube")
	t.Setenv("DOCKER_CONFIG", t.TempDir())
	server := httptest.NewServer(registry.New(registry.Logger(log.New(io.Discard, "", 0))))
	defer server.Close()
	cluster, err := local.Start(t.Context(), local.Options{BinDir: binDir, ImageDir: t.TempDir()})
	must(t, err)
	defer func() { must(t, cluster.Stop()) }()
	f, image := connect(t, cluster), server.Listener.Addr().String()+"/boat:1"
	submit := func(name string) {
		pod := newPod(t, name, shell("true"))
		pod.Spec.Containers[0].Image = image
		f.submit(pod)
	}
	told := func(pod, reason, start string) {
		f.eventually(pod+" to have the Event "+start, func() bool {
			events, err := f.CoreV1().Events(f.namespace).List(t.Context(), metav1.ListOptions{
				FieldSelector: "involvedObject.fieldPath=spec.containers{main},involvedObject.name=" + pod + ",reason=" + reason,
			})
			must(t, err)
			return slices.ContainsFunc(events.Items, func(e corev1.Event) bool { return strings.HasPrefix(e.Message, fmt.Sprintf(start, image)) })
		})
	}

	submit("first")
	told("first", "Pulling", "Pulling image %q")
	told("first", "Failed", "Failed to pull image %q: ")
	f.warned("first", "Failed", "Error: ErrImagePull")
	ref, err := name.ParseReference(image)
	must(t, err)
	must(t, remote.Write(ref, empty.Image))
	told("first", "Pulled", "Successfully pulled image %q in ")
	submit("second")
	told("second", "Pulled", "Container image %q already present on machine")
}
