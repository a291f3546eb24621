package driver

import (
	"bytes"
	"crypto/rand"
	"encoding/base64"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/cgi"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/minio/minio-go/v7"
	"sigs.k8s.io/yaml"

	"oarlock.dev/oarlock/controller/api/storage"
)

func check(t *testing.T, errs ...error) {
	t.Helper()
	if err := errors.Join(errs...); err != nil {
		t.Fatal(err)
	}
}

// newEnv has no ambient identity, and a Secret "s" with the given keys and values.
func newEnv(t *testing.T, pairs ...string) *Env {
	e := &Env{SecretsDir: t.TempDir(), Tries: 2, BackOff: time.Millisecond}
	check(t, os.Mkdir(e.SecretsDir+"/s", 0o700))
	for pair := range slices.Chunk(pairs, 2) {
		check(t, os.WriteFile(e.SecretsDir+"/s/"+pair[0], []byte(pair[1]), 0o600))
	}
	return e
}

func location(t *testing.T, format string, args ...any) *storage.Location {
	l := &storage.Location{}
	check(t, yaml.UnmarshalStrict(fmt.Appendf(nil, format, args...), l))
	return l
}

func open(t *testing.T, e *Env, format string, args ...any) Store {
	store, err := e.Open(t.Context(), location(t, format, args...))
	check(t, err)
	return store
}

// serve runs the server that a variable names, on a free port, which stands for PORT in its arguments.
func serve(t *testing.T, variable string, args ...string) (address string) {
	program := os.Getenv(variable)
	if program == "" {
		t.Skipf("this needs a server, in %s: run `make stores`", variable)
	}
	free, err := net.Listen("tcp", "127.0.0.1:0")
	check(t, err)
	address = free.Addr().String()
	check(t, free.Close())
	for i := range args {
		args[i] = strings.ReplaceAll(args[i], "PORT", address[len("127.0.0.1:"):])
	}
	server := exec.Command(program, args...)
	check(t, server.Start())
	t.Cleanup(func() { _, _ = server.Process.Kill(), server.Wait() })
	for deadline := time.Now().Add(2 * time.Minute); time.Now().Before(deadline); time.Sleep(100 * time.Millisecond) {
		if conn, err := net.Dial("tcp", address); err == nil {
			check(t, conn.Close())
			return address
		}
	}
	t.Fatalf("%s does not listen", program)
	return ""
}

func put(t *testing.T, store Store, key string, content []byte) error {
	return store.Put(t.Context(), key, io.NewSectionReader(bytes.NewReader(content), 0, int64(len(content))))
}

func get(t *testing.T, store Store, key string) ([]byte, error) {
	file, err := os.CreateTemp(t.TempDir(), "")
	check(t, err)
	defer file.Close()
	if err := store.Get(t.Context(), key, file); err != nil {
		return nil, err
	}
	return os.ReadFile(file.Name())
}

// exercise holds a store to the contract of Store.
func exercise(t *testing.T, store Store) {
	large := make([]byte, 2*partSize+1)
	_, _ = rand.Read(large)
	objects := map[string][]byte{"d/a b+ü%41": []byte("odd"), "d/empty": {}, "d/sub/large": large, "dd": []byte("beside")}
	for key, content := range objects {
		check(t, put(t, store, key, content))
		if got, err := get(t, store, key); err != nil || !bytes.Equal(got, content) {
			t.Errorf("%s comes back as %d bytes, with error %v", key, len(got), err)
		}
	}
	check(t, store.Delete(t.Context(), "d/empty"))
	if _, err := get(t, store, "d/empty"); !errors.Is(err, ErrNotFound) {
		t.Errorf("a deleted object gives %v", err)
	}
	keys, err := store.List(t.Context(), "d/")
	if slices.Sort(keys); err != nil || !slices.Equal(keys, []string{"d/a b+ü%41", "d/sub/large"}) {
		t.Errorf("the list is %q, with error %v", keys, err)
	}
}

