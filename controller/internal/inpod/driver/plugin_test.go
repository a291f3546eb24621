package driver

import (
	"errors"
	"io"
	"net"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"google.golang.org/grpc"

	"oarlock.dev/oarlock/controller/api/storage"
	"oarlock.dev/oarlock/controller/internal/inpod/job"
	"oarlock.dev/oarlock/internal/plugintest"
)

// pluginPod has the volume of a plugin "p", and the folder in which that plugin keeps artifacts.
type pluginPod struct {
	*Plugins
	t     *testing.T
	store string
}

func newPluginPod(t *testing.T) *pluginPod {
	dir, err := os.MkdirTemp("", "") // A socket's path must be short, and a test's own folder has the test's name.
	check(t, err, os.Mkdir(filepath.Join(dir, "p"), 0o755))
	t.Cleanup(func() { os.RemoveAll(dir) })
	return &pluginPod{&Plugins{dir: dir, startTimeout: time.Minute}, t, t.TempDir()}
}

func (p *pluginPod) listen() *net.UnixListener {
	listener, err := net.ListenUnix("unix", &net.UnixAddr{Name: filepath.Join(p.dir, "p", job.PluginSocket)})
	check(p.t, err)
	p.t.Cleanup(func() { listener.Close() })
	return listener
}

func (p *pluginPod) start(observe func(method string, request []byte)) *grpc.Server {
	server, listener := plugintest.New(observe), p.listen()
	go func() { _ = server.Serve(listener) }()
	p.t.Cleanup(server.Stop)
	return server
}

func (p *pluginPod) artifact(key string) storage.Artifact {
	return storage.Artifact{Name: "a",
		Location: storage.Location{Plugin: &storage.Plugin{Name: "p", Configuration: p.store, Key: key, ConnectionTimeoutSeconds: 60}}}
}

func (p *pluginPod) open(key string) *PluginStore {
	store, err := p.Open(p.t.Context(), p.artifact(key))
	check(p.t, err)
	return store
}

func wantCause(t *testing.T, err error, cause string) {
	t.Helper()
	if err == nil || !strings.Contains(err.Error(), cause) {
		t.Errorf("the error is %v, want %q", err, cause)
	}
}

func TestAPluginMovesWholeFilesAndFolders(t *testing.T) {
	t.Parallel()
	pod, ctx, into := newPluginPod(t), t.Context(), t.TempDir()
	calls := make(chan string, 100)
	pod.start(func(method string, _ []byte) { calls <- method })
	for key, files := range map[string][]string{"w/file.tgz": {"w/file.tgz"}, "w/tree/": {"w/tree/a", "w/tree/sub/b"}, "w/empty": nil} {
		store := pod.open(key)
		for _, name := range files {
			check(t, store.Put(ctx, name, io.NewSectionReader(strings.NewReader(name), 0, int64(len(name)))))
		}
		check(t, store.Finish(ctx, key))
		folder, err := pod.open(key).Load(ctx, filepath.Join(into, filepath.Base(key)))
		if check(t, err); folder != (key != "w/file.tgz") {
			t.Errorf("%s came back as a folder: %t", key, folder)
		}
		for _, name := range files {
			if got, err := os.ReadFile(filepath.Join(into, strings.TrimPrefix(name, "w/"))); string(got) != name {
				t.Errorf("%s came back as %q, %v", name, got, err)
			}
		}
	}
	if len(calls) != 6 {
		t.Errorf("three artifacts took %d calls, want one each way", len(calls))
	}
	check(t, pod.open("w/tree/").Delete(ctx, "w/tree/"))
	if keys, err := pod.open("w").List(ctx, "w/"); !slices.Equal(keys, []string{"w/file.tgz"}) {
		t.Errorf("the plugin lists %q, %v", keys, err)
	}
	if left, _ := os.ReadDir(filepath.Join(pod.dir, "p")); len(left) != 1 {
		t.Errorf("the volume holds %v, want the socket alone", left)
	}
}

