//go:build linux

package iohelper

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"maps"
	"os"
	"path"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"sync"
	"testing"

	"sigs.k8s.io/yaml"

	"oarlock.dev/oarlock/controller/api/storage"
	"oarlock.dev/oarlock/controller/internal/inpod/driver"
	"oarlock.dev/oarlock/controller/internal/inpod/job"
)

// objects is a store in memory that takes every key as it is written, as S3 and GCS do.
type objects struct {
	mu      sync.Mutex
	content map[string]string
}

func (o *objects) Get(_ context.Context, key string, into *os.File) error {
	o.mu.Lock()
	defer o.mu.Unlock()
	content, found := o.content[key]
	if !found {
		return driver.ErrNotFound
	}
	_, err := into.WriteString(content)
	return err
}

func (o *objects) Put(_ context.Context, key string, content *io.SectionReader) error {
	o.mu.Lock()
	defer o.mu.Unlock()
	data, err := io.ReadAll(content)
	o.content[key] = string(data)
	return err
}

func (o *objects) List(_ context.Context, prefix string) ([]string, error) {
	o.mu.Lock()
	defer o.mu.Unlock()
	return slices.DeleteFunc(slices.Sorted(maps.Keys(o.content)), func(key string) bool { return !strings.HasPrefix(key, prefix) }), nil
}

func (o *objects) Delete(_ context.Context, key string) error {
	o.mu.Lock()
	defer o.mu.Unlock()
	delete(o.content, key)
	return nil
}

// lockedLog takes the lines of transfers that run side by side.
type lockedLog struct {
	mu   sync.Mutex
	text bytes.Buffer
}

func (l *lockedLog) Write(p []byte) (int, error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.text.Write(p)
}

// withObjects returns a helper whose S3 and GCS are one store, with keys that each hold their own name, or nothing if they are markers.
func withObjects(t *testing.T, keys ...string) (*helper, *objects) {
	store := &objects{content: map[string]string{}}
	for _, key := range keys {
		if store.content[key] = key; isMarker(key) {
			store.content[key] = ""
		}
	}
	h := &helper{Env: &driver.Env{Tries: 1}, scratchDir: t.TempDir(), log: &lockedLog{}}
	open := func() (driver.Store, error) { return store, nil }
	h.stores.Store(`{"s3":{}}`, open)
	h.stores.Store(`{"gcs":{"key":""}}`, open)
	return h, store
}

func fileAt(t *testing.T, volume, fields string) job.File {
	t.Helper()
	f := job.File{Volume: volume, Within: "it"}
	if err := yaml.UnmarshalStrict([]byte("{name: a, path: /it, "+fields+"}"), &f.Artifact); err != nil {
		t.Fatal(err)
	}
	return f
}

// loaded returns what an input leaves: NAME=CONTENT for each file, and NAME/ for each empty folder.
func loaded(t *testing.T, h *helper, fields string) (found []string, err error) {
	volume := t.TempDir()
	if err := h.loadAll(t.Context(), []job.File{fileAt(t, volume, fields)}); err != nil {
		return nil, err
	}
	tree := os.DirFS(volume)
	err = fs.WalkDir(tree, "it", func(name string, entry fs.DirEntry, err error) error {
		if err != nil {
			return err
		}
		if !entry.IsDir() {
			content, err := fs.ReadFile(tree, name)
			found = append(found, name+"="+string(content))
			return err
		}
		entries, err := fs.ReadDir(tree, name)
		if len(entries) == 0 {
			found = append(found, name+"/")
		}
		return err
	})
	return found, err
}

func TestWhatAKeyLoads(t *testing.T) {
	h, _ := withObjects(t, "a", "d/", "d/f", "d/sub/", "dd", "empty/", "part-1", "part-2", "raw//f", "old//one")
	for fields, want := range map[string]string{
		"s3: {key: a}":       "it=a",
		"s3: {key: d}":       "it/f=d/f it/sub/",
		"s3: {key: d/}":      "it/f=d/f it/sub/",
		"s3: {key: ./d//}":   "it/f=d/f it/sub/",
		"s3: {key: empty}":   "it/",
		"s3: {key: empty/}":  "it/",
		"s3: {key: raw//}":   "it/f=raw//f",
		"s3: {key: part-}":   "",
		"s3: {key: a/}":      "",
		"gcs: {key: ./a}":    "it=a",
		"gcs: {key: a/}":     "it=a",
		"gcs: {key: d}":      "it/f=d/f it/sub/",
		"gcs: {key: part-}":  "it/1=part-1 it/2=part-2",
		"gcs: {key: part-/}": "",

		"gcs: {key: old//one}": "it=old//one",
	} {
		found, err := loaded(t, h, fields)
		if got := strings.Join(found, " "); got != want || errors.Is(err, driver.ErrNotFound) != (want == "") {
			t.Errorf("%s gives %q and %v, want %q", fields, got, err, want)
		}
	}
}