// keepsSlashes checks that a store has markers for folders, and lists by any prefix.
func keepsSlashes(t *testing.T, store Store) {
	check(t, put(t, store, "m/empty/", nil), put(t, store, "mm", nil))
	if got, err := get(t, store, "m/empty/"); err != nil || len(got) > 0 {
		t.Errorf("a marker comes back as %q, with error %v", got, err)
	}
	keys, err := store.List(t.Context(), "m")
	if slices.Sort(keys); err != nil || !slices.Equal(keys, []string{"m/empty/", "mm"}) {
		t.Errorf("the list is %q, with error %v", keys, err)
	}
	check(t, store.Delete(t.Context(), "m/empty/"))
}

func TestMinIOWithObjectLockAndEncryption(t *testing.T) {
	for name, value := range map[string]string{
		"MINIO_ROOT_USER": "rower", "MINIO_ROOT_PASSWORD": "sesame1234", "MINIO_BROWSER": "off", "MINIO_UPDATE": "off", "HOME": t.TempDir(),
		"MINIO_KMS_SECRET_KEY": "key:" + base64.StdEncoding.EncodeToString(make([]byte, 32)),
	} {
		t.Setenv(name, value)
	}
	address := serve(t, "OARLOCK_TEST_MINIO", "server", "--quiet", "--address", "127.0.0.1:PORT", t.TempDir())
	e := newEnv(t, "id", "rower", "secret", "sesame1234")
	store := open(t, e, "s3: {endpoint: '%s', insecure: true, bucket: locked, createBucketIfNotPresent: {objectLocking: true}, "+
		"encryptionOptions: {enableEncryption: true, kmsKeyId: key}, accessKeySecret: {name: s, key: id}, secretKeySecret: {name: s, key: secret}}", address)
	// It listens before it is ready.
	patient := Env{Tries: 12, BackOff: 50 * time.Millisecond, factor: 2}
	check(t, patient.Retry(t.Context(), func() error { return put(t, store, "first", nil) }))
	client := store.(*s3).client
	if got, err := client.GetBucketEncryption(t.Context(), "locked"); err != nil || got.Rules[0].Apply.KmsMasterKeyID != "key" {
		t.Errorf("the new bucket's encryption is %+v, with error %v", got, err)
	}
	keepsSlashes(t, store)
	check(t, client.SetObjectLockConfig(t.Context(), "locked", new(minio.Governance), new(uint(1)), new(minio.Days)))
	exercise(t, store)
}

func TestS3(t *testing.T) {
	address := serve(t, "OARLOCK_TEST_RCLONE", "serve", "s3", "--addr", "127.0.0.1:PORT", "--auth-key", "rower,sesame1234", t.TempDir())
	e := newEnv(t, "id", "rower\n", "right", "sesame1234", "wrong", "barley")
	const bucket = "s3: {endpoint: '%s', insecure: true, bucket: new, createBucketIfNotPresent: {}, accessKeySecret: {name: s, key: id}, secretKeySecret: {name: s, key: %s}}"
	exercise(t, open(t, e, bucket, address, "right"))
	if _, err := get(t, open(t, e, bucket, address, "wrong"), "dd"); err == nil || errors.Is(err, ErrNotFound) {
		t.Errorf("a wrong key gives %v", err)
	}
}

func TestAzure(t *testing.T) {
	const key = "c2VzYW1l"
	t.Setenv("AZURITE_ACCOUNTS", "account:"+key)
	address := serve(t, "OARLOCK_TEST_AZURITE", "--blobHost", "127.0.0.1", "--blobPort", "PORT", "--location", t.TempDir(),
		"--skipApiVersionCheck", "--disableTelemetry", "--silent")
	store := open(t, newEnv(t, "key", key),
		"azure: {endpoint: 'http://%s/account', container: new, accountKeySecret: {name: s, key: key}}", address)
	if err := put(t, store, "k", nil); err == nil || err.Error() != "ContainerNotFound" {
		t.Errorf("a missing container gives %v", err)
	}
	_, err := store.(*azure).client.Create(t.Context(), nil)
	check(t, err)
	exercise(t, store)
	keepsSlashes(t, store)
}

