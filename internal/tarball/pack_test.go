package tarball

import (
	"archive/tar"
	"bytes"
	"compress/gzip"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"testing/fstest"
)

func section(data []byte) *io.SectionReader {
	return io.NewSectionReader(bytes.NewReader(data), 0, int64(len(data)))
}

// unpack works in a folder that has a file beside it, and fails the test if anything there changes.
func unpack(t *testing.T, archive []byte, format Format, limit int64) (top string, err error) {
	t.Helper()
	outer := t.TempDir()
	dir, victim := filepath.Join(outer, "into"), filepath.Join(outer, "victim")
	check(t, os.Mkdir(dir, 0o755), os.WriteFile(victim, []byte("safe"), 0o644))
	root, err := os.OpenRoot(dir)
	check(t, err)
	defer root.Close()
	top, err = Unpack(root, section(archive), format, limit)
	entries, _ := os.ReadDir(outer)
	if text, _ := os.ReadFile(victim); len(entries) != 2 || string(text) != "safe" {
		t.Errorf("the archive reached outside its folder: %v, %q", entries, text)
	}
	return filepath.Join(dir, top), err
}

func check(t testing.TB, errs ...error) {
	t.Helper()
	for _, err := range errs {
		if err != nil {
			t.Fatal(err)
		}
	}
}

func tarGz(t testing.TB, headers ...tar.Header) []byte {
	var out bytes.Buffer
	compressor := gzip.NewWriter(&out)
	w := tar.NewWriter(compressor)
	for _, h := range headers {
		h.Mode = 0o644
		check(t, w.WriteHeader(&h))
		_, err := w.Write(make([]byte, h.Size))
		check(t, err)
	}
	check(t, w.Close(), compressor.Close())
	return out.Bytes()
}

var tree = fstest.MapFS{
	"top/run":      {Data: []byte("program"), Mode: 0o755},
	"top/sub/text": {Data: []byte("words"), Mode: 0o644},
	"top/empty":    {Mode: fs.ModeDir | 0o755},
	"top/link":     {Data: []byte("sub/text"), Mode: fs.ModeSymlink | 0o777},
}

func packed(t testing.TB, format Format) []byte {
	var out bytes.Buffer
	check(t, Write(&out, tree, "top", "name", format, gzip.BestSpeed))
	return out.Bytes()
}

func TestAFolderComesBackAsItWas(t *testing.T) {
	for _, format := range []Format{TarGz, Zip} {
		archive := packed(t, format)
		top, err := unpack(t, archive, format, Limit(0))
		text, errText := os.ReadFile(top + "/link")
		program, errProgram := os.Stat(top + "/run")
		_, errEmpty := os.ReadDir(top + "/empty")
		check(t, err, errText, errProgram, errEmpty)
		if string(text) != "words" || program.Mode().Perm() != 0o755 || IsTarGz(section(archive)) != (format == TarGz) {
			t.Errorf("%s gives %q and mode %s", format, text, program.Mode())
		}
	}
}

func TestNothingIsWrittenOutsideTheFolder(t *testing.T) {
	for _, headers := range [][]tar.Header{
		{{Name: "../victim", Size: 1}},
		{{Name: "a/../../new", Size: 1}},
		{{Name: "up", Typeflag: tar.TypeSymlink, Linkname: ".."}, {Name: "up/victim", Size: 1}},
		{{Name: "it", Typeflag: tar.TypeSymlink, Linkname: "../victim"}, {Name: "it", Size: 1}},
		{{Name: "it", Typeflag: tar.TypeLink, Linkname: "../victim"}, {Name: "it", Size: 1}},
	} {
		_, err := unpack(t, tarGz(t, headers...), TarGz, Limit(0))
		t.Log(err)
	}
}

func TestAnArchiveMayNotOutgrowItsLimit(t *testing.T) {
	many := make([]tar.Header, 300)
	for i := range many {
		many[i].Name = strings.Repeat("a", i/2+1) + string(rune('b'+i%2))
	}
	for _, headers := range [][]tar.Header{{{Name: "large", Size: 2 << 20}}, many} {
		if _, err := unpack(t, tarGz(t, headers...), TarGz, 1<<20); err == nil {
			t.Errorf("%d entries were let through", len(headers))
		}
	}
}

func TestADamagedArchiveIsRefused(t *testing.T) {
	whole := packed(t, TarGz)
	for _, cut := range []int{1, 8, len(whole) / 2} {
		if _, err := unpack(t, whole[:len(whole)-cut], TarGz, Limit(0)); err == nil {
			t.Errorf("an archive that lacks %d bytes was accepted", cut)
		}
	}
}

func FuzzUnpack(f *testing.F) {
	f.Add(packed(f, Tar), false)
	f.Add(packed(f, Zip), true)
	f.Fuzz(func(t *testing.T, data []byte, zipped bool) {
		format := Zip
		if !zipped {
			var out bytes.Buffer
			compressor, _ := gzip.NewWriterLevel(&out, gzip.NoCompression)
			_, err := compressor.Write(data)
			check(t, err, compressor.Close())
			format, data = TarGz, out.Bytes()
		}
		_, _ = unpack(t, data, format, 1<<20)
	})
}
