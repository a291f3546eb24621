package main

import (
	"archive/tar"
	"bytes"
	"fmt"
	"io"
	"log"
	"net/http/httptest"
	"os"
	"path/filepath"
	"testing"

	"github.com/google/go-containerregistry/pkg/name"
	"github.com/google/go-containerregistry/pkg/registry"
	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/empty"
	"github.com/google/go-containerregistry/pkg/v1/mutate"
	"github.com/google/go-containerregistry/pkg/v1/remote"
	"github.com/google/go-containerregistry/pkg/v1/static"
	"github.com/google/go-containerregistry/pkg/v1/types"
)

func TestArtifactsAndResourcesNeedNoSetUp(t *testing.T) {
	out := filepath.Join(t.TempDir(), "out")
	oarlock(t, "", "run", "../../examples/artifacts.yaml", "--artifacts", out).start().ends(0)
	for file, want := range map[string]string{"write/verses/2": "down the stream\n", "count/total": "6\n", "count/main-logs": "6\n"} {
		if got, err := os.ReadFile(filepath.Join(out, file)); string(got) != want {
			t.Errorf("%s is %q, with error %v", file, got, err)
		}
	}
}

// layer holds files, and links for the contents that start with "->".
func layer(t *testing.T, files map[string]string) v1.Layer {
	var out bytes.Buffer
	w := tar.NewWriter(&out)
	for path, content := range files {
		if len(content) > 2 && content[:2] == "->" {
			must(t, w.WriteHeader(&tar.Header{Name: path, Typeflag: tar.TypeSymlink, Linkname: content[2:]}))
			continue
		}
		must(t, w.WriteHeader(&tar.Header{Name: path, Mode: 0o755, Size: int64(len(content))}))
		_, err := io.WriteString(w, content)
		must(t, err)
	}
	must(t, w.Close())
	return static.NewLayer(out.Bytes(), types.DockerUncompressedLayer)
}

func TestStepsRunInPulledImages(t *testing.T) {
	busybox, err := os.ReadFile("/bin/busybox")
	if err != nil {
		t.Skip("this needs a static busybox: ", err)
	}
	image, err := mutate.AppendLayers(empty.Image,
		layer(t, map[string]string{"bin/busybox": string(busybox), "bin/sh": "->busybox", "var/run": "->/run", "app/word": "old", "app/gone": "x",
			"etc/passwd": "rower:x:1234:99::/:/bin/sh\n"}),
		layer(t, map[string]string{"app/word": "new", "app/.wh.gone": ""}))
	must(t, err)
	image, err = mutate.Config(image, v1.Config{
		Entrypoint: []string{"sh", "-c"}, Cmd: []string{`echo $GREETING $(busybox cat word) $(busybox ls . /usr/lib 2>/dev/null)`},
		Env: []string{"GREETING=hello", "PATH=/bin"}, WorkingDir: "/app", User: "rower",
	})
	must(t, err)
	server := httptest.NewServer(registry.New(registry.Logger(log.New(io.Discard, "", 0))))
	defer server.Close()
	ref, err := name.ParseReference(server.Listener.Addr().String() + "/boat:1")
	must(t, err)
	must(t, remote.Write(ref, image))

	p := oarlock(t, fmt.Sprintf(`{apiVersion: argoproj.io/v1alpha1, kind: Workflow, metadata: {name: w}, spec: {entrypoint: main, templates: [
		{name: main, steps: [[{name: a, template: a}], [{name: b, template: b, arguments: {parameters: [{name: in, value: "{{steps.a.outputs.result}}"}]}}]]},
		{name: a, container: {image: %[1]q}},
		{name: b, inputs: {parameters: [{name: in}]}, container: {image: %[1]q, args: ["echo got {{inputs.parameters.in}}."]}}]}}`, ref), "run", "-", "--images=pull")
	p.Env = append(p.Env, "XDG_CACHE_HOME="+t.TempDir(), "DOCKER_CONFIG="+t.TempDir())
	p.start().ends(0)
	if want := "got hello new .: word."; !bytes.Contains([]byte(p.stdout.String()), []byte(want)) {
		t.Errorf("want %q in:\n%s", want, &p.stdout)
	}
}