func TestGCS(t *testing.T) {
	data := t.TempDir()
	check(t, os.Mkdir(data+"/bucket", 0o700))
	t.Setenv("STORAGE_EMULATOR_HOST", serve(t, "OARLOCK_TEST_FAKE_GCS", "-scheme", "http", "-host", "127.0.0.1", "-port", "PORT",
		"-backend", "memory", "-data", data))
	store := open(t, newEnv(t), "gcs: {bucket: bucket}")
	exercise(t, store)
	keepsSlashes(t, store)
	if _, err := open(t, newEnv(t), "gcs: {bucket: misspelt}").List(t.Context(), ""); err == nil || errors.Is(err, ErrNotFound) {
		t.Errorf("a missing bucket gives %v, so an optional input in it would be passed over", err)
	}
}

func TestHTTP(t *testing.T) {
	var files sync.Map
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		content, found := files.Load(r.URL.Path)
		switch user, password, _ := r.BasicAuth(); {
		case user+":"+password != "me:sesame" || r.Header.Get("X-Team") != "a":
			w.WriteHeader(http.StatusUnauthorized)
		case r.Method == http.MethodPut:
			body, _ := io.ReadAll(r.Body)
			files.Store(r.URL.Path, body)
		case found:
			_, _ = w.Write(content.([]byte))
		default:
			w.WriteHeader(http.StatusNotFound)
		}
	}))
	defer server.Close()
	e := newEnv(t, "user", "me", "password", "sesame")
	const file = "http: {url: '%s/f', headers: [{name: X-Team, value: a}], auth: {basicAuth: {usernameSecret: {name: s, key: user}, passwordSecret: {name: s, key: %s}}}}"
	store := open(t, e, file, server.URL, "password")
	if _, err := get(t, store, "/f"); !errors.Is(err, ErrNotFound) {
		t.Errorf("a missing file gives %v", err)
	}
	check(t, put(t, store, "/f", []byte("words")))
	if got, err := get(t, store, "/f"); string(got) != "words" {
		t.Errorf("got %q, %v", got, err)
	}
	if _, err := get(t, open(t, e, file, server.URL, "user"), "/f"); err == nil || !strings.Contains(err.Error(), "401") {
		t.Errorf("a wrong password gives %v", err)
	}
	if _, err := e.Open(t.Context(), location(t, file, server.URL, "absent")); err == nil || !strings.Contains(err.Error(), `no key "absent"`) {
		t.Errorf("a missing key gives %v", err)
	}
}

func TestGit(t *testing.T) {
	git, err := exec.LookPath("git")
	if err != nil {
		t.Skip(err)
	}
	root := t.TempDir()
	setUp := exec.Command("sh", "-ec", `git init -qb main r; cd r; git config user.name a; git config user.email a@b
		commit() { printf $1 >f; git add f; git commit -qm $1; }
		commit one; git tag -am v1 v1; git checkout -qb side; commit side; git checkout -q main; commit two; git rev-parse HEAD~`)
	setUp.Dir, setUp.Env = root, append(os.Environ(), "GIT_CONFIG_GLOBAL=/dev/null")
	first, err := setUp.Output()
	check(t, err)
	server := httptest.NewServer(&cgi.Handler{Path: git, Args: []string{"http-backend"},
		Env: []string{"GIT_PROJECT_ROOT=" + root, "GIT_HTTP_EXPORT_ALL=1"}})
	defer server.Close()
	for fields, want := range map[string]string{
		"": "two", "revision: v1": "one", "revision: side": "side", "revision: '" + string(first[:10]) + "'": "one",
		"branch: side, singleBranch: true": "side", "depth: 1": "two", "revision: nowhere": "",
	} {
		dir := filepath.Join(t.TempDir(), "clone")
		err := newEnv(t).Clone(t.Context(), location(t, "git: {repo: '%s/r', %s}", server.URL, fields).Git, dir)
		if got, _ := os.ReadFile(dir + "/f"); (err != nil) != (want == "") || err == nil && string(got) != want {
			t.Errorf("with %q the file is %q, and the error %v", fields, got, err)
		}
	}
}