func TestAnOutputComesBackAndIsDeletedWhateverItsKey(t *testing.T) {
	volume := t.TempDir()
	if err := errors.Join(os.MkdirAll(filepath.Join(volume, "it/empty"), 0o755), os.WriteFile(filepath.Join(volume, "it/f"), []byte("x"), 0o644)); err != nil {
		t.Fatal(err)
	}
	for _, kind := range []string{"s3", "gcs"} {
		for _, key := range []string{"k", "results/", "x//y", "./k", "x//y//"} {
			for _, archive := range []string{"tar", "none"} {
				h, store := withObjects(t, "k2")
				fields := fmt.Sprintf("%s: {key: %s}, archive: {%s: {}}", kind, key, archive)
				f := fileAt(t, volume, fields)
				if err := h.save(t.Context(), &f); err != nil {
					t.Fatal(err)
				}
				if _, clean := store.content[path.Clean(key)]; kind == "gcs" && archive == "tar" && !clean {
					t.Errorf("%s is stored where Argo Server does not look", fields)
				}
				if found, err := loaded(t, h, fields); !slices.Equal(found, []string{"it/empty/", "it/f=x"}) {
					t.Errorf("%s comes back as %q, %v", fields, found, err)
				}
				if d := h.delete(t.Context(), []storage.Artifact{f.Artifact}); d.Done != "1" || len(store.content) != 1 {
					t.Errorf("deleting %s gives %+v, and leaves %q", fields, d, slices.Collect(maps.Keys(store.content)))
				}
			}
		}
	}
}

func TestAFileStoredWithASlashIsNoEmptyFolder(t *testing.T) {
	h, store := withObjects(t)
	store.content["results/"] = "data"
	for _, key := range []string{"results", "results/"} {
		if found, err := loaded(t, h, "s3: {key: "+key+"}"); !slices.Equal(found, []string{"it=data"}) {
			t.Errorf("%s gives %q, %v", key, found, err)
		}
	}
}

// slashless is a store that drops the slash at a key's end, as rclone's S3 server does.
type slashless struct{ *objects }

func (s slashless) Put(ctx context.Context, key string, content *io.SectionReader) error {
	return s.objects.Put(ctx, path.Clean(key), content)
}

func (s slashless) Delete(ctx context.Context, key string) error {
	return s.objects.Delete(ctx, path.Clean(key))
}

func TestAnEmptyFolderNeverBecomesAFile(t *testing.T) {
	h, store := withObjects(t)
	f := fileAt(t, "", "s3: {key: k}")
	if h.putMarker(t.Context(), slashless{store}, &f.Location, "empty"); len(store.content) > 0 {
		t.Errorf("the store has %q", store.content)
	}
}

func TestMissingInputsThatAreMountedAreNamed(t *testing.T) {
	h, _ := withObjects(t, "here")
	var inputs []job.File
	for _, name := range []string{"a", "here", "on-a-volume", "b"} {
		f := fileAt(t, t.TempDir(), "optional: true, s3: {key: "+name+"}")
		f.Name, f.MountedOptional = name, name != "on-a-volume"
		inputs = append(inputs, f)
	}
	if err := h.loadAll(t.Context(), inputs); err == nil || !slices.Equal(job.ParseMissingInputs(err.Error()), []string{"a", "b"}) {
		t.Errorf("got %v", err)
	}
	if err := h.loadAll(t.Context(), inputs[1:3]); err != nil {
		t.Error(err)
	}
}

func TestWhatADataTemplateLists(t *testing.T) {
	h, store := withObjects(t, "d/f", "d/g", "dd", "ddd")
	for fields, want := range map[string]string{
		"s3: {key: d}": "d/f d/g", "s3: {key: ./d/}": "d/f d/g", "s3: {key: dd}": "", "s3: {key: none}": "missing",
		"gcs: {key: d}": "d/f d/g dd ddd", "gcs: {key: d/}": "d/f d/g", "gcs: {key: dd}": "dd", "gcs: {key: none}": "",
	} {
		f := fileAt(t, "", fields)
		keys, found, err := h.listPaths(t.Context(), store, &f.Location)
		if !found {
			keys = append(keys, "missing")
		}
		if got := strings.Join(keys, " "); got != want || err != nil {
			t.Errorf("%s gives %q and %v, want %q", fields, got, err, want)
		}
	}
}

func TestTheLogSaysWhatMoved(t *testing.T) {
	h, _ := withObjects(t, "d/", "d/f", "d/g")
	volume := t.TempDir()
	out := fileAt(t, volume, "gcs: {key: out}")
	if err := errors.Join(h.loadAll(t.Context(), []job.File{fileAt(t, volume, "gcs: {key: d}")}), h.save(t.Context(), &out)); err != nil {
		t.Fatal(err)
	}
	want := regexp.MustCompile(`^oarlock-io: loading artifact a from gcs "", key "d"
oarlock-io: loaded artifact a: 2 objects, 6 B in \S+s
oarlock-io: saving artifact a to gcs "", key "out"
oarlock-io: saved artifact a: \d+ B in \S+s
$`)
	if log := h.log.(*lockedLog).text.String(); !want.MatchString(log) {
		t.Error(log)
	}
}

func TestTheLogHasNoSecret(t *testing.T) {
	for fields, want := range map[string]string{
		"http: {url: 'https://me:se@same@h/f@1?sig=sesame#x'}":                `http "https://h/f@1"`,
		"artifactory: {url: 'https://h/f?token=sesame'}":                      `artifactory "https://h/f"`,
		"git: {repo: 'https://sesame@h/r.git'}":                               `git "https://h/r.git"`,
		"azure: {endpoint: 'https://h/?sig=sesame', container: c, blob: b}":   `azure "https://h/c", key "b"`,
		`oss: {endpoint: h, bucket: b, securityToken: sesame, key: "a\nb\e"}`: `oss "h/b", key "a\nb\x1b"`,
		"raw: {data: sesame}": "raw data",
	} {
		if f := fileAt(t, "", fields); describe(&f.Location) != want {
			t.Errorf("%s is logged as %s", fields, describe(&f.Location))
		}
	}
}