func TestAPluginsFailuresKeepTheirCause(t *testing.T) {
	t.Parallel()
	pod, ctx, to := newPluginPod(t), t.Context(), filepath.Join(t.TempDir(), "to")
	pod.start(func(string, []byte) {})
	check(t, os.WriteFile(filepath.Join(pod.store, "file"), nil, 0o644))

	if _, err := pod.open("missing").Load(ctx, to); !errors.Is(err, ErrNotFound) {
		t.Errorf("a missing key gives %v", err)
	}
	// Only the status says that a key is missing. The text of a failure may as well be about a Secret.
	_, err := pod.open("missing").List(ctx, "")
	if wantCause(t, err, "plugin p list objects failed: "); errors.Is(err, ErrNotFound) {
		t.Errorf("%v is taken for a missing key", err)
	}
	wantCause(t, pod.open("file/below").Finish(ctx, ""), "plugin p save failed: mkdir")
	wantCause(t, pod.open("a").Put(ctx, "b", io.NewSectionReader(strings.NewReader(""), 0, 0)), "not below")
}

func TestAPluginThatIsAwayFailsTheCall(t *testing.T) {
	t.Parallel()
	impatient := func(pod *pluginPod) error {
		a := pod.artifact("k")
		a.Plugin.ConnectionTimeoutSeconds, pod.timeouts, pod.startTimeout = 0, map[string]int32{"p": 1}, time.Millisecond
		_, err := pod.Open(pod.t.Context(), a)
		return err
	}
	for cause, run := range map[string]func(*pluginPod) error{
		"did not listen": impatient,
		"no connection within 1s: nothing answers": func(pod *pluginPod) error {
			pod.listen()
			return impatient(pod)
		},
		"connection refused": func(pod *pluginPod) error {
			listener := pod.listen()
			listener.SetUnlinkOnClose(false)
			listener.Close()
			return impatient(pod)
		},
		"plugin p delete failed": func(pod *pluginPod) error {
			called := make(chan struct{})
			server := pod.start(func(string, []byte) { close(called); <-pod.t.Context().Done() })
			go func() { <-called; server.Stop() }()
			return pod.open("k").Delete(pod.t.Context(), "k")
		},
	} {
		t.Run(cause, func(t *testing.T) {
			t.Parallel()
			wantCause(t, run(newPluginPod(t)), cause)
		})
	}
}

func TestAPluginMayStartLate(t *testing.T) {
	t.Parallel()
	pod, opened := newPluginPod(t), make(chan error)
	go func() { _, err := pod.Open(t.Context(), pod.artifact("k")); opened <- err }()
	time.Sleep(2 * pluginPoll)
	pod.start(func(string, []byte) {})
	check(t, <-opened)
}

func TestTheWireFormOfAnArtifact(t *testing.T) {
	a := storage.Artifact{Name: "n", Path: "/p", Mode: new(int32(0o644)), Optional: true, RecurseMode: true}
	a.Plugin = &storage.Plugin{Name: "d", Configuration: "c", ConnectionTimeoutSeconds: 7, Key: "k"}
	const want = "\x0a\x01n" + "\x12\x02/p" + "\x18\xa4\x03" + "\x2a\x0b" + "\x0a\x01d\x12\x01c\x18\x07\x22\x01k" + "\x30\x01" + "\x40\x01"
	if got := string(artifactMessage(&a)); got != want {
		t.Errorf("got %q, want %q", got, want)
	}
}

// A reply that can be read means the same with a field that a later protocol may add.
func FuzzParseReply(f *testing.F) {
	f.Add([]byte(message{}.flag(1, true)))
	f.Add([]byte(message{}.text(1, "key").text(2, "cause")))
	f.Add([]byte("\x0a\xff"))
	f.Fuzz(func(t *testing.T, data []byte) {
		r, err := parseReply(data)
		if err != nil {
			return
		}
		longer, err := parseReply(message(slices.Clone(data)).text(9, "new"))
		if err != nil || longer.succeeded != r.succeeded || longer.cause != r.cause || !slices.Equal(longer.keys, r.keys) {
			t.Errorf("%+v became %+v, %v", r, longer, err)
		}
	})
}
